//! The fast path of the queue: a series of atoms and addresses, and corrections that stay in it.
//!
//! How many entries a correction reaches is hard to predict. So a tail notes which entry has each
//! atom, and needs no search.

use std::mem::replace;

use super::queue::{Content, Entry};
use super::{Depth, Speculation};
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
    /// Lets `add` add a tail, and returns how many entries that has.
    #[inline(always)]
    pub fn add_tail(&mut self, owners: &mut Owners, add: impl FnOnce(&mut Tail<'_>)) -> usize {
        let (before, depth) = (self.queue.len(), self.depth);
        let mut tail =
            Tail { entries: self.queue.room(), len: 0, owners, atoms: 0, depth, counted: 0 };
        add(&mut tail);
        let len = tail.len;
        self.depth = *tail.depth();
        self.queue.set_len(before + len);
        len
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

    /// Adds the atoms of one packet.
    #[inline(always)]
    pub fn atoms(&mut self, offset: u64, pattern: Pattern) {
        self.put_atoms(offset, pattern, pattern.atoms().len());
        self.len += 1;
    }

    /// Writes their entry, which is yet to be counted.
    #[inline(always)]
    fn put_atoms(&mut self, offset: u64, pattern: Pattern, weight: u32) {
        let at = self.len % MOST_ENTRIES;
        self.entries[at] = Entry { offset, content: Content::Atoms(pattern), weight };
        self.owners.starts[at] = self.atoms as u8;
        self.owners.entries[self.atoms % MOST_ATOMS..][..PACKET_ATOMS].fill(at as u8);
        self.atoms += weight as usize;
    }

    #[inline(always)]
    pub fn address(&mut self, offset: u64, pc: Pc) {
        self.entries[self.len % MOST_ENTRIES] =
            Entry { offset, content: Content::Address(pc), weight: 0 };
        self.len += 1;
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
        self.put_atoms(offset, Pattern::of_part(atoms), atoms.len());
        // The entry of the oldest atom that changes is the last that can stay.
        let last = usize::from(self.owners.entries[self.atoms - reach as usize]);
        self.atoms -= cancel as usize;
        let entry = &mut self.entries[last];
        entry.weight = (self.atoms as u8).wrapping_sub(self.owners.starts[last]).into();
        if let Content::Atoms(pattern) = &mut entry.content {
            *pattern = pattern.start(entry.weight, mispredict);
        }
        (self.len, self.counted) = (last + usize::from(entry.weight != 0), self.atoms);
        self.depth = Depth { uncommitted: depth.uncommitted - u64::from(cancel), ..depth };
        true
    }
}
