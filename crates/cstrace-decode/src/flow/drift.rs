//! The fast path through a gap: passes over atoms, and over addresses known to have no code.
//!
//! A recording often lacks its kernel or a library. Each address in there starts a gap.

use super::block::Block;
use super::cache::{Action, Graph};
use super::index::Finder;
use super::{Atoms, BlockCache, Flow, Follower, OpenGap, Pattern, Pc, Position};
use crate::{Memory, Sink};

/// A [`Flow`] off the ground. As a track does, it declines whatever it has no record of.
pub(crate) struct Drift<'a> {
    /// `None` after the atoms that an address led to.
    at: Option<Pc>,
    gap: OpenGap,
    graph: &'a Graph,
    index: Finder<'a>,
    has_opened_gap: bool,
}

impl Flow {
    /// Lets `run` advance this flow, if it is in a gap or its next atoms could start one. Returns
    /// whether it has come out of one, so that a track can go on.
    #[inline(always)]
    pub fn on_drift(
        &mut self,
        cache: &mut BlockCache<dyn Memory + '_>,
        run: impl FnOnce(&mut Drift<'_>),
    ) -> bool {
        let at = match self.position {
            _ if self.exception.is_some() => return false,
            Position::At(pc) => Some(pc),
            Position::Unknown if self.is_in_gap() => None,
            _ => return false,
        };
        let chart = self.context.and_then(|context| cache.directory.get(self.scope(&context).key));
        let index = chart.map_or(Finder::EMPTY, |chart| chart.index.finder());
        let mut drift =
            Drift { at, gap: self.gap, graph: &cache.graph, index, has_opened_gap: false };
        run(&mut drift);
        let Drift { at, gap, has_opened_gap, .. } = drift;
        if !has_opened_gap && !self.is_in_gap() {
            return false;
        }
        if has_opened_gap {
            self.lose_way();
        }
        (self.gap, self.position) = (gap, at.map_or(Position::Unknown, Position::At));
        cache.directory.expect_address();
        !self.is_in_gap()
    }
}

impl Drift<'_> {
    /// Lets `run` advance a copy, which the compiler can keep in registers.
    #[inline(always)]
    pub fn locally<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> R {
        let mut copy = Self { ..*self };
        let result = run(&mut copy);
        *self = copy;
        result
    }

    /// Takes `atoms`, unless there may be code for them. If there surely is, the gap ends.
    #[inline(always)]
    pub fn pass<S: Sink>(&mut self, atoms: Atoms, offset: u64, sink: &mut S) -> Result<(), Atoms> {
        let (Some(pc), Some((taken, _))) = (self.at, atoms.split_first()) else { return Ok(()) };
        let node = self.index.get(pc).ok_or(atoms)?;
        let block = self.graph.blocks.get(node.index()).unwrap_or(&Block::NONE);
        if !sink.trusts(block.image) {
            return Err(atoms);
        }
        let gap = block.absence();
        if gap.is_none() && self.graph.edge(node, taken).action == Action::AskWalker {
            return Err(atoms);
        }
        if let Some(end) = self.gap.end(offset) {
            sink.event(offset, end);
        }
        sink.event(offset, self.gap.begin(offset, gap.ok_or(atoms)?));
        (self.at, self.has_opened_gap) = (None, true);
        Ok(())
    }
}

impl Follower for Drift<'_> {
    #[inline(always)]
    fn try_follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        self.pass(pattern.atoms(), offset, sink)
    }

    /// In a gap, no address is held against the path.
    #[inline(always)]
    fn arrive<S: Sink>(&mut self, pc: Pc, _: &S) -> bool {
        self.at = if self.gap.is_open() { Some(pc) } else { self.at };
        self.gap.is_open()
    }
}
