//! Holds elements until the trace commits or cancels them.

use std::collections::VecDeque;

use crate::flow::Element;
use crate::{Event, Transaction};

/// Real speculation depths are a few hundred at most, with few other elements between.
const MOST_PENDING: usize = 4096;

/// The trace resolves elements that it never gave.
pub(super) struct Overrun;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub offset: u64,
    /// `None` for P0 elements that tell nothing, such as those before the first sync point.
    pub element: Option<Element>,
    /// How many P0 elements it stands for.
    weight: u32,
}

impl Entry {
    /// Whether it happened even if the execution around it did not.
    #[inline]
    fn is_fact(&self) -> bool {
        match &self.element {
            Some(Element::Note(event)) => !matches!(event, Event::Transaction(_)),
            element => matches!(element, Some(Element::Sync)),
        }
    }

    /// Keeps only the oldest `count` of its P0 elements.
    #[inline]
    fn truncate(&mut self, count: u32) {
        self.weight = count;
        if let Some(Element::Atoms(atoms)) = &mut self.element {
            *atoms = atoms.split_at(count).0;
        }
    }

    /// Splits off the oldest `count` of its P0 elements, leaving at least one.
    fn split_off_oldest(&mut self, count: u32) -> Self {
        let mut oldest = *self;
        oldest.truncate(count);
        self.weight -= count;
        if let Some(Element::Atoms(atoms)) = &mut self.element {
            *atoms = atoms.split_at(count).1;
        }
        oldest
    }
}

/// The elements between the parser and the walker, oldest first.
///
/// A commit is only counted. [`Self::settle`] later finds the entries that it reached, so most
/// packets cost no search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Speculation {
    queue: VecDeque<Entry>,
    /// How many entries at the front are known to be certain.
    settled: usize,
    /// How many P0 elements after those are committed, and how many after them are not.
    committed: u64,
    depth: u64,
    max_depth: u32,
    report_with_p0: bool,
}

impl Speculation {
    pub fn new(max_depth: u32, report_with_p0: bool) -> Self {
        let queue = VecDeque::new();
        Self { queue, settled: 0, committed: 0, depth: 0, max_depth, report_with_p0 }
    }

    /// Whether a new P0 element would go straight through.
    #[inline]
    pub fn is_transparent(&self) -> bool {
        self.max_depth == 0 && self.queue.is_empty()
    }

    pub fn is_speculating(&self) -> bool {
        self.depth != 0
    }

    /// Whether a Trace Info that counts `depth` uncommitted elements agrees with what is held.
    pub fn has_depth(&self, depth: u32) -> bool {
        self.depth == depth.min(self.max_depth).into()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Whether too many entries are uncertain.
    #[inline]
    pub fn is_overfull(&mut self) -> bool {
        self.has_too_many_unsettled() && {
            self.settle();
            self.has_too_many_unsettled()
        }
    }

    #[inline]
    fn has_too_many_unsettled(&self) -> bool {
        self.queue.len() - self.settled > MOST_PENDING
    }

    /// The oldest entry, if [`Self::settle`] found it certain.
    #[inline]
    pub fn oldest(&mut self) -> Option<&mut Entry> {
        self.queue.front_mut().filter(|_| self.settled != 0)
    }

    /// Drops what [`Self::oldest`] gave.
    #[inline]
    pub fn pop(&mut self) {
        self.settled -= 1;
        self.queue.pop_front();
    }

    /// Offers `take` each settled entry, and drops those before the first that it declines.
    #[inline(always)]
    pub fn pop_while(&mut self, mut take: impl FnMut(&mut Entry) -> bool) {
        let mut taken = 0;
        for entry in self.queue.range_mut(..self.settled) {
            if !take(entry) {
                break;
            }
            taken += 1;
        }
        self.settled -= taken;
        self.queue.drain(..taken);
    }

    /// Adds `element`, which counts as `weight` P0 elements.
    #[inline(always)]
    pub fn push(&mut self, offset: u64, element: Option<Element>, weight: u32) {
        self.queue.push_back(Entry { offset, element, weight });
        // Going past the greatest depth commits the oldest elements.
        let depth = self.depth + u64::from(weight);
        self.depth = depth.min(self.max_depth.into());
        self.committed += depth - self.depth;
    }

    /// Adds an element that is certain, ahead of any that are not.
    pub fn push_ready(&mut self, offset: u64, element: Element) {
        self.settle();
        self.insert_settled(Entry { offset, element: Some(element), weight: 0 });
    }

    /// Commits the oldest `count` P0 elements.
    #[inline]
    pub fn commit(&mut self, count: u32) -> Result<(), Overrun> {
        self.depth = self.depth.checked_sub(count.into()).ok_or(Overrun)?;
        self.committed += u64::from(count);
        Ok(())
    }

    /// Adds an element right after the latest committed P0 element.
    pub fn push_committed(&mut self, offset: u64, element: Element) {
        self.settle_committed();
        self.insert_settled(Entry { offset, element: Some(element), weight: 0 });
    }

    /// Drops the newest `count` P0 elements, and what depends on them.
    #[inline(always)]
    pub fn cancel(&mut self, mut count: u32) -> Result<(), Overrun> {
        self.depth = self.depth.checked_sub(count.into()).ok_or(Overrun)?;
        let mut at = self.queue.len();
        while count > 0 {
            at -= 1;
            let entry = &mut self.queue[at];
            if entry.weight > count {
                entry.truncate(entry.weight - count);
                break;
            }
            count -= entry.weight;
            if !entry.is_fact() {
                self.remove(at);
            }
        }
        Ok(())
    }

    /// Inverts the newest atom, and drops the addresses that followed from it.
    #[inline(always)]
    pub fn mispredict(&mut self) -> Result<(), Overrun> {
        let (mut at, mut uncommitted) = (self.queue.len(), self.depth);
        while uncommitted > 0 {
            at -= 1;
            let entry = &mut self.queue[at];
            uncommitted = uncommitted.saturating_sub(entry.weight.into());
            match &mut entry.element {
                Some(Element::Atoms(atoms)) => {
                    *atoms = atoms.with_newest_inverted();
                    return Ok(());
                }
                Some(Element::Address(_)) => self.remove(at),
                Some(_) => {}
                None => return Ok(()),
            }
        }
        Err(Overrun)
    }

    #[inline(always)]
    fn remove(&mut self, at: usize) {
        if at + 1 == self.queue.len() {
            self.queue.pop_back();
        } else {
            self.queue.remove(at);
        }
    }

    /// Gives up on all that is pending, and keeps what happened regardless.
    pub fn abandon(&mut self) {
        self.settle();
        let (mut kept, mut is_settled) = (self.settled, true);
        for at in self.settled..self.queue.len() {
            let entry = self.queue[at];
            is_settled &= entry.weight == 0;
            let ends_transaction = matches!(
                entry.element,
                Some(Element::Note(Event::Transaction(Transaction::Commit)) | Element::Abort(_))
            );
            if entry.is_fact() || is_settled && ends_transaction {
                self.queue[kept] = entry;
                kept += 1;
            }
        }
        self.queue.truncate(kept);
        (self.settled, self.depth) = (kept, 0);
    }

    /// Forgets every element.
    pub fn clear(&mut self) {
        self.queue.clear();
        (self.settled, self.committed, self.depth) = (0, 0, 0);
    }

    /// Finds all the entries that are certain.
    #[inline]
    pub fn settle(&mut self) {
        if self.depth == 0 && !self.report_with_p0 {
            (self.settled, self.committed) = (self.queue.len(), 0);
        } else {
            self.settle_by_search();
        }
    }

    fn settle_by_search(&mut self) {
        self.settle_committed();
        // Nothing can cancel the elements before the oldest uncommitted one.
        while (!self.report_with_p0 || self.has_too_many_unsettled())
            && self.queue.get(self.settled).is_some_and(|entry| entry.weight == 0)
        {
            self.settled += 1;
        }
    }

    fn settle_committed(&mut self) {
        let mut committed = std::mem::take(&mut self.committed);
        for entry in self.queue.range_mut(self.settled..) {
            if committed == 0 {
                return;
            }
            if u64::from(entry.weight) > committed {
                let oldest = entry.split_off_oldest(committed as u32);
                return self.insert_settled(oldest);
            }
            committed -= u64::from(entry.weight);
            self.settled += 1;
        }
    }

    fn insert_settled(&mut self, entry: Entry) {
        self.queue.insert(self.settled, entry);
        self.settled += 1;
    }
}
