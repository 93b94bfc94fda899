//! An ordinary perf.data with samples in place of trace, as `perf inject --itrace --strip` writes.

mod file;
mod records;

use std::io::{self, Seek, Write};

use cstrace_capture::{Capture, DecodeOptions, Error, SideBandKind};

use crate::Loss;
use crate::ordered::{Filter, Order, Ordered, Timebase};
use crate::samples::{Itrace, Period, Sampler};
use file::{Attr, field};
use records::{BRANCHES, INSTRUCTIONS, Records};

/// What [`write()`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// How many samples there are.
    pub samples: u64,
    /// Whether any selected instruction ran.
    pub has_execution: bool,
    /// The losses in the selected trace.
    pub losses: Vec<Loss>,
}

/// Writes the samples that `itrace` asks for to `out`, which must be empty.
///
/// A recording's mappings and threads are kept. Code that no record maps, as in firmware, gets a
/// mapping of its file.
pub fn write<E: From<Error> + From<io::Error>>(
    capture: &Capture,
    options: &DecodeOptions,
    filter: &Filter,
    itrace: &Itrace,
    out: &mut (impl Write + Seek),
) -> Result<Written, E> {
    let order = if itrace.timeless { Order::Recorded } else { Order::Time };
    let ordered = Ordered::new(capture, options, filter, order)?;
    let mut sampler = Sampler::new(&ordered, itrace)?;
    let is_timed = match ordered.timebase() {
        Timebase::None => false,
        // perf orders samples among the records by time, so the two must have one clock.
        Timebase::Ticks => capture.side_band().is_empty(),
        Timebase::Nanoseconds(_) => true,
    };
    let has_cpus = capture.sources().iter().any(|source| source.cpu.is_some());
    let common =
        field::TID | field::IDENTIFIER | when(is_timed, field::TIME) | when(has_cpus, field::CPU);
    let attrs = attrs(itrace, common);
    file::write_head(&attrs, 0, 0, out)?;

    let mut records = Records::new(capture, &attrs, out);
    // perf forgets a thread at its exit, and without time it goes by the order of the file.
    let (exits, others): (Vec<_>, Vec<_>) =
        capture.side_band().iter().partition(|record| matches!(record.kind, SideBandKind::Exit(_)));
    others.into_iter().try_for_each(|record| records.side_band(record))?;
    let losses = ordered.run_with_unselected(|slice| {
        records.enter(slice.origin);
        sampler.take(slice, &mut records).map_err(E::from)
    })?;
    exits.into_iter().try_for_each(|record| records.side_band(record))?;

    let (samples, features) = (records.samples, records.features());
    file::finish(&attrs, &features, out)?;
    Ok(Written { samples, has_execution: sampler.has_execution(), losses })
}

fn when(condition: bool, fields: u64) -> u64 {
    if condition { fields } else { 0 }
}

fn attrs(itrace: &Itrace, common: u64) -> Vec<Attr> {
    let common = common | field::IP | field::PERIOD;
    let mut attrs = Vec::new();
    if let Some(
        Period::Instructions(period) | Period::Nanoseconds(period) | Period::Ticks(period),
    ) = itrace.period
    {
        let stacks = when(itrace.last_branches != 0, field::BRANCH_STACK)
            | when(itrace.call_chain != 0, field::CALLCHAIN);
        attrs.push(Attr { config: INSTRUCTIONS, period, fields: common | stacks });
    }
    if itrace.branches || itrace.calls || itrace.returns || attrs.is_empty() {
        attrs.push(Attr { config: BRANCHES, period: 1, fields: common | field::ADDR });
    }
    attrs
}
