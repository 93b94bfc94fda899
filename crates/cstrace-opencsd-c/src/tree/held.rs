//! The elements that are decoded ahead while a client waits.
//!
//! perf says wait after every range, and then flushes for the next. So ranges have an array to
//! themselves, which is filled with no check and no call.

use std::collections::VecDeque;

use cstrace_opencsd::element::{Element, RangeFields};

/// How many elements are prepared, so that most flushes decode nothing.
const MOST_AHEAD: usize = 128;
/// That leaves room for the rest of any packet.
const ROOM: usize = 2 * MOST_AHEAD;

/// An element with its index and its cycle count.
pub type Other = (u32, Element, Option<u32>);

/// A queue of elements.
pub struct Held {
    /// Each with the offset of its packet.
    ranges: [(u32, RangeFields); ROOM],
    len: usize,
    taken: usize,
    /// Each with how many of `ranges` come before it.
    others: VecDeque<(usize, Other)>,
    /// That number for the first of `others`.
    other_at: usize,
}

impl Held {
    pub fn new() -> Self {
        let (ranges, others) = ([(0, RangeFields::NONE); ROOM], VecDeque::new());
        Self { ranges, len: 0, taken: 0, others, other_at: usize::MAX }
    }

    /// Whether another packet's ranges may be added.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.len + self.others.len() < MOST_AHEAD
    }

    /// Adds a range of a packet that began with [`Self::has_room`].
    #[inline(always)]
    pub fn push_range(&mut self, offset: u64, range: RangeFields) {
        debug_assert!(self.len < ROOM);
        self.ranges[self.len % ROOM] = (offset as u32, range);
        self.len += 1;
    }

    pub fn push(&mut self, other: Other) {
        self.other_at = self.other_at.min(self.len);
        self.others.push_back((self.len, other));
    }

    /// Takes the next if it is a range, with the low half of its offset.
    #[inline(always)]
    pub fn pop_range(&mut self) -> Option<&(u32, RangeFields)> {
        (self.taken < self.len && self.taken < self.other_at).then(|| {
            self.taken += 1;
            &self.ranges[(self.taken - 1) % ROOM]
        })
    }

    /// Takes the next, once [`Self::pop_range`] has declined it.
    pub fn pop_other(&mut self) -> Option<Other> {
        let (_, other) = self.others.pop_front()?;
        self.other_at = self.others.front().map_or(usize::MAX, |&(at, _)| at);
        Some(other)
    }

    pub fn clear(&mut self) {
        self.others.clear();
        (self.len, self.taken, self.other_at) = (0, 0, usize::MAX);
    }
}
