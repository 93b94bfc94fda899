//! Decodes a capture into counts.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Mutex;

use cstrace_capture::{Capture, CaptureMemory, DecodeOptions, Error, FileId, Stream, Tallied};
use cstrace_decode::{Event, ImageId, Range, Sink, Tally};
use rustc_hash::FxHashMap;

use super::gather::{Loaded, Sorter};
use super::links::{Linker, Spot};
use super::{Binary, BinaryId, Counts};
use crate::ordered::{Criteria, Filter, Sifter};
use crate::{Gaps, Ledger, Loss, lock};

/// The counts of one capture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    /// What ran.
    pub counts: Counts,
    /// The capture's file for each binary, to find its symbols by.
    pub files: BTreeMap<BinaryId, FileId>,
    /// Every loss, the largest first.
    pub losses: Vec<Loss>,
}

impl Counted {
    /// Counts what `filter` selects of `capture`.
    pub fn run(capture: &Capture, options: &DecodeOptions, filter: &Filter) -> Result<Self, Error> {
        let sifter = Sifter::new(capture, options, filter, false)?;
        let (counter, mut ledger) =
            (Counter::<true>::new(capture, &sifter.criteria), Ledger::default());
        let merge = |stream: Stream, part, ()| {
            ledger.add(capture, stream.source, counter.merge(stream, part));
            Ok::<_, Error>(())
        };
        let new_sinks = |stream| (counter.part(stream), ());
        let undecoded =
            sifter.decode_tallied(None, new_sinks, merge, Some(&|more| counter.add(more)))?;
        Ok(counter.finish(ledger.into_losses(capture, &undecoded)))
    }

    /// Each binary's counts, with the capture's file for it.
    pub fn by_file(&self) -> impl Iterator<Item = (FileId, &Binary)> {
        let binaries = self.counts.binaries().iter();
        binaries.filter_map(|(id, binary)| Some((*self.files.get(id)?, binary)))
    }
}

/// Adds up the segments of a capture, from any thread. Without `EDGES`, it counts only blocks,
/// and no gaps.
pub(crate) struct Counter<'a, const EDGES: bool> {
    capture: &'a Capture,
    sorter: Sorter<'a>,
    merged: Mutex<(Loaded, FxHashMap<Stream, Linker>)>,
    tallied: Mutex<Counts>,
}

impl<'a, const EDGES: bool> Counter<'a, EDGES> {
    /// Of `criteria`, it applies only the condition on files.
    pub fn new(capture: &'a Capture, criteria: &'a Criteria) -> Self {
        let (merged, tallied) = Default::default();
        Self { capture, sorter: Sorter::new(capture, criteria), merged, tallied }
    }

    pub fn part(&self, stream: Stream) -> Part<'a, EDGES> {
        let (memory, (head, loaded, gaps)) = (self.capture.memory(stream), Default::default());
        Part { memory, head, first: None, linker: None, loaded, gaps, has_ended: false }
    }

    /// Takes the next part of `stream`, and gives back its gaps.
    pub fn merge(&self, stream: Stream, mut part: Part<'a, EDGES>) -> Gaps {
        let (loaded, linkers) = &mut *lock(&self.merged);
        if EDGES {
            let mut linker = linkers.remove(&stream).unwrap_or_default();
            part.join(&mut linker);
            linkers.extend((!part.has_ended).then_some((stream, linker)));
        }
        loaded.add(part.loaded, 1);
        part.gaps
    }

    pub fn add(&self, more: Tallied<Part<'a, EDGES>>) {
        let more = match more {
            Tallied::Ranges(tally) if EDGES => self.sorter.tally(tally),
            Tallied::Ranges(tally) => self.sorter.tally(Tally { branches: Vec::new(), ..tally }),
            Tallied::Mistake { mut dropped, whole } => {
                dropped.loaded.add(whole.loaded, -1);
                self.sorter.loaded(dropped.loaded)
            }
        };
        lock(&self.tallied).merge(more);
    }

    pub fn finish(self, losses: Vec<Loss>) -> Counted {
        let mut counts = take(&mut *lock(&self.tallied));
        counts.merge(self.sorter.loaded(take(&mut lock(&self.merged).0)));
        counts.retain(|_, binary| !binary.blocks.is_empty());
        let mut files = self.sorter.into_files();
        files.retain(|id, _| counts.binaries().contains_key(id));
        Counted { counts, files, losses }
    }
}

/// Counts one segment of a stream.
pub(crate) struct Part<'a, const EDGES: bool> {
    memory: CaptureMemory<'a>,
    /// The events before the first range, whose edges depend on the segment before.
    head: Vec<(u64, Event)>,
    first: Option<Spot>,
    /// From the first range on.
    linker: Option<Linker>,
    loaded: Loaded,
    gaps: Gaps,
    has_ended: bool,
}

impl<const EDGES: bool> Part<'_, EDGES> {
    /// Execution went from `first` to the end of `last`.
    fn pass(&mut self, first: Option<Spot>, last: &Range) {
        match self.linker.replace(Linker::after(last)) {
            Some(mut before) => self.loaded.link(before.arrive(first)),
            None => self.first = first,
        }
    }

    fn take(&mut self, offset: u64, event: Event) {
        if let Event::Gap(gap) = event {
            self.gaps.begin(offset, gap);
        }
        self.has_ended = event == Event::TraceEnd;
        match &mut self.linker {
            Some(linker) => self.loaded.link(linker.event(offset, event, &mut self.memory)),
            None => self.head.push((offset, event)),
        }
    }

    /// Counts the edges from the stream so far into this part, and moves `stream` past it.
    fn join(&mut self, stream: &mut Linker) {
        for (offset, event) in self.head.drain(..) {
            self.loaded.link(stream.event(offset, event, &mut self.memory));
        }
        if let Some(linker) = self.linker {
            self.loaded.link(stream.arrive(self.first));
            *stream = linker;
        }
    }
}

impl<const EDGES: bool> Sink for Part<'_, EDGES> {
    #[inline(always)]
    fn takes_tallies(&self) -> bool {
        true
    }

    #[inline(always)]
    fn tallies_indirect_branches(&self) -> bool {
        EDGES
    }

    fn passage(&mut self, address: u64, image: Option<ImageId>, last: Range) {
        self.pass(image.map(|image| Spot { image, address }), &last);
    }

    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Range(range) => {
                self.loaded.range(&range);
                if EDGES {
                    self.pass(Spot::start_of(&range), &range);
                }
            }
            Event::GapEnd { gap, bytes } if EDGES => self.gaps.end(gap, bytes),
            _ if EDGES && Linker::heeds(&event) => self.take(offset, event),
            _ => {}
        }
    }
}
