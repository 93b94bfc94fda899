//! Pairs the runs of trace that the kernel reported with the bytes that the recorder saved.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cstrace_decode::frames::Framing;
use rustc_hash::FxHashMap;

use super::reader::most_unpacked;
use super::record::{Aux, Auxtrace, Records, Ticks};
use super::recording::Drain;
use super::units::Units;
use crate::code::Window;
use crate::file::{DataFile, Extent};
use crate::{Buffer, Layout, Result};

const TRUNCATED: u64 = 0x1;
const OVERWRITE: u64 = 0x2;
const PARTIAL: u64 = 0x4;
const COLLISION: u64 = 0x8;
const FORMAT: u64 = 0xff00;
const FORMAT_RAW: u64 = 0x100;

const FRAME: u64 = 16;
/// perf pads each copy to a multiple of this.
const PADDING: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Cpu(u32),
    Thread(u32),
}

/// The bytes of a ring from `start` on.
struct Copy {
    start: u64,
    extent: Extent,
}

impl Copy {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.extent.len)
    }
}

#[derive(Default)]
struct Ring {
    /// In order, and without overlap.
    copies: Vec<Copy>,
    /// The runs that the kernel reported, in order, each with its window.
    reported: Vec<(Range<u64>, Window)>,
    is_raw: Option<bool>,
}

impl Ring {
    /// Snapshots repeat one another, and padding runs into the next copy. The later one wins.
    fn remove_overlaps(&mut self) {
        self.copies.sort_by_key(|copy| copy.start);
        self.copies.dedup_by(|later, earlier| {
            let is_repeat = later.end() <= earlier.end();
            if !is_repeat {
                earlier.extent.len = earlier.extent.len.min(later.start - earlier.start);
            }
            is_repeat
        });
    }

    /// The unbroken parts of `run` that were saved, each with its start.
    fn saved(&self, run: &Range<u64>) -> Vec<(Range<u64>, Vec<Extent>)> {
        let mut parts: Vec<(Range<u64>, Vec<Extent>)> = Vec::new();
        let first = self.copies.partition_point(|copy| copy.end() <= run.start);
        for copy in self.copies[first..].iter().take_while(|copy| copy.start < run.end) {
            let (start, end) = (copy.start.max(run.start), copy.end().min(run.end));
            let offset = copy.extent.offset + (start - copy.start);
            let extent = Extent { file: copy.extent.file.clone(), offset, len: end - start };
            match parts.last_mut() {
                _ if start == end => {}
                Some((part, extents)) if part.end == start => {
                    part.end = end;
                    extents.push(extent);
                }
                _ => parts.push((start..end, vec![extent])),
            }
        }
        parts
    }

    /// The stretches between the reported runs, as when a recorder was killed or lost records.
    fn unreported(&self) -> Vec<(Range<u64>, Window)> {
        let (mut stretches, mut at, mut from) = (Vec::new(), 0, 0);
        for (run, window) in self.reported.iter().chain([&(u64::MAX..u64::MAX, Window::ALWAYS)]) {
            if run.start.saturating_sub(at) >= PADDING {
                stretches
                    .push((at..run.start, Window { from: window.to.min(from), to: window.to }));
            }
            (at, from) = (run.end.max(at), window.to);
        }
        stretches
    }
}

/// The trace of a recording, in the order that it was drained. Takes the copies from `records`.
pub(super) fn buffers(
    file: &Arc<DataFile>,
    records: &mut Records,
    is_per_thread: bool,
    units: &mut Units,
) -> Result<(Vec<Buffer>, Vec<Drain>)> {
    let mut rings = rings(file, records)?;
    let mut cutter = Cutter { units, name: "AUX".into(), buffers: Vec::new(), drains: Vec::new() };
    let mut reports: Vec<_> = records.fragments.iter().collect();
    reports.sort_by_key(|aux| records.ticks.of(aux.stamp));
    let mut last_drains = FxHashMap::default();
    for aux in reports {
        let owner = match aux.cpu.filter(|_| !is_per_thread) {
            Some(cpu) => Owner::Cpu(cpu),
            None => Owner::Thread(aux.tid.unwrap_or(u32::MAX)),
        };
        // A shared sink keeps its trace until the last CPU stops, so an empty run is no drain.
        let sink = cutter.units.sink(aux.cpu).filter(|_| !is_per_thread).ok_or(owner);
        let drain: &mut u64 = last_drains.entry(sink).or_default();
        let window = Window { from: *drain, to: records.ticks.of(aux.stamp) };
        if aux.len != 0 {
            *drain = window.to;
        }
        cutter.report(rings.entry(owner).or_default(), owner, aux, window);
    }
    let is_any_raw = rings.values().any(|ring| ring.is_raw == Some(true));
    for (&owner, ring) in &rings {
        let cpu = if let Owner::Cpu(cpu) = owner { Some(cpu) } else { None };
        for (stretch, window) in ring.unreported() {
            for (part, extents) in ring.saved(&stretch) {
                if part.end - part.start >= PADDING {
                    cutter.add(owner, cpu, ring.is_raw.unwrap_or(is_any_raw), extents, window);
                }
            }
        }
    }
    let Cutter { mut buffers, mut drains, .. } = cutter;
    if !drains.is_sorted_by_key(|drain| drain.window.to) {
        let mut both = Vec::from_iter(buffers.into_iter().zip(drains));
        both.sort_by_key(|(_, drain)| drain.window.to);
        (buffers, drains) = both.into_iter().unzip();
    }
    for (buffer, Drain { window, .. }) in buffers.iter_mut().zip(&drains) {
        let is_timed = records.ticks == Ticks::Nanoseconds;
        buffer.window = is_timed.then_some(window.from..=window.to);
    }
    Ok((buffers, drains))
}

struct Cutter<'a> {
    units: &'a mut Units,
    name: Arc<str>,
    buffers: Vec<Buffer>,
    drains: Vec<Drain>,
}

impl Cutter<'_> {
    fn report(&mut self, ring: &mut Ring, owner: Owner, aux: &Aux, window: Window) {
        let (is_raw, is_snapshot) = (aux.flags & FORMAT == FORMAT_RAW, aux.flags & OVERWRITE != 0);
        let mut run = match is_snapshot {
            true => aux.offset.saturating_sub(aux.len)..aux.offset,
            false => aux.offset..aux.offset.saturating_add(aux.len),
        };
        // A sink with a formatter drops its oldest trace. TRBE stops, and so drops its newest.
        let is_truncated = aux.flags & TRUNCATED != 0;
        let lost_before = is_truncated && !is_raw;
        let lost_after = is_truncated && is_raw || aux.flags & (COLLISION | PARTIAL) != 0;
        // A ring only moves forwards, and no trace may count twice.
        run.start = ring.reported.last().map_or(0, |(last, _)| last.end).clamp(run.start, run.end);
        if !run.is_empty() {
            ring.is_raw = Some(is_raw);
            ring.reported.push((run.clone(), window));
        } else if !lost_before && !lost_after {
            return;
        }
        let (first, mut saved) = (self.buffers.len(), 0);
        for (part, mut extents) in ring.saved(&run) {
            let into_frame = (part.start - run.start) % FRAME;
            if !is_raw && into_frame != 0 {
                let aligned = part.start.saturating_add(FRAME - into_frame)..part.end;
                extents = ring.saved(&aligned).pop().map(|(_, rest)| rest).unwrap_or_default();
            }
            saved += part.end - part.start;
            let buffer = self.add(owner, aux.cpu, is_raw, extents, window);
            buffer.lost_before = is_snapshot && part.start > run.start;
        }
        if self.buffers.len() == first {
            self.add(owner, aux.cpu, is_raw, Vec::new(), window).lost_before = is_snapshot;
        }
        self.buffers[first].lost_before |= lost_before;
        let last = self.buffers.last_mut().expect("one was added");
        last.lost_after = lost_after;
        // In snapshot mode, the ring overwrites what no one asked for.
        last.unsaved = if is_snapshot { 0 } else { run.end - run.start - saved };
    }

    fn add(
        &mut self,
        owner: Owner,
        cpu: Option<u32>,
        is_raw: bool,
        extents: Vec<Extent>,
        window: Window,
    ) -> &mut Buffer {
        let layout = if is_raw { Layout::Raw } else { Layout::Framed(Framing::Memory) };
        let buffer =
            Buffer::new(self.name.clone(), layout, self.units.writers(cpu, is_raw), extents);
        let thread = if let Owner::Thread(tid) = owner { Some(tid) } else { None };
        self.drains.push(Drain { window, thread, dates: OnceLock::new() });
        self.buffers.push(buffer);
        self.buffers.last_mut().expect("one was added")
    }
}

fn rings(file: &Arc<DataFile>, records: &mut Records) -> Result<BTreeMap<Owner, Ring>> {
    let copies = std::mem::take(&mut records.copies);
    let inflated = if records.header.is_simpleperf() { inflate(file, &copies)? } else { None };
    let (file, copies) = inflated.as_ref().map_or((file, &copies), |it| (&it.0, &it.1));
    let mut rings = BTreeMap::<_, Ring>::new();
    for Auxtrace { offset, in_file, tid, cpu } in copies {
        let extent =
            Extent { file: file.clone(), offset: in_file.start, len: in_file.end - in_file.start };
        let ring = rings.entry(cpu.map_or(Owner::Thread(*tid), Owner::Cpu)).or_default();
        ring.copies.push(Copy { start: *offset, extent });
    }
    rings.values_mut().for_each(Ring::remove_overlaps);
    Ok(rings)
}

/// Unpacks the copies into a scratch file, if simpleperf compressed them.
fn inflate(file: &DataFile, copies: &[Auxtrace]) -> Result<Option<(Arc<DataFile>, Vec<Auxtrace>)>> {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut magic = [0; 4];
    if let Some(first) = copies.iter().find(|copy| copy.in_file.end - copy.in_file.start >= 4) {
        file.read_at(first.in_file.start, &mut magic)?;
    }
    if magic != ZSTD_MAGIC {
        return Ok(None);
    }
    let (mut scratch, mut inflated) = (DataFile::scratch(&file.path)?, Vec::new());
    for copy in copies.iter().filter(|copy| !copy.in_file.is_empty()) {
        let packed = file.reader(copy.in_file.clone());
        let (start, room) = (scratch.len, most_unpacked(file) - scratch.len);
        let added = zstd::Decoder::new(packed).and_then(|it| scratch.append(it.take(room)));
        match added {
            Ok(len) => inflated.push(Auxtrace { in_file: start..start + len, ..*copy }),
            // What cannot be unpacked is reported as not saved.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::Other | io::ErrorKind::UnexpectedEof) => {}
            Err(error) => {
                return Err(crate::Error::new(&file.path, format!("cannot be unpacked: {error}")));
            }
        }
    }
    Ok(Some((Arc::new(scratch), inflated)))
}
