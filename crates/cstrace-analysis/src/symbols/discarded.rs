//! Hides the debug information of functions that the linker discarded.
//!
//! Linkers leave it in the file, at address 0. Such a function then seems to lie over whatever is
//! within its size of 0, as the first code of a position-independent program or of firmware can be.
//! So that address is read as DWARF's own mark for discarded code.

use std::ops::Range;

use gimli::{EndianSlice, Relocate, RunTimeEndian, SectionId};

const TOMBSTONE: u64 = u64::MAX;

/// What address 0 means in one section.
#[derive(Clone, Copy, Debug)]
pub(super) enum Zero<'a> {
    Real,
    /// Discarded code, except within these ascending offsets.
    Discarded(&'a [Range<usize>]),
}

impl<'a> Zero<'a> {
    /// For a file with no code at 0, whose units have these [`unit_entries`].
    pub fn of(section: SectionId, unit_entries: &'a [Range<usize>]) -> Self {
        match section {
            // A unit whose code is in pieces has the base address 0.
            SectionId::DebugInfo => Self::Discarded(unit_entries),
            SectionId::DebugLine | SectionId::DebugAddr | SectionId::DebugRngLists => {
                Self::Discarded(&[])
            }
            // The older lists end with zeros.
            _ => Self::Real,
        }
    }
}

impl Relocate for Zero<'_> {
    #[inline]
    fn relocate_address(&self, offset: usize, address: u64) -> gimli::Result<u64> {
        let (0, Self::Discarded(exceptions)) = (address, self) else { return Ok(address) };
        let next = exceptions.get(exceptions.partition_point(|range| range.end <= offset));
        Ok(if next.is_some_and(|range| range.contains(&offset)) { 0 } else { TOMBSTONE })
    }

    #[inline]
    fn relocate_offset(&self, _: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

/// Where in `.debug_info` each unit's own entry is.
pub(super) fn unit_entries(
    dwarf: &gimli::Dwarf<EndianSlice<'_, RunTimeEndian>>,
) -> Vec<Range<usize>> {
    let headers = dwarf.units().map_while(Result::ok);
    let entries = headers.filter_map(|header| {
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        let mut entries = header.entries_raw(&abbreviations, None).ok()?;
        let attributes = entries.read_abbreviation().ok()??.attributes();
        entries.skip_attributes(attributes).ok()?;
        let start = header.debug_info_offset()?.0;
        Some(start..start + entries.next_offset().0)
    });
    entries.collect()
}
