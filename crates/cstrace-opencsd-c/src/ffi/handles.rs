//! Handles name a slot and its occupant, so that a dead one can be told from a live one.
//!
//! perf says wait after every range, and so makes a call for each. Finding its tree therefore
//! takes no lock, and one atomic exchange.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::guard;
use crate::codes::{Result, Status};
use crate::lock;
use crate::memory::Code;
use crate::tree::Tree;

const SLOTS: usize = 1 << 16;

/// `dcd_tree_handle_t`: a serial number times [`SLOTS`], plus the slot.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handle(pub usize);

struct Slot {
    /// The handle of a tree that no call is using, or else zero.
    idle: AtomicUsize,
    /// Belongs to whoever took `idle`, or took the slot from the free list.
    tree: UnsafeCell<Option<Box<Tree>>>,
    /// The live handle, and what callbacks can reach while the tree is in use.
    code: Mutex<Option<(usize, Arc<Code>)>>,
    /// The tree was destroyed during a call, which must drop it.
    is_doomed: AtomicBool,
}

// SAFETY: one thread at a time owns `tree`, and a `Tree` can move between threads.
unsafe impl Sync for Slot where Tree: Send {}

/// It is never freed, so any handle can be checked. Its pages cost nothing until they are used.
static TABLE: [Slot; SLOTS] = [const {
    Slot {
        idle: AtomicUsize::new(0),
        tree: UnsafeCell::new(None),
        code: Mutex::new(None),
        is_doomed: AtomicBool::new(false),
    }
}; SLOTS];
static VACANCIES: Mutex<Vacancies> = Mutex::new(Vacancies { freed: Vec::new(), used: 0 });

struct Vacancies {
    /// The last handle of each slot that is empty again.
    freed: Vec<usize>,
    used: usize,
}

impl Handle {
    pub const INVALID: Self = Self(0);

    pub fn create(frame_flags: Option<u32>) -> Result<Self> {
        let code = Arc::<Code>::default();
        let tree = Box::new(Tree::new(frame_flags, code.clone())?);
        let mut vacancies = lock(&VACANCIES);
        let last = match vacancies.freed.pop() {
            Some(last) => last,
            None if vacancies.used == SLOTS => return Err(Status::FAIL),
            None => {
                vacancies.used += 1;
                vacancies.used - 1
            }
        };
        let number = last.checked_add(SLOTS).unwrap_or(SLOTS + last % SLOTS);
        let slot = &TABLE[number % SLOTS];
        // SAFETY: the slot was vacant, and is now ours alone.
        unsafe { *slot.tree.get() = Some(tree) };
        *lock(&slot.code) = Some((number, code));
        slot.is_doomed.store(false, Relaxed);
        slot.idle.store(number, Release);
        Ok(Self(number))
    }

    pub fn destroy(self) {
        if let Ok(slot) = self.slot()
            && lock(&slot.code).take_if(|(live, _)| *live == self.0).is_some()
        {
            slot.is_doomed.store(true, Relaxed);
            _ = self.with(|_| ());
        }
    }

    pub fn code(self) -> Result<Arc<Code>> {
        match &*lock(&self.slot()?.code) {
            Some((live, code)) if *live == self.0 => Ok(code.clone()),
            _ => Err(Status::BAD_HANDLE),
        }
    }

    /// Fails if the tree is dead or in another call. A panic leaves it in pieces, and so kills it.
    #[inline(always)]
    pub fn with<T>(self, body: impl FnOnce(&mut Tree) -> T) -> Result<T> {
        let slot = self.slot()?;
        slot.idle.compare_exchange(self.0, 0, Acquire, Relaxed).map_err(|_| Status::BAD_HANDLE)?;
        // SAFETY: we took `idle`, and give it back only after the last use of `tree`.
        let tree = unsafe { &mut *slot.tree.get() };
        let outcome = guard(None, || tree.as_deref_mut().map(body));
        if outcome.is_none() || slot.is_doomed.load(Relaxed) {
            self.vacate(slot, tree.take());
        } else {
            slot.idle.store(self.0, Release);
        }
        outcome.ok_or(Status::FAIL)
    }

    /// The whole of an exported function that works on the tree.
    pub fn status(self, body: impl FnOnce(&mut Tree) -> Result) -> Status {
        self.with(body).flatten().err().unwrap_or(Status::OK)
    }

    #[cold]
    fn vacate(self, slot: &Slot, tree: Option<Box<Tree>>) {
        guard((), || drop(tree));
        *lock(&slot.code) = None;
        lock(&VACANCIES).freed.push(self.0);
    }

    #[inline(always)]
    fn slot(self) -> Result<&'static Slot> {
        (self.0 >= SLOTS).then(|| &TABLE[self.0 % SLOTS]).ok_or(Status::BAD_HANDLE)
    }
}
