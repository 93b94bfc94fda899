//! The bounds of functions that have no symbol. Stripping leaves `.eh_frame` in place.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EhFrameOffset, LittleEndian,
    UnwindSection,
};
use object::{Object, ObjectSection};

use crate::symbols::Symbols;

#[derive(Default)]
pub(super) struct UnwindTable {
    /// File offsets, in order.
    pub functions: Vec<Range<u64>>,
    /// The file offset at which the program starts.
    pub entry: Option<u64>,
}

impl UnwindTable {
    pub fn new(bytes: &[u8], symbols: &Symbols<'_>) -> Self {
        let Ok(file) = object::File::parse(bytes) else { return Self::default() };
        let entry = Some(file.entry() & !1).filter(|&entry| entry != 0);
        let mut functions = read(&file, symbols).unwrap_or_default();
        functions.sort_by_key(|function| (function.start, function.end));
        functions.dedup_by(|later, earlier| later.start < earlier.end);
        Self { functions, entry: entry.and_then(|entry| symbols.file_offset(entry)) }
    }
}

fn read(file: &object::File<'_>, symbols: &Symbols<'_>) -> Option<Vec<Range<u64>>> {
    let section = file.section_by_name(".eh_frame")?;
    let mut frames = EhFrame::new(section.data().ok()?, LittleEndian);
    frames.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut functions) = (frames.entries(&bases), Vec::new());
    // Nearly all functions share their CIE with the one before.
    let mut latest: Option<CommonInformationEntry<_>> = None;
    let mut cie = |frames: &EhFrame<_>, bases: &_, offset: EhFrameOffset| match &latest {
        Some(cie) if cie.offset() == offset.0 => Ok(cie.clone()),
        _ => frames.cie_from_offset(bases, offset).inspect(|cie| latest = Some(cie.clone())),
    };
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(&mut cie)
            && let Some(start) = symbols.file_offset(function.initial_address() & !1)
            && function.len() != 0
        {
            functions.push(start..start.saturating_add(function.len()));
        }
    }
    Some(functions)
}
