//! The lines to print, on their way to whichever thread formats them.

use cstrace_capture::SideBand;

use super::events::Description;
use crate::ordered::{Entry, Origin};
use crate::push::push_in_place;
use crate::samples::{Branch, Place, Sample};

/// About this many lines make a piece of output that stays in a core's cache.
const LINES: usize = 1024;

/// One way to print records.
pub(super) trait Style<'a> {
    /// The next records come from `origin`, and the sample before them was at `previous`.
    fn origin(&mut self, origin: &Origin<'a>, previous: Place);
    fn sample(
        &mut self,
        sample: &Sample,
        branches: &[Branch],
        callers: &[Place],
        out: &mut Vec<u8>,
    );
    fn event(&mut self, entry: &Entry, description: &Description, out: &mut Vec<u8>);
    fn side_band(&mut self, record: &SideBand, name: &str, out: &mut Vec<u8>);
}

enum Record<'a> {
    Origin(Origin<'a>, Place),
    /// With how many of the batch's branches and callers it has.
    Sample(Sample, u16, u16),
    Event(Entry, Box<Description>),
    /// With the name of its thread.
    SideBand(&'a SideBand, &'a str),
}

#[derive(Default)]
pub(super) struct Batch<'a> {
    records: Vec<Record<'a>>,
    branches: Vec<Branch>,
    callers: Vec<Place>,
    pub text: Vec<u8>,
}

impl<'a> Batch<'a> {
    pub fn origin(&mut self, origin: Origin<'a>, previous: Place) {
        self.records.push(Record::Origin(origin, previous));
    }

    #[inline(always)]
    pub fn sample(&mut self, sample: &Sample, branches: &[Branch], callers: &[Place]) {
        let counts = (branches.len() as u16, callers.len() as u16);
        push_in_place(&mut self.records, || Record::Sample(*sample, counts.0, counts.1));
        self.branches.extend_from_slice(branches);
        self.callers.extend_from_slice(callers);
    }

    pub fn event(&mut self, entry: &Entry, mut description: Description) {
        description.members.sort_unstable_by_key(|&(name, _)| name);
        self.records.push(Record::Event(*entry, description.into()));
    }

    pub fn side_band(&mut self, record: &'a SideBand, name: &'a str) {
        self.records.push(Record::SideBand(record, name));
    }

    /// Takes all the records of `other`.
    pub fn append(&mut self, other: &mut Self) {
        self.records.append(&mut other.records);
        self.branches.append(&mut other.branches);
        self.callers.append(&mut other.callers);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.records.len() + self.branches.len() / 4 + self.callers.len() >= LINES
    }

    /// Replaces the records with their text.
    pub fn format(&mut self, style: &mut impl Style<'a>) {
        let (mut all_branches, mut all_callers) = (&self.branches[..], &self.callers[..]);
        self.text.clear();
        for record in &self.records {
            match record {
                Record::Origin(origin, previous) => style.origin(origin, *previous),
                Record::Sample(sample, branch_count, caller_count) => {
                    let (branches, callers);
                    (branches, all_branches) = all_branches.split_at(usize::from(*branch_count));
                    (callers, all_callers) = all_callers.split_at(usize::from(*caller_count));
                    style.sample(sample, branches, callers, &mut self.text);
                }
                Record::Event(entry, description) => {
                    style.event(entry, description, &mut self.text)
                }
                Record::SideBand(record, name) => style.side_band(record, name, &mut self.text),
            }
        }
        self.records.clear();
        self.branches.clear();
        self.callers.clear();
    }
}
