//! The decoder's copy of a trace unit's return stack.

use std::borrow::BorrowMut;

use super::Pc;

/// The ring's size. The architectures allow a trace unit 15 entries. A deeper stack than the
/// hardware's is harmless: it has the same top whenever the trace relies on it.
const DEPTH: u64 = 32;

pub(super) type Ring = [Pc; DEPTH as usize];

/// A stack that forgets its oldest entry when full. With a borrowed ring, it fits in registers.
#[derive(Clone, Debug, Default)]
pub(super) struct ReturnStack<R = Ring> {
    ring: R,
    level: Level,
}

/// Two counts of entries that do not wrap with the ring. Those up to `floor` are forgotten.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Level {
    top: u64,
    floor: u64,
}

impl<R: BorrowMut<Ring>> ReturnStack<R> {
    /// The same stack, until [`Self::set_level`] takes back what it has become.
    #[inline(always)]
    pub fn lend(&mut self) -> ReturnStack<&mut Ring> {
        ReturnStack { ring: self.ring.borrow_mut(), level: self.level }
    }

    #[inline(always)]
    pub fn level(&self) -> Level {
        self.level
    }

    #[inline(always)]
    pub fn set_level(&mut self, level: Level) {
        self.level = level;
    }

    #[inline(always)]
    fn len(&self) -> u64 {
        (self.level.top - self.level.floor).min(DEPTH - 1)
    }

    #[inline(always)]
    pub fn push(&mut self, pc: Pc) {
        self.push_if(true, pc);
    }

    /// Has no branch: one place in the ring is always spare, and takes `pc` either way.
    #[inline(always)]
    pub fn push_if(&mut self, condition: bool, pc: Pc) {
        self.ring.borrow_mut()[(self.level.top % DEPTH) as usize] = pc;
        self.level.top += u64::from(condition);
    }

    /// The entry `depth` places below the top.
    #[inline(always)]
    pub fn peek(&self, depth: u64) -> Option<Pc> {
        let entry = || self.ring.borrow()[((self.level.top - 1 - depth) % DEPTH) as usize];
        (depth < self.len()).then(entry)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Pc> {
        let pc = self.peek(0)?;
        self.level = Level { top: self.level.top - 1, floor: self.level.top - self.len() };
        Some(pc)
    }

    /// Takes the target of the latest indirect branch. One with link has pushed since the
    /// trace unit compared, so its target lies one place down.
    pub fn pop_target(&mut self, linked: bool) -> Option<Pc> {
        let link = if linked { self.pop() } else { None };
        let target = self.pop();
        link.into_iter().for_each(|link| self.push(link));
        target
    }

    /// Replaces entries from the top down, until there is no replacement for one.
    #[inline]
    pub fn update_newest(&mut self, replacement: impl Fn(Pc) -> Option<Pc>) {
        for place in (self.level.top - self.len()..self.level.top).rev() {
            let entry = &mut self.ring.borrow_mut()[(place % DEPTH) as usize];
            let Some(new) = replacement(*entry) else { return };
            *entry = new;
        }
    }

    pub fn clear(&mut self) {
        self.level.floor = self.level.top;
    }
}

/// Only the entries count, wherever they lie in the ring.
impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        (0..DEPTH).all(|depth| self.peek(depth) == other.peek(depth))
    }
}

impl Eq for ReturnStack {}
