//! Recordings by Linux perf and Android's simpleperf.
//!
//! [`header`], [`reader`] and [`record`] take the file apart. [`units`] and [`auxtrace`] make
//! sources and buffers of it, [`threads`], [`spaces`] and [`kernel`] rebuild the traced system's
//! past, and [`recording`] answers from that for each point of the trace.

mod auxtrace;
mod clock;
mod dates;
mod fields;
mod header;
mod kernel;
mod reader;
mod record;
mod recording;
mod side_band;
mod spaces;
mod threads;
mod trailer;
mod units;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use clock::Clock;
pub(crate) use fields::Fields;
pub use header::{PerfEvent, PerfHeader};
pub(crate) use recording::Recording;
pub use side_band::{Mmap, MmapDetail, SideBand, SideBandKind, Task};
pub use threads::Thread;
pub use trailer::SampleId;

use crate::code::{CodeMap, Search, Selector};
use crate::error::{Error, InFile, Result};
use crate::file::DataFile;
use crate::{Capture, Container, OpenOptions};
use record::{Records, Stamp, Ticks};
use spaces::Builder;
use threads::{Schedule, Threads};
use units::Units;

/// The file of records in a recording that is a folder.
pub(crate) const DATA: &str = "data";

/// `folder` is the recording's, if it is one.
pub(crate) fn open(
    file: &Arc<DataFile>,
    folder: Option<&Path>,
    options: &OpenOptions,
) -> Result<Capture> {
    let (mut records, mut notes) = read(file)?;
    let Some((units::CS_ETM, words)) = &records.info else {
        return Err(Error::new(&file.path, without_trace(&records)));
    };
    let mut units = Units::parse(words).in_file(&file.path)?;
    units.assign(&records.hardware_ids).in_file(&file.path)?;
    let clock = Clock {
        conversion: records.conversion,
        is_kernel_counter: units.has_kernel_time || options.trust_timestamps,
        has_sample_times: records.ticks == Ticks::Nanoseconds,
        is_per_thread: records.copies.first().is_some_and(|copy| copy.cpu.is_none()),
    };
    let (buffers, drains) = auxtrace::buffers(file, &mut records, clock.is_per_thread, &mut units)?;
    if buffers.is_empty() && records.header.has_branch_lists() {
        return Err(Error::new(&file.path, BRANCH_LISTS));
    }

    let mut builder = Builder::new(&records, Search::new(options, records.header.os_release()));
    let processes = builder.processes();
    let kernels = builder.kernels(folder, options.guest_vmlinux.as_ref())?;
    let Builder { images, timeline, no_thread, notes: more_notes, .. } = builder;
    notes.extend(more_notes);
    let threads = Threads::new(&records);
    let mut schedules = Schedule::of_cpus(&records);
    let schedules = units.sources.iter().map(|source| schedules.remove(&source.cpu?)).collect();
    let mut changes: Vec<_> = timeline.changes().chain(threads.changes()).collect();
    changes.sort_unstable();

    let Records { header, side_band, .. } = records;
    let container =
        if header.is_simpleperf() { Container::Simpleperf } else { Container::PerfData };
    let recording = Recording {
        thread_in_vmid: units.thread_in_vmid,
        is_32_bit: header.is_32_bit(),
        header,
        side_band,
        clock,
        drains,
        threads,
        schedules,
        timeline,
        processes,
        kernels,
        no_thread,
        changes,
    };
    let code = CodeMap::new(images, Vec::new(), Selector::Perf(Box::new(recording)));
    Ok(Capture { path: PathBuf::new(), container, buffers, code, sources: units.sources, notes })
}

/// The records, with those that change the code in order of time, and any notes on them.
fn read(file: &DataFile) -> Result<(Records, Vec<String>)> {
    let (header, sections) = PerfHeader::read(file)?;
    let (order, mut is_cut_short) = (header.order(), sections.is_cut_short);
    let mut records = Records::new(header);
    for section in sections.records {
        let mut take = |raw: reader::Raw<'_>| records.take(raw).ok_or(reader::Malformed);
        is_cut_short |= !reader::read(file, order, section, is_cut_short, &mut take)?;
    }
    let ticks = records.ticks;
    records.side_band.sort_by_key(|record| ticks.of(record.stamp));
    records.pokes.sort_by_key(|poke| ticks.of(poke.stamp));
    let mut notes = Vec::new();
    if is_cut_short {
        notes.push(
            "the file is cut short, as when its recorder is killed; what it holds is used"
                .to_owned(),
        );
    }
    if records.header.is_emulated() {
        notes.push("recorded under an emulator, so its time and cycles are synthetic".to_owned());
    }
    if records.lost != 0 {
        notes.push(format!(
            "the kernel dropped {} records, so mappings and threads can be missing; record with a larger -m",
            records.lost
        ));
    }
    Ok((records, notes))
}

const BRANCH_LISTS: &str = "holds no CoreSight trace, but the branch lists that simpleperf \
    decoded from it. Record without --decode-etm";

/// Says what a recording has instead.
fn without_trace(records: &Records) -> String {
    let names = records.header.event_names();
    let instead = match records.info {
        _ if records.header.has_branch_lists() => return BRANCH_LISTS.to_owned(),
        Some((1, _)) => "Intel PT trace".to_owned(),
        Some((2, _)) => "Intel BTS trace".to_owned(),
        Some((4, _)) => "Arm SPE samples".to_owned(),
        Some((kind, _)) => format!("AUX data of type {kind}"),
        None if names.is_empty() => format!("{} samples", records.samples),
        None => format!("{} samples of {}", records.samples, names.join(", ")),
    };
    format!("holds no CoreSight trace, but {instead}. Record with `perf record -e cs_etm//`")
}
