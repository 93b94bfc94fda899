//! Trace IDs, and sets of them.

pub(super) const NULL_ID: u8 = 0x00;
pub(super) const FLUSH_ID: u8 = 0x7b;
pub(super) const TRIGGER_ID: u8 = 0x7d;
/// Never a source, so that FSYNC and HSYNC cannot be mistaken for data.
pub(super) const INVALID_ID: u8 = 0x7f;

/// The ID that `byte` states, if it is an even byte of a frame.
pub(super) fn id_in(byte: u8) -> Option<u8> {
    (byte & 1 != 0).then_some(byte >> 1)
}

/// The IDs in `bytes`, which start at an even byte of a frame.
pub(super) fn stated(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u8> {
    bytes.iter().step_by(2).filter_map(|&byte| id_in(byte))
}

/// Whether `frame` is free of the invalid ID.
pub(super) fn is_valid(frame: &[u8]) -> bool {
    stated(frame).all(|id| id != INVALID_ID)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ids(u128);

impl Ids {
    pub const NONE: Self = Self(0);
    pub const VALID: Self = Self(!(1 << INVALID_ID));
    /// Those that the formatter uses itself.
    pub const RESERVED: Self = Self(1 << NULL_ID | 1 << FLUSH_ID | 1 << TRIGGER_ID);

    #[inline(always)]
    pub fn has(self, id: u8) -> bool {
        self.0 >> (id & 0x7f) & 1 != 0
    }

    /// Adds `id` if it is valid. Returns whether it was lacking.
    #[inline(always)]
    pub fn insert(&mut self, id: u8) -> bool {
        let is_new = !self.has(id);
        self.0 |= 1 << (id & 0x7f) & Self::VALID.0;
        is_new
    }

    pub fn with(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    /// The last of them that `frames` state.
    pub fn last_in(self, frames: &[u8]) -> Option<u8> {
        stated(frames).rfind(|&id| self.has(id))
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }
}

impl FromIterator<u8> for Ids {
    fn from_iter<I: IntoIterator<Item = u8>>(ids: I) -> Self {
        let mut all = Self::NONE;
        ids.into_iter().for_each(|id| _ = all.insert(id));
        all
    }
}
