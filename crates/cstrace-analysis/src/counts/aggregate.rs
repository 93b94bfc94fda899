//! The counts of many captures together with what those lost, in a form that can be kept.

use std::collections::BTreeMap;

use super::Counts;
use crate::Loss;

/// No sum is larger, so that none can overflow, even in a signed column.
const LARGEST: u128 = i64::MAX as u128;

/// The gaps with one cause, in one file of code where that applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    /// How many there are.
    pub count: u64,
    /// How much trace lay within them.
    pub bytes: u64,
}

/// A sum of captures. It is the same in whatever order they were merged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aggregate {
    pub(super) counts: Counts,
    pub(super) captures: u64,
    pub(super) losses: BTreeMap<(String, Option<String>), Lost>,
}

impl Aggregate {
    /// That of one capture.
    pub fn new(counts: Counts, losses: &[Loss]) -> Self {
        let mut sum = Self { counts, captures: 1, ..Self::default() };
        for Loss { cause, file, count, bytes, .. } in losses {
            sum.lose(((*cause).to_owned(), file.clone()), Lost { count: *count, bytes: *bytes });
        }
        sum
    }

    /// What ran.
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// How many captures went into it.
    pub fn captures(&self) -> u64 {
        self.captures
    }

    /// What they lost, by cause and file.
    pub fn losses(&self) -> &BTreeMap<(String, Option<String>), Lost> {
        &self.losses
    }

    /// Adds `other`, unless the counts would overflow.
    pub fn merge(&mut self, other: Self) -> Result<(), &'static str> {
        Self::check_weight(self.weight().saturating_add(other.weight()))?;
        self.counts.merge(other.counts);
        self.captures += other.captures;
        other.losses.into_iter().for_each(|(key, lost)| self.lose(key, lost));
        Ok(())
    }

    pub(super) fn lose(&mut self, key: (String, Option<String>), more: Lost) {
        let sum = self.losses.entry(key).or_default();
        sum.count = sum.count.saturating_add(more.count);
        sum.bytes = sum.bytes.saturating_add(more.bytes);
    }

    /// At least as much as any sum of its counts.
    pub(super) fn weight(&self) -> u128 {
        let binaries = || self.counts.binaries.values();
        let blocks = binaries().flat_map(|binary| &binary.blocks);
        let blocks = blocks.map(|it| u128::from(it.runs) * u128::from(it.instructions.max(1)));
        let edges = binaries().flat_map(|binary| &binary.edges).map(|edge| edge.count.into());
        blocks.chain(edges).fold(self.captures.into(), u128::saturating_add)
    }

    pub(super) fn check_weight(weight: u128) -> Result<(), &'static str> {
        if weight > LARGEST { Err("its counts add up to more than 63 bits") } else { Ok(()) }
    }
}
