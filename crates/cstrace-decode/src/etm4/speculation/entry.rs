//! An element in the queue, in a form that is small and quick to go through.

use crate::Pc;
use crate::flow::Pattern;

#[derive(Clone, Copy, Debug)]
pub(in crate::etm4) enum Content {
    Atoms(Pattern),
    Address(Pc),
    /// The position of any other element, among those that the queue keeps aside.
    Other(usize),
}

/// A [`Content`] in parts, so that an entry can be written before its address is known.
#[derive(Clone, Copy, Debug)]
pub(in crate::etm4) struct Entry {
    pub offset: u64,
    /// An address or a position.
    pub(super) value: u64,
    pub(super) outline: Outline,
}

/// All of an entry that a packet's header tells.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub(in crate::etm4) struct Outline {
    pub(super) kind: Kind,
    /// How many P0 elements it stands for.
    pub(super) weight: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Atoms(Pattern),
    Address,
    Other,
}

impl Outline {
    pub const ADDRESS: Self = Self { kind: Kind::Address, weight: 0 };

    #[inline(always)]
    pub const fn atoms(pattern: Pattern) -> Self {
        Self { kind: Kind::Atoms(pattern), weight: pattern.atoms().len() }
    }

    #[inline(always)]
    pub fn is_address(self) -> bool {
        matches!(self.kind, Kind::Address)
    }
}

impl Entry {
    pub(super) const BLANK: Self = Self::new(0, Content::Other(0), 0);

    #[inline(always)]
    pub(super) const fn new(offset: u64, content: Content, weight: u32) -> Self {
        let (kind, value) = match content {
            Content::Atoms(pattern) => (Kind::Atoms(pattern), 0),
            Content::Address(pc) => (Kind::Address, pc.0),
            Content::Other(at) => (Kind::Other, at as u64),
        };
        Self { offset, value, outline: Outline { kind, weight } }
    }

    #[inline(always)]
    pub fn content(&self) -> Content {
        match self.outline.kind {
            Kind::Atoms(pattern) => Content::Atoms(pattern),
            Kind::Address => Content::Address(Pc(self.value)),
            Kind::Other => Content::Other(self.value as usize),
        }
    }

    #[inline(always)]
    pub(super) fn weight(&self) -> u32 {
        self.outline.weight
    }

    /// Changes its atoms, if it has any.
    #[inline(always)]
    pub fn change_atoms(&mut self, change: impl FnOnce(Pattern) -> Pattern) {
        if let Kind::Atoms(pattern) = &mut self.outline.kind {
            *pattern = change(*pattern);
        }
    }

    /// Keeps only the oldest `count` of its P0 elements, and inverts the newest atom if `inverts`.
    #[inline(always)]
    pub(super) fn truncate(&mut self, count: u32, inverts: bool) {
        self.outline.weight = count;
        self.change_atoms(|pattern| pattern.start(count, inverts));
    }

    /// Splits off the oldest `count` of its P0 elements, leaving at least one.
    pub(super) fn split_off_oldest(&mut self, count: u32) -> Self {
        let mut oldest = *self;
        oldest.truncate(count, false);
        self.outline.weight -= count;
        self.change_atoms(|pattern| Pattern::of_part(pattern.atoms().split_at(count).1));
        oldest
    }
}
