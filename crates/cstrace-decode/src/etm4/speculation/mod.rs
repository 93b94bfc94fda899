//! Holds elements until the trace commits or cancels them.

mod entry;
mod queue;
mod tail;

use crate::flow::{Element, Pattern};
use crate::{Atoms, Event, Transaction};
pub(super) use entry::{Content, Entry, Outline};
use queue::Queue;
pub(super) use tail::{Owners, Tail};

/// Real speculation depths are a few hundred at most, with few other elements between.
const MOST_PENDING: usize = 4096;

/// The trace resolves elements that it never gave.
pub(super) struct Overrun;

/// Whether `element` happened even if the execution around it did not.
fn is_fact(element: Option<Element>) -> bool {
    match element {
        Some(Element::Note(event)) => !matches!(event, Event::Transaction(_)),
        element => matches!(element, Some(Element::Sync)),
    }
}

/// Counts the P0 elements that are not settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Depth {
    /// The older ones, and then the others.
    committed: u64,
    uncommitted: u64,
    most: u64,
}

impl Depth {
    /// Going past the greatest depth commits the oldest elements.
    #[inline(always)]
    fn add(&mut self, count: u32) {
        let all = self.uncommitted + u64::from(count);
        self.uncommitted = all.min(self.most);
        self.committed += all - self.uncommitted;
    }

    /// Commits the oldest `count` P0 elements.
    #[inline(always)]
    pub fn commit(&mut self, count: u32) -> Result<(), Overrun> {
        self.uncommitted = self.uncommitted.checked_sub(count.into()).ok_or(Overrun)?;
        self.committed += u64::from(count);
        Ok(())
    }
}

/// The elements between the parser and the walker, oldest first.
///
/// A commit is only counted. [`Self::settle`] later finds the entries that it reached, so most
/// packets cost no search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Speculation {
    queue: Queue,
    /// How many entries at the front are known to be certain.
    settled: usize,
    pub depth: Depth,
    report_with_p0: bool,
}

impl Speculation {
    pub fn new(max_depth: u32, report_with_p0: bool) -> Self {
        let depth = Depth { committed: 0, uncommitted: 0, most: max_depth.into() };
        Self { queue: Queue::default(), settled: 0, depth, report_with_p0 }
    }

    /// Whether a new P0 element would go straight through.
    #[inline]
    pub fn is_transparent(&self) -> bool {
        self.depth.most == 0 && self.queue.is_empty()
    }

    pub fn is_speculating(&self) -> bool {
        self.depth.uncommitted != 0
    }

    /// Whether a Trace Info that counts `depth` uncommitted elements agrees with what is held.
    pub fn has_depth(&self, depth: u32) -> bool {
        self.depth.uncommitted == self.depth.most.min(depth.into())
    }

    /// Whether too many entries are uncertain.
    #[inline]
    pub fn is_overfull(&mut self) -> bool {
        !self.can_add(0)
    }

    #[inline]
    fn can_add(&mut self, entries: usize) -> bool {
        self.unsettled() + entries <= MOST_PENDING || {
            self.settle();
            self.unsettled() + entries <= MOST_PENDING
        }
    }

    #[inline]
    fn unsettled(&self) -> usize {
        self.queue.len() - self.settled
    }

    /// The entries that [`Self::settle`] found certain, and the elements that they can refer to.
    #[inline(always)]
    pub fn settled(&mut self) -> (&mut [Entry], &[Option<Element>]) {
        let (entries, others) = self.queue.parts();
        (&mut entries[..self.settled], others)
    }

    /// Whether those start with atoms, and are enough to be worth a fast path.
    #[inline(always)]
    pub fn has_settled_atoms(&self) -> bool {
        self.settled > 1 && matches!(self.queue[0].content(), Content::Atoms(_))
    }

    /// Drops the oldest `count` of those.
    #[inline(always)]
    pub fn pop(&mut self, count: usize) {
        self.settled -= count;
        self.queue.take(count);
    }

    /// Adds `element`, which counts as `weight` P0 elements.
    #[inline(always)]
    pub fn push(&mut self, offset: u64, element: Option<Element>, weight: u32) {
        let content = self.queue.content(element);
        self.queue.push(Entry::new(offset, content, weight));
        self.depth.add(weight);
    }

    #[inline(always)]
    pub fn push_atoms(&mut self, offset: u64, mut atoms: Atoms) {
        while !atoms.is_empty() {
            let pattern;
            (pattern, atoms) = Pattern::split_off(atoms);
            let weight = pattern.atoms().len();
            self.queue.push(Entry::new(offset, Content::Atoms(pattern), weight));
            self.depth.add(weight);
        }
    }

    /// Adds an element that is certain, ahead of any that are not.
    pub fn push_ready(&mut self, offset: u64, element: Element) {
        self.settle();
        self.insert_element(offset, element);
    }

    /// Adds an element right after the latest committed P0 element.
    pub fn push_committed(&mut self, offset: u64, element: Element) {
        self.settle_committed();
        self.insert_element(offset, element);
    }

    /// Drops the newest `count` P0 elements, and what depends on them.
    pub fn cancel(&mut self, mut count: u32) -> Result<(), Overrun> {
        self.depth.uncommitted = self.depth.uncommitted.checked_sub(count.into()).ok_or(Overrun)?;
        let mut at = self.queue.len();
        while count > 0 {
            at -= 1;
            let (content, weight) = (self.queue[at].content(), self.queue[at].weight());
            if weight > count {
                self.queue[at].truncate(weight - count, false);
                break;
            }
            count -= weight;
            if !is_fact(self.queue.element(content)) {
                self.queue.remove(at);
            }
        }
        Ok(())
    }

    /// Inverts the newest atom, and drops the addresses that followed from it.
    pub fn mispredict(&mut self) -> Result<(), Overrun> {
        let (mut at, mut uncommitted) = (self.queue.len(), self.depth.uncommitted);
        while uncommitted > 0 {
            at -= 1;
            let (content, weight) = (self.queue[at].content(), self.queue[at].weight());
            uncommitted = uncommitted.saturating_sub(weight.into());
            match content {
                Content::Atoms(_) => {
                    self.queue[at].truncate(weight, true);
                    return Ok(());
                }
                Content::Address(_) => self.queue.remove(at),
                Content::Other(_) if self.queue.element(content).is_none() => return Ok(()),
                Content::Other(_) => {}
            }
        }
        Err(Overrun)
    }

    /// Gives up on all that is pending, and keeps what happened regardless.
    pub fn abandon(&mut self) {
        self.settle();
        let (mut kept, mut is_settled) = (self.settled, true);
        for at in self.settled..self.queue.len() {
            let entry = self.queue[at];
            let element = self.queue.element(entry.content());
            is_settled &= entry.weight() == 0;
            let ends_transaction = matches!(
                element,
                Some(Element::Note(Event::Transaction(Transaction::Commit)) | Element::Abort(_))
            );
            if is_fact(element) || is_settled && ends_transaction {
                self.queue[kept] = entry;
                kept += 1;
            }
        }
        self.queue.set_len(kept);
        (self.settled, self.depth.uncommitted) = (kept, 0);
    }

    /// Forgets every element.
    pub fn clear(&mut self) {
        self.queue.take(self.queue.len());
        (self.settled, self.depth.committed, self.depth.uncommitted) = (0, 0, 0);
    }

    /// Finds all the entries that are certain.
    #[inline]
    pub fn settle(&mut self) {
        self.queue.tidy();
        if self.depth.uncommitted == 0 && !self.report_with_p0 {
            (self.settled, self.depth.committed) = (self.queue.len(), 0);
        } else {
            self.settle_by_search();
        }
    }

    fn settle_by_search(&mut self) {
        self.settle_committed();
        // Nothing can cancel the elements before the oldest uncommitted one.
        while (!self.report_with_p0 || self.unsettled() > MOST_PENDING)
            && self.queue.get(self.settled).is_some_and(|entry| entry.weight() == 0)
        {
            self.settled += 1;
        }
    }

    fn settle_committed(&mut self) {
        let (mut committed, mut settled) =
            (std::mem::take(&mut self.depth.committed), self.settled);
        // After a batch, the last committed element is much nearer to the newest end.
        if committed > self.depth.uncommitted {
            let mut newest = 0;
            settled = self.queue.len();
            while newest <= self.depth.uncommitted {
                settled -= 1;
                newest += u64::from(self.queue[settled].weight());
            }
            committed = newest - self.depth.uncommitted;
        }
        let mut part = None;
        for entry in &mut self.queue[settled..] {
            if committed <= entry.weight().saturating_sub(1).into() {
                part = (committed != 0).then(|| entry.split_off_oldest(committed as u32));
                break;
            }
            (committed, settled) = (committed - u64::from(entry.weight()), settled + 1);
        }
        self.settled = settled;
        part.into_iter().for_each(|part| self.insert_settled(part));
    }

    fn insert_element(&mut self, offset: u64, element: Element) {
        let content = self.queue.content(Some(element));
        self.insert_settled(Entry::new(offset, content, 0));
    }

    fn insert_settled(&mut self, entry: Entry) {
        self.queue.insert(self.settled, entry);
        self.settled += 1;
    }
}
