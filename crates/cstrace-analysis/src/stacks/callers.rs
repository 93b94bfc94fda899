//! The return addresses of each thread, event by event, for the call chains of samples.

use std::sync::Arc;

use cstrace_capture::Capture;
use cstrace_decode::{Event, View};
use rustc_hash::FxHashMap;

use super::routines::Routines;
use super::stack::{Change, FURTHEST_UNWIND, Observer, Stack};
use super::tracker::Tracker;
use crate::ordered::Owner;
use crate::samples::Place;

/// Notes how many frames have stayed as they were.
#[derive(Default)]
struct Unchanged {
    depth: usize,
    frames: usize,
}

impl Observer for Unchanged {
    fn change(&mut self, change: Change) {
        match change {
            Change::Enter { .. } | Change::Reveal(_) => self.depth += 1,
            Change::Leave => self.depth -= 1,
            _ => {}
        }
        self.frames = self.frames.min(self.depth);
    }
}

struct Chain<'a> {
    stack: Stack<'a, Unchanged>,
    /// Each known return address, with the position of its frame.
    links: Vec<(usize, Place)>,
}

/// The call chains of all threads.
pub(crate) struct Chains<'a> {
    routines: Arc<Routines<'a>>,
    tracker: Tracker<'a>,
    chains: FxHashMap<Owner, Chain<'a>>,
}

impl<'a> Chains<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let routines = Arc::new(Routines::new(capture));
        Self { tracker: Tracker::new(routines.clone()), routines, chains: FxHashMap::default() }
    }

    pub fn of(&mut self, owner: Owner) -> Callers<'_, 'a> {
        let new = || Chain {
            stack: Stack::new(self.routines.clone(), Unchanged::default()),
            links: Vec::new(),
        };
        Callers { tracker: &mut self.tracker, chain: self.chains.entry(owner).or_insert_with(new) }
    }
}

/// The callers of the latest range of one thread.
pub(crate) struct Callers<'c, 'a> {
    tracker: &'c mut Tracker<'a>,
    chain: &'c mut Chain<'a>,
}

impl Callers<'_, '_> {
    /// Takes the thread's next event, whose code is in `view`.
    #[inline]
    pub fn take(&mut self, event: &Event, view: View) {
        self.tracker.event(event);
        if !self.tracker.reel.moves.is_empty() {
            self.follow(view);
        }
    }

    /// Must come before the events of another thread.
    pub fn pause(mut self, view: View) {
        self.tracker.flush();
        self.follow(view);
    }

    fn follow(&mut self, view: View) {
        let Chain { stack, links } = &mut *self.chain;
        stack.follow_all(&self.tracker.reel.moves);
        self.tracker.reel.clear();
        let unchanged = std::mem::replace(&mut stack.observer.frames, stack.observer.depth);
        while links.pop_if(|(frame, _)| *frame >= unchanged).is_some() {}
        links.extend(
            stack
                .return_addresses(unchanged)
                .map(|(frame, address)| (frame, Place { view, address })),
        );
    }

    pub fn depth(&self) -> usize {
        self.chain.links.len()
    }

    /// The depth once a return to `address` is made.
    pub fn depth_at(&self, address: u64) -> usize {
        let found =
            self.innermost_first().take(FURTHEST_UNWIND).position(|place| place.address == address);
        self.depth().saturating_sub(found.unwrap_or(0) + 1)
    }

    pub fn innermost_first(&self) -> impl Iterator<Item = Place> {
        self.chain.links.iter().rev().map(|&(_, place)| place)
    }
}
