//! The fast path through a gap: passes over atoms, and over addresses known to have no code.
//!
//! A recording often lacks its kernel or a library. Each address in there starts a gap.

use super::block::Block;
use super::cache::{Action, Graph};
use super::index::Finder;
use super::{Atoms, BlockCache, Flow, Follower, OpenGap, Pattern, Pc, Position};
use crate::{Event, Memory, Sink};

/// A [`Flow`] off the ground. As a track does, it declines whatever it has no record of.
pub(crate) struct Drift<'a, 'g> {
    /// `None` after the atoms that an address led to.
    at: Option<Pc>,
    /// The gap that the flow was in, while that lasts.
    first: &'a mut OpenGap,
    /// The offset and the block of the gap that it has begun itself, which take fewer registers.
    own: Option<(u64, &'g Block)>,
    graph: &'g Graph,
    index: Finder<'g>,
    has_opened_gap: bool,
}

impl Flow {
    /// Lets `run` advance this flow, if it is in a gap or its next atoms could start one. Returns
    /// whether it has come out of one, so that a track can go on.
    #[inline(always)]
    pub fn on_drift(
        &mut self,
        cache: &mut BlockCache<dyn Memory + '_>,
        run: impl FnOnce(&mut Drift<'_, '_>),
    ) -> bool {
        let at = match self.position {
            // Even in a gap, an atom ends the transfers of the instruction before.
            _ if self.exception.is_some() || self.rules.traces_data => return false,
            Position::At(pc) => Some(pc),
            Position::Unknown if self.is_in_gap() => None,
            _ => return false,
        };
        let chart = self.context.and_then(|context| cache.directory.get(self.scope(&context).key));
        let index = chart.map_or(Finder::EMPTY, |chart| chart.index.finder());
        let (was_in_gap, graph) = (self.is_in_gap(), &cache.graph);
        let mut drift =
            Drift { at, first: &mut self.gap, own: None, graph, index, has_opened_gap: false };
        run(&mut drift);
        let Drift { at, own, has_opened_gap, .. } = drift;
        if !has_opened_gap && !was_in_gap {
            return false;
        }
        if has_opened_gap {
            self.gap = own.map_or_else(OpenGap::default, open);
            self.lose_way();
        }
        self.position = at.map_or(Position::Unknown, Position::At);
        cache.directory.expect_address();
        !self.is_in_gap()
    }
}

impl<'g> Drift<'_, 'g> {
    /// Lets `run` advance a copy, which the compiler can keep in registers.
    #[inline(always)]
    pub fn locally<R>(&mut self, run: impl FnOnce(&mut Drift<'_, 'g>) -> R) -> R {
        let mut copy = Drift { first: &mut *self.first, ..*self };
        let result = run(&mut copy);
        (self.at, self.own, self.has_opened_gap) = (copy.at, copy.own, copy.has_opened_gap);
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
        if !block.is_absent() && self.graph.edge(node, taken).action == Action::AskWalker {
            return Err(atoms);
        }
        // The sink's code for its own gaps is compiled apart, as their cause is known.
        if let Some(end) = self.own.take().and_then(|own| open(own).end(offset)) {
            sink.event(offset, end);
        } else if let Some(end) = self.first.end(offset) {
            sink.event(offset, end);
        }
        if !block.is_absent() {
            return Err(atoms);
        }
        sink.event(offset, Event::Gap(block.absence()));
        (self.at, self.own, self.has_opened_gap) = (None, Some((offset, block)), true);
        Ok(())
    }
}

impl Follower for Drift<'_, '_> {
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
        let is_in_gap = self.own.is_some() || self.first.is_open();
        self.at = if is_in_gap { Some(pc) } else { self.at };
        is_in_gap
    }
}

#[inline(always)]
fn open((offset, block): (u64, &Block)) -> OpenGap {
    OpenGap(Some((offset, block.absence())))
}
