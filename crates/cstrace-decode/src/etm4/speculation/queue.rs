//! Keeps elements in order.

use std::ops::{Deref, DerefMut};

use super::{Content, Entry};
use crate::flow::Element;

/// Entries that were taken are cleared away once there are this many.
const MOST_TAKEN: usize = 256;

/// A slice of entries, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    /// Those before `first` were taken, and those from `end` on are only room.
    entries: Vec<Entry>,
    first: usize,
    end: usize,
    /// `None` is for P0 elements that tell nothing, such as those before the first sync point.
    others: Vec<Option<Element>>,
}

impl Deref for Queue {
    type Target = [Entry];

    #[inline(always)]
    fn deref(&self) -> &[Entry] {
        &self.entries[self.first..self.end]
    }
}

impl DerefMut for Queue {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Entry] {
        &mut self.entries[self.first..self.end]
    }
}

/// Only the elements count, wherever they lie.
impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        let whole =
            |queue: &Self, it: &Entry| (it.offset, it.weight(), queue.element(it.content()));
        self.iter().map(|it| whole(self, it)).eq(other.iter().map(|it| whole(other, it)))
    }
}

impl Eq for Queue {}

impl Queue {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.end - self.first
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first == self.end
    }

    #[inline(always)]
    pub fn element(&self, content: Content) -> Option<Element> {
        match content {
            Content::Atoms(pattern) => Some(Element::Atoms(pattern.atoms())),
            Content::Address(pc) => Some(Element::Address(pc)),
            Content::Other(at) => self.others[at],
        }
    }

    /// The entries, and the elements that they can refer to.
    #[inline(always)]
    pub fn parts(&mut self) -> (&mut [Entry], &[Option<Element>]) {
        (&mut self.entries[self.first..self.end], &self.others)
    }

    /// What stands for `element` in an entry. Atoms have their own way in.
    #[inline(always)]
    pub fn content(&mut self, element: Option<Element>) -> Content {
        match element {
            Some(Element::Address(pc)) => Content::Address(pc),
            other => {
                self.others.push(other);
                Content::Other(self.others.len() - 1)
            }
        }
    }

    /// Room for the next `N` entries, which [`Self::set_len`] can then add.
    #[inline(always)]
    pub fn room<const N: usize>(&mut self) -> &mut [Entry; N] {
        if self.entries.len() < self.end + N {
            self.grow(N);
        }
        self.entries[self.end..].first_chunk_mut().expect("it has grown")
    }

    #[cold]
    fn grow(&mut self, room: usize) {
        self.entries.resize(self.end + room.max(16), Entry::BLANK);
    }

    #[inline(always)]
    pub fn set_len(&mut self, len: usize) {
        self.end = self.first + len;
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        *self.room() = [entry];
        self.end += 1;
    }

    pub fn insert(&mut self, at: usize, entry: Entry) {
        self.push(entry);
        self[at..].rotate_right(1);
    }

    #[inline(always)]
    pub fn remove(&mut self, at: usize) {
        let at = self.first + at;
        self.end -= 1;
        if at != self.end {
            self.entries.copy_within(at + 1..=self.end, at);
        } else if matches!(self.entries[at].content(), Content::Other(it) if it + 1 == self.others.len())
        {
            self.others.pop();
        }
    }

    /// Drops the oldest `count`.
    #[inline(always)]
    pub fn take(&mut self, count: usize) {
        self.first += count;
        if self.is_empty() {
            (self.first, self.end) = (0, 0);
            self.others.clear();
        }
    }

    /// Lets go of what is no longer needed, if that is most of it.
    #[inline(always)]
    pub fn tidy(&mut self) {
        if self.first.max(self.others.len() / 2) > MOST_TAKEN.max(self.len()) {
            self.compact();
        }
    }

    fn compact(&mut self) {
        self.entries.copy_within(self.first..self.end, 0);
        (self.first, self.end) = (0, self.len());
        let stale = self.others.len();
        for entry in &mut self.entries[..self.end] {
            if let Content::Other(at) = entry.content() {
                entry.value = (self.others.len() - stale) as u64;
                self.others.push(self.others[at]);
            }
        }
        self.others.drain(..stale);
    }
}
