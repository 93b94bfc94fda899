//! Source lines and inlining, from DWARF.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use gimli::{DwarfSections, EndianSlice, RelocateReader, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::demangle::demangle;
use super::discarded::{Zero, unit_entries};
use super::layout::{Layout, is_code};

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line {
    /// The path of the file on the machine that compiled it.
    pub file: Arc<str>,
    /// The line, from 1. It is 0 for code that the compiler attributes to no line.
    pub number: u32,
}

/// A function that an instruction lies in, inlined or not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// The place in it.
    pub line: Option<Line>,
}

/// Consecutive instructions from one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// The file offset of the first.
    pub offset: u64,
    /// Their size in bytes.
    pub size: u64,
    /// The line.
    pub line: Line,
}

/// No real section unpacks to so many times the size of its whole file.
const MOST_GROWTH: u64 = 100;

type Context<'a> = addr2line::Context<RelocateReader<EndianSlice<'a, RunTimeEndian>, Zero<'a>>>;

struct Sections<'a> {
    bytes: DwarfSections<(SectionId, Cow<'a, [u8]>)>,
    /// `None` if address 0 cannot be told from the mark of discarded code.
    unit_entries: Option<Vec<Range<usize>>>,
}

self_cell::self_cell!(
    /// Compressed sections are unpacked into memory that the context then borrows.
    struct Parsed<'a> {
        owner: Sections<'a>,
        #[not_covariant]
        dependent: Context,
    }
);

pub(super) struct Dwarf<'a> {
    parsed: Parsed<'a>,
    /// The address and size of each section of code.
    code: Vec<(u64, u64)>,
}

impl<'a> Dwarf<'a> {
    /// `None` if the file has no debug information that can be read.
    pub fn new(bytes: &'a [u8], has_code_at_zero: impl Fn() -> bool) -> Option<Self> {
        let file = object::File::parse(bytes).ok().filter(Object::has_debug_symbols)?;
        let unpack = |id: SectionId| match file.section_by_name(id.name()) {
            Some(section) if is_needed(id) => match section.compressed_data()? {
                data if data.uncompressed_size / MOST_GROWTH > bytes.len() as u64 => {
                    Ok(Cow::default())
                }
                data => data.decompress(),
            },
            _ => Ok(Cow::default()),
        };
        let bytes = DwarfSections::load(|id| unpack(id).map(|bytes| (id, bytes))).ok()?;
        let endian =
            if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let unit_entries = (!has_code_at_zero())
            .then(|| unit_entries(&bytes.borrow(|(_, bytes)| EndianSlice::new(bytes, endian))));
        let parsed = Parsed::try_new(Sections { bytes, unit_entries }, |sections| {
            Context::from_dwarf(sections.bytes.borrow(|(id, bytes)| {
                let zero =
                    sections.unit_entries.as_ref().map_or(Zero::Real, |it| Zero::of(*id, it));
                RelocateReader::new(EndianSlice::new(bytes, endian), zero)
            }))
        });
        let code = file.sections().filter(is_code).map(|code| (code.address(), code.size()));
        Some(Self { parsed: parsed.ok()?, code: code.collect() })
    }

    pub fn line(&self, address: u64) -> Option<Line> {
        self.parsed.with_dependent(|_, context| line(context.find_location(address).ok()??))
    }

    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let all = self.parsed.with_dependent(|_, context| {
            let mut found = context.find_frames(address).skip_all_loads()?;
            let mut frames = Vec::new();
            while let Some(frame) = found.next()? {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let function = name.map(|name| demangle(&name).unwrap_or_else(|| name.into()));
                frames.push(Frame { function, line: frame.location.and_then(line) });
            }
            Ok::<_, gimli::Error>(frames)
        });
        // The line table can be sound when the rest is not.
        all.unwrap_or_else(|_| vec![Frame { function: None, line: self.line(address) }])
    }

    pub fn rows(&self, layout: &Layout) -> Vec<LineRow> {
        let mut rows = Vec::new();
        self.parsed.with_dependent(|_, context| {
            let mut files = FxHashMap::<&str, Arc<str>>::default();
            for &(start, size) in &self.code {
                let found = context.find_location_range(start, start.saturating_add(size));
                rows.extend(found.into_iter().flatten().filter_map(|(address, size, location)| {
                    let file = location.file?;
                    let file = files.entry(file).or_insert_with(|| file.into()).clone();
                    let line = Line { file, number: location.line.unwrap_or(0) };
                    Some(LineRow { offset: layout.file_offset(address)?, size, line })
                }));
            }
        });
        rows.sort_by_key(|row| row.offset);
        rows.dedup();
        rows
    }
}

/// Unpacking the others would only take time.
fn is_needed(section: SectionId) -> bool {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    !matches!(section, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes)
}

fn line(location: addr2line::Location<'_>) -> Option<Line> {
    Some(Line { file: location.file?.into(), number: location.line.unwrap_or(0) })
}
