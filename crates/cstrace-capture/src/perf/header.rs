//! What a perf.data file says outside its records: its events and feature sections.

use std::collections::BTreeMap;
use std::ops::Range;

use object::Endianness;

use super::fields::Fields;
use crate::error::{Error, Result};
use crate::file::DataFile;

const FILE_HEADER: u64 = 104;
const PIPE_HEADER: u64 = 16;

/// Sections are held in memory, so a damaged size must not claim all of a large file.
const MOST_SECTION_BYTES: u64 = 512 << 20;

pub(super) const BUILD_IDS: u32 = 2;
const OS_RELEASE: u32 = 4;
const ARCHITECTURE: u32 = 6;
const CPU_DESCRIPTION: u32 = 8;
const EVENT_DESCRIPTIONS: u32 = 12;
const AUXTRACE_INDEX: u32 = 18;
const SIMPLEPERF_META: u32 = 129;
const SIMPLEPERF_BRANCH_LISTS: u32 = 133;
const SIMPLEPERF_FIRST_RECORDS: u32 = 134;

/// An event that was recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    /// Its `perf_event_attr`.
    pub attr: Vec<u8>,
    /// The IDs by which records refer to it.
    pub ids: Vec<u64>,
}

/// A recording's events and feature sections, as they are in the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PerfHeader {
    /// The byte order of everything here, and of [`SideBand::raw`](crate::SideBand::raw).
    pub is_big_endian: bool,
    /// The events.
    pub events: Vec<PerfEvent>,
    /// The feature sections by number, less those that point into the file or hold records.
    pub features: BTreeMap<u32, Vec<u8>>,
}

/// Where a file's records are.
pub(super) struct Sections {
    pub records: Vec<Range<u64>>,
    pub is_cut_short: bool,
}

/// The bits of `perf_event_attr` that matter here.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    ExcludeUser = 4,
    ExcludeKernel = 5,
    EnableOnExec = 12,
    SampleIdAll = 18,
    UseClockId = 25,
}

impl PerfHeader {
    /// `:u` or `:k`, as after an event's name, if the first event had only that mode.
    pub fn trace_modifier(&self) -> &'static str {
        match self.events.first() {
            Some(event) if self.has(event, Flag::ExcludeKernel) => ":u",
            Some(event) if self.has(event, Flag::ExcludeUser) => ":k",
            _ => "",
        }
    }

    pub(super) fn read(file: &DataFile) -> Result<(Self, Sections)> {
        let error = |cause| Error::new(&file.path, cause);
        let mut reader = SectionReader { file, allowance: (2 * file.len).min(MOST_SECTION_BYTES) };
        let start = reader.read(0, file.len.min(FILE_HEADER))?.unwrap_or_default();
        let is_big_endian = match start.first_chunk() {
            Some(b"PERFILE2") => false,
            Some(b"2ELIFREP") => true,
            None if start.is_empty() => return Err(error("is empty")),
            _ => return Err(error("is neither a perf.data file nor a snapshot folder")),
        };
        let mut header = Self { is_big_endian, ..Self::default() };
        let mut fields = header.fields(&start[8..]);
        let mut next = || fields.u64().ok_or_else(|| error("ends inside its header"));
        if next()? == PIPE_HEADER {
            let records = Vec::from_iter(Some(PIPE_HEADER..file.len));
            return Ok((header, Sections { records, is_cut_short: false }));
        }
        let (event_size, events_at, events_len) = (next()?, next()?, next()?);
        let (at, len, _types_at, _types_len) = (next()?, next()?, next()?, next()?);
        let present = [next()?, next()?, next()?, next()?];

        let outside = || error("has a header that points outside the file");
        let events = reader.read(events_at, events_len)?.ok_or_else(outside)?;
        for event in events.chunks_exact(event_size.clamp(16, 1 << 16) as usize) {
            let (attr, place) = event.split_at(event.len() - 16);
            let mut place = header.fields(place);
            let ids = reader.read(place.u64().unwrap_or(0), place.u64().unwrap_or(0))?;
            header.add_event(attr, &ids.ok_or_else(outside)?);
        }
        // A recorder that was killed never filled in the length, nor wrote the features.
        let is_cut_short = len == 0 || at.saturating_add(len) > file.len;
        let end = if is_cut_short { file.len } else { at + len };
        let mut sections = Sections { records: Vec::new(), is_cut_short };
        if !is_cut_short {
            header.read_features(&mut reader, end, present, &mut sections)?;
        }
        sections.records.push(at.min(end)..end);
        Ok((header, sections))
    }

    fn read_features(
        &mut self,
        reader: &mut SectionReader<'_>,
        table: u64,
        present: [u64; 4],
        sections: &mut Sections,
    ) -> Result<()> {
        let numbers =
            (0..256).filter(|&bit: &u32| present[bit as usize / 64] >> (bit % 64) & 1 != 0);
        for (number, entry) in numbers.zip((table..).step_by(16)) {
            let entry = reader.read(entry, 16)?.unwrap_or_default();
            let mut entry = self.fields(&entry);
            let place = entry.u64().zip(entry.u64());
            match place.filter(|&(at, len)| at.saturating_add(len) <= reader.file.len) {
                None => sections.is_cut_short = true,
                Some(_) if number == AUXTRACE_INDEX => {}
                Some((at, len)) if number == SIMPLEPERF_FIRST_RECORDS => {
                    sections.records.push(at..at + len)
                }
                Some((at, len)) => {
                    self.features.extend(reader.read(at, len)?.map(|bytes| (number, bytes)))
                }
            }
        }
        Ok(())
    }

    pub(super) fn add_event(&mut self, attr: &[u8], ids: &[u8]) {
        let mut ids = self.fields(ids);
        let ids = std::iter::from_fn(|| ids.u64()).collect();
        self.events.push(PerfEvent { attr: attr.to_vec(), ids });
    }

    pub(super) fn order(&self) -> Endianness {
        if self.is_big_endian { Endianness::Big } else { Endianness::Little }
    }

    pub(super) fn fields<'a>(&self, bytes: &'a [u8]) -> Fields<'a> {
        Fields { bytes, order: self.order() }
    }

    /// The field at byte `at` of an event's attributes. Those that an old kernel lacks are zero.
    fn attribute<'a>(&self, event: &'a PerfEvent, at: usize) -> Fields<'a> {
        self.fields(event.attr.get(at..).unwrap_or_default())
    }

    pub(super) fn sample_type(&self, event: &PerfEvent) -> u64 {
        self.attribute(event, 24).u64().unwrap_or(0)
    }

    pub(super) fn has(&self, event: &PerfEvent, flag: Flag) -> bool {
        let flags = self.attribute(event, 40).u64().unwrap_or(0);
        // C bit-fields fill a word from the other end on a big-endian machine.
        let flags = if self.is_big_endian { flags.reverse_bits() } else { flags };
        flags >> flag as u32 & 1 != 0
    }

    /// Whether records are timed by `CLOCK_MONOTONIC`.
    pub(super) fn is_monotonic(&self) -> bool {
        let is =
            |event| self.has(event, Flag::UseClockId) && self.attribute(event, 92).u32() == Some(1);
        self.events.iter().any(is)
    }

    pub(super) fn is_simpleperf(&self) -> bool {
        self.features.contains_key(&SIMPLEPERF_META)
    }

    pub(super) fn has_branch_lists(&self) -> bool {
        self.features.contains_key(&SIMPLEPERF_BRANCH_LISTS)
    }

    fn feature(&self, number: u32) -> Fields<'_> {
        self.fields(self.features.get(&number).map_or(&[], Vec::as_slice))
    }

    /// The release of the kernel that was traced.
    pub fn os_release(&self) -> Option<String> {
        self.feature(OS_RELEASE).counted_text()
    }

    /// Whether `cstrace record --emulate` made the recording, so that its time is made up.
    pub fn is_emulated(&self) -> bool {
        self.feature(CPU_DESCRIPTION).counted_text().is_some_and(|it| it.starts_with("emulated"))
    }

    /// Whether the kernel was a 32-bit one. A 64-bit one calls itself `armv8l` to 32-bit programs.
    pub(super) fn is_32_bit(&self) -> bool {
        self.feature(ARCHITECTURE).counted_text().is_some_and(|name| name.starts_with("armv7"))
    }

    /// The names of the events, if the file has them.
    pub fn event_names(&self) -> Vec<String> {
        let mut fields = self.feature(EVENT_DESCRIPTIONS);
        let Some((_count, attr_size)) = fields.u32().zip(fields.u32()) else { return Vec::new() };
        let name = || {
            fields.take(attr_size as usize)?;
            let (ids, name) = (fields.u32()? as usize, fields.counted_text()?);
            fields.take(ids.checked_mul(8)?).map(|_| name)
        };
        std::iter::from_fn(name).collect()
    }

    /// The host's files with their build IDs.
    pub(super) fn build_ids(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        const HAS_SIZE: u16 = 1 << 15;
        let mut fields = self.feature(BUILD_IDS);
        let entry = move || {
            let (_kind, misc, size) = (fields.u32()?, fields.u16()?, usize::from(fields.u16()?));
            let mut body = self.fields(fields.take(size.checked_sub(8)?)?);
            let (_pid, id, size) = (body.u32()?, body.take(20)?, body.take(4)?[0]);
            // Without a size, the usual shorter ones show by their padding.
            let padded = [8, 16].into_iter().find(|&len| id[len..].iter().all(|&byte| byte == 0));
            let len = if misc & HAS_SIZE != 0 { usize::from(size) } else { padded.unwrap_or(20) };
            Some((misc, body.text(), id[..len.min(20)].to_vec()))
        };
        let is_of_host = |misc: u16| !matches!(misc & 7, 4 | 5);
        std::iter::from_fn(entry)
            .filter(move |(misc, _, id)| is_of_host(*misc) && id.iter().any(|&byte| byte != 0))
            .map(|(_, name, id)| (name, id))
    }
}

/// Sections do not overlap in an honest file, so together they are no larger than it.
struct SectionReader<'a> {
    file: &'a DataFile,
    allowance: u64,
}

impl SectionReader<'_> {
    /// `None` if the file cannot hold such a section.
    fn read(&mut self, at: u64, len: u64) -> Result<Option<Vec<u8>>> {
        if len > self.allowance || at.saturating_add(len) > self.file.len {
            return Ok(None);
        }
        self.allowance -= len;
        let mut bytes = vec![0; len as usize];
        self.file.read_at(at, &mut bytes)?;
        Ok(Some(bytes))
    }
}
