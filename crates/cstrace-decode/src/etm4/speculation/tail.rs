//! The fast path of the queue: a series of atoms and addresses, and corrections that stay in it.
//!
//! How many entries a correction reaches is hard to predict. So a tail notes which entry has each
//! atom, and needs no search.

use std::mem::replace;

use super::{Depth, Entry, Outline, Speculation};
use crate::flow::Pattern;
use crate::{Atoms, Pc};

const MOST_ENTRIES: usize = 256;
const MOST_ATOMS: usize = 1024;

/// No packet has more atoms.
const PACKET_ATOMS: usize = 24;

pub(in crate::etm4) struct Owners {
    /// For each atom of a tail, the position of its entry.
    entries: [u8; MOST_ATOMS + PACKET_ATOMS],
    /// For each entry with atoms, the low bits of the first one's position.
    starts: [u8; MOST_ENTRIES],
}

impl Default for Owners {
    fn default() -> Self {
        Self { entries: [0; _], starts: [0; _] }
    }
}

/// The newest part of a [`Speculation`], in a form that fits in registers.
pub(in crate::etm4) struct Tail<'a> {
    entries: &'a mut [Entry; MOST_ENTRIES],
    len: usize,
    owners: &'a mut Owners,
    atoms: usize,
    /// It lags by the atoms after the first `counted`.
    depth: Depth,
    counted: usize,
}

impl Speculation {
    /// Lets `add` add a tail.
    #[inline(always)]
    pub fn add_tail(&mut self, owners: &mut Owners, add: impl FnOnce(&mut Tail<'_>)) {
        let (before, depth) = (self.queue.len(), self.depth);
        let mut tail =
            Tail { entries: self.queue.room(), len: 0, owners, atoms: 0, depth, counted: 0 };
        add(&mut tail);
        let len = tail.len;
        self.depth = *tail.depth();
        self.queue.set_len(before + len);
    }

    /// Whether even a full tail cannot make it [overfull](Self::is_overfull).
    pub fn has_room_for_tail(&mut self) -> bool {
        self.can_add(MOST_ENTRIES)
    }
}

impl Tail<'_> {
    /// Whether it can take another packet.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.len < MOST_ENTRIES && self.atoms < MOST_ATOMS
    }

    #[inline(always)]
    pub fn depth(&mut self) -> &mut Depth {
        self.depth.add((self.atoms - replace(&mut self.counted, self.atoms)) as u32);
        &mut self.depth
    }

    /// Adds the entry of a packet with atoms or an address, and gives its position. Unless all
    /// its entries are `correctable`, the tail must not be corrected.
    #[inline(always)]
    pub fn add(&mut self, offset: u64, outline: Outline, correctable: bool) -> u8 {
        let at = self.put(offset, outline, correctable);
        self.len += 1;
        at
    }

    /// Writes an entry, which is yet to be counted.
    #[inline(always)]
    fn put(&mut self, offset: u64, outline: Outline, correctable: bool) -> u8 {
        let at = self.len % MOST_ENTRIES;
        (self.entries[at].offset, self.entries[at].outline) = (offset, outline);
        if correctable {
            self.owners.starts[at] = self.atoms as u8;
            self.owners.entries[self.atoms % MOST_ATOMS..][..PACKET_ATOMS].fill(at as u8);
        }
        self.atoms += outline.weight as usize;
        at as u8
    }

    /// Completes the entry that was added `at` a position. If a correction has dropped it since,
    /// the entry now there either has no use for an address, or is given its own later.
    #[inline(always)]
    pub fn set_address(&mut self, at: u8, pc: Pc) {
        self.entries[usize::from(at)].value = pc.0;
    }

    /// Adds `atoms`, and then does as [`Speculation::cancel`] and [`Speculation::mispredict`] would.
    /// It does nothing if they would reach beyond its own uncommitted atoms.
    #[inline(always)]
    pub fn correct(&mut self, offset: u64, atoms: Atoms, cancel: u32, mispredict: bool) -> bool {
        let (reach, mut depth) = (u64::from(cancel) + u64::from(mispredict), *self.depth());
        depth.add(atoms.len());
        if reach.wrapping_sub(1)
            >= depth.uncommitted.min(self.atoms as u64 + u64::from(atoms.len()))
        {
            return false;
        }
        self.put(offset, Outline::atoms(Pattern::of_part(atoms)), true);
        // The entry of the oldest atom that changes is the last that can stay.
        let last = usize::from(self.owners.entries[self.atoms - reach as usize]);
        self.atoms -= cancel as usize;
        let weight = (self.atoms as u8).wrapping_sub(self.owners.starts[last]);
        self.entries[last].truncate(weight.into(), mispredict);
        (self.len, self.counted) = (last + usize::from(weight != 0), self.atoms);
        self.depth = Depth { uncommitted: depth.uncommitted - u64::from(cancel), ..depth };
        true
    }
}
