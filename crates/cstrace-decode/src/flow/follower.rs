//! What the fast loops of the protocols drive.

use super::{Atoms, Pattern, Pc};
use crate::Sink;

/// A [`Track`](super::Track) or a [`Drift`](super::Drift). What it declines is for the walker.
pub(crate) trait Follower {
    /// Follows the atoms of the packet at `offset`. Gives back those that it could not.
    #[inline(always)]
    fn follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        self.try_follow(pattern, offset, sink)
    }

    /// [`Self::follow`] with no call in it, which can give back more.
    fn try_follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms>;

    /// Takes an address element, if it can.
    fn arrive<S: Sink>(&mut self, pc: Pc, sink: &S) -> bool;
}
