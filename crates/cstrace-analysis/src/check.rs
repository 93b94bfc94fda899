//! Decodes everything, and accounts for it.

use cstrace_capture::{Capture, DecodeOptions, Error};
use cstrace_decode::{Census, Event, Sample, Sink, Summary};
use serde::Serialize;

use crate::loss::{Gaps, Ledger};
use crate::ordered::Filter;
use crate::{Loss, Totals};

/// What a capture holds, and what it lost.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// The sum over all sources.
    #[serde(flatten)]
    pub totals: Totals,
    /// The size of the trace, frames included.
    pub trace_bytes: u64,
    /// The share of the sources' bytes that lay in no gap, from 0 to 1. Trace that the hardware
    /// lost has no size, so [`Check::gaps`] can have entries even at 1.
    pub decoded_share: f64,
    /// Trigger markers in the frames.
    pub triggers: u64,
    /// Each source that had trace.
    pub sources: Vec<SourceTotals>,
    /// Every loss, the largest first. Code that a filter left out is not a loss.
    pub gaps: Vec<Loss>,
}

/// What one source traced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SourceTotals {
    /// What the capture calls it.
    pub name: String,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// The size of its trace, without frames.
    pub bytes: u64,
    /// How much of that lay in gaps.
    pub lost_bytes: u64,
}

#[derive(Default)]
struct Part {
    totals: Totals,
    gaps: Gaps,
    /// The length of the stream, if it ended here.
    bytes: u64,
    has_code: bool,
}

impl Sink for Part {
    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        true
    }

    #[inline(always)]
    fn summary(&mut self, summary: Summary) {
        self.totals.summary(summary);
    }

    #[inline(always)]
    fn takes_totals(&self) -> bool {
        true
    }

    fn census(&mut self, census: Census) {
        self.totals.census(census);
    }

    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Gap(gap) => self.gaps.begin(offset, gap),
            Event::GapEnd { gap, bytes } => self.gaps.end(gap, bytes),
            Event::TraceEnd => self.bytes += offset,
            Event::Sample(Sample::At { address, image: None }) if self.has_code => {
                self.gaps.stray_sample(offset, address);
                self.totals.event(offset, event);
            }
            _ => self.totals.event(offset, event),
        }
    }
}

impl Check {
    /// Decodes all of `capture`.
    pub fn run(capture: &Capture, options: &DecodeOptions) -> Result<Self, Error> {
        Self::run_filtered(capture, options, &Filter::default())
    }

    /// Decodes `capture`, and counts what `filter` selects.
    pub fn run_filtered(
        capture: &Capture,
        options: &DecodeOptions,
        filter: &Filter,
    ) -> Result<Self, Error> {
        let mut by_source = vec![None; capture.sources().len()];
        let (mut totals, mut ledger) = (Totals::default(), Ledger::default());
        let undecoded = filter.decode(
            capture,
            options,
            |_| Part { has_code: !capture.images().is_empty(), ..Part::default() },
            |stream, part| {
                totals += part.totals;
                let source = by_source[stream.source.0].get_or_insert_with(|| SourceTotals {
                    name: capture.source(stream.source).name.clone(),
                    ..SourceTotals::default()
                });
                source.totals += part.totals;
                source.bytes += part.bytes;
                source.lost_bytes += part.gaps.bytes();
                ledger.add(capture, stream.source, part.gaps);
                Ok::<_, Error>(())
            },
        )?;
        let sources: Vec<SourceTotals> = by_source.into_iter().flatten().collect();
        let gaps = ledger.into_losses(capture, &undecoded);
        let decoded: f64 = sources
            .iter()
            .map(|source| source.bytes.saturating_sub(source.lost_bytes) as f64)
            .sum();
        let lost: f64 = gaps.iter().map(|loss| loss.bytes as f64).sum();
        Ok(Self {
            totals,
            trace_bytes: capture.trace_bytes(),
            triggers: undecoded.triggers,
            decoded_share: if totals.is_empty() {
                0.0
            } else {
                decoded / (decoded + lost).max(1.0)
            },
            sources,
            gaps,
        })
    }
}
