//! Exact counts of the blocks that ran and the edges between them.
//!
//! [`Counted::run`] decodes one capture. Its [`Counts`] are plain data, keyed by binary and file
//! offset, so they do not depend on where code was loaded. They can be serialised, and
//! [merged](Counts::merge) in any order with the same result.
//!
//! An edge joins two ranges that ran one after the other. None crosses a gap, a Trace On or a
//! change of context ID or VMID, so a branch can have been taken more often than its edges say.

mod aggregate;
mod binary;
mod gather;
mod identity;
mod kernel;
mod links;
mod run;
mod stored;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

pub use aggregate::{Aggregate, Lost};
pub(crate) use binary::coalesce;
pub use binary::{Binary, Block, Branch, Edge, EdgeKind, Place, Span};
pub use identity::{BinaryId, Linking};
pub use run::Counted;
pub(crate) use run::Counter;

/// What ran in each binary, in any number of captures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    binaries: BTreeMap<BinaryId, Binary>,
}

/// Where an edge led, seen from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The file offset of the target.
    pub offset: u64,
    /// What the edge is.
    pub kind: EdgeKind,
    /// Whether it comes from another binary.
    pub from_outside: bool,
    /// How often.
    pub count: u64,
}

impl Arrival {
    /// Whether it enters code that no branch of the same binary leads to: it is an exception, or
    /// a call or jump from another binary.
    pub fn enters(&self) -> bool {
        match self.kind {
            EdgeKind::Exception => true,
            EdgeKind::Return | EdgeKind::ExceptionReturn => false,
            _ => self.from_outside,
        }
    }
}

impl Counts {
    /// Every binary in which code ran, by its ID.
    pub fn binaries(&self) -> &BTreeMap<BinaryId, Binary> {
        &self.binaries
    }

    /// How many instructions ran.
    pub fn instructions(&self) -> u64 {
        self.binaries.values().map(Binary::instructions).sum()
    }

    /// Every edge that leads into the binary `id`, from it or from another.
    pub fn arrivals<'a>(&'a self, id: &'a BinaryId) -> impl Iterator<Item = Arrival> {
        self.binaries.iter().flat_map(move |(source, binary)| {
            let from_outside = source != id;
            binary.edges.iter().filter_map(move |edge| {
                let Edge { kind, count, .. } = *edge;
                Some(Arrival { offset: edge.to_in(id)?, kind, from_outside, count })
            })
        })
    }

    /// Adds `other`.
    pub fn merge(&mut self, other: Self) {
        other.binaries.into_iter().for_each(|(id, binary)| self.add(id, binary));
    }

    /// Drops the binaries that `keep` refuses. Edges into them stay with their sources.
    pub fn retain(&mut self, mut keep: impl FnMut(&BinaryId, &Binary) -> bool) {
        self.binaries.retain(|id, binary| keep(id, binary));
    }

    fn add(&mut self, id: BinaryId, binary: Binary) {
        match self.binaries.entry(id) {
            Entry::Vacant(entry) => drop(entry.insert(binary)),
            Entry::Occupied(entry) => entry.into_mut().merge(binary),
        }
    }
}
