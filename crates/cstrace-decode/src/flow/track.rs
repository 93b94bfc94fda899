//! The fast path: replays edges that the walker has recorded.

use super::block::Block;
use super::cache::{Action, Graph, Node};
use super::index::Finder;
use super::leap::Adder;
use super::return_stack::{ReturnStack, Ring};
use super::step::Step;
use super::stride::Payload;
use super::tally::Counters;
use super::{Atoms, BlockCache, Flow, Follower, Pattern, Pc, Position, Stretch};
use crate::{Context, Event, Memory, Range, Sink, Summary};

/// A [`Flow`] on known ground. It declines whatever it has no record of.
pub(crate) struct Track<'a> {
    node: Node,
    graph: &'a mut Graph,
    index: Finder<'a>,
    counters: &'a mut Counters,
    returns: ReturnStack<&'a mut Ring>,
    has_return_stack: bool,
    context: &'a Context,
    /// The latest step that it tallied.
    last: Step,
}

impl Flow {
    /// Lets `run` advance this flow, unless it is in a state that needs the walker.
    #[inline(always)]
    pub fn on_track<S: Sink + ?Sized>(
        &mut self,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
        run: impl FnOnce(&mut Track<'_>, &mut S),
    ) {
        let (Some(context), false, None) = (&self.context, self.is_in_gap(), &self.exception)
        else {
            return;
        };
        let BlockCache { graph, directory, counters, notes, .. } = cache;
        let Some(chart) = directory.get(self.scope(context).key) else { return };
        let node = match self.position {
            Position::At(pc) => graph.start(chart, pc),
            Position::Indirect { linked: false } => Some(Node::INDIRECT),
            Position::Indirect { linked: true } => Some(Node::INDIRECT_LINKED),
            _ => None,
        };
        let Some(node) = node else { return };
        let takes_stretches = sink.takes_stretches();
        if takes_stretches {
            sink.swap_notes(notes);
        }
        let mut track = Track {
            node,
            graph,
            index: chart.index.finder(),
            counters,
            returns: self.returns.lend(),
            has_return_stack: self.rules.return_stack,
            context,
            last: Step::NONE,
        };
        run(&mut track, sink);
        let (node, last, level) = (track.node, track.last, track.returns.level());
        if takes_stretches {
            sink.swap_notes(notes);
        }
        if last != Step::NONE
            && let Some(last) = counters.end_passage(graph, last, node, *context)
        {
            let first = &graph.blocks[graph.steps.start(counters.first).node.index()];
            sink.passage(first.start, first.image, last);
        }
        let pc = |node: Node| graph.blocks[node.index()].pc();
        self.position = match node {
            node if node.is_indirect() => {
                Position::Indirect { linked: node == Node::INDIRECT_LINKED }
            }
            node => Position::At(chart.bookmark.insert((pc(node), node)).0),
        };
        self.returns.set_level(level);
        // A link with no strides has no disguise, and so can lie above those that have.
        let is_mixed = !Node(graph.blocks.len() as u32).can_have_strides();
        self.returns
            .update_newest(|entry| Node::behind(entry).map(pc).or(is_mixed.then_some(entry)));
    }
}

impl Track<'_> {
    pub fn has_return_stack(&self) -> bool {
        self.has_return_stack
    }

    /// Learns that it went `bytes` by strides, and whether it then lacked one. Returns whether the
    /// code is [scattered](BlockCache::is_scattered).
    #[inline(always)]
    pub fn note_run(&mut self, bytes: u64, is_stuck: bool) -> bool {
        self.graph.scatter.note(bytes, is_stuck && !self.node.can_have_strides())
    }

    /// Lets `run` advance a copy, which the compiler can keep in registers. A loop runs faster
    /// still if `has_return_stack` is a constant.
    #[inline(always)]
    pub fn locally<R>(
        &mut self,
        has_return_stack: bool,
        run: impl FnOnce(&mut Track<'_>) -> R,
    ) -> R {
        debug_assert_eq!(has_return_stack, self.has_return_stack);
        let mut copy = Track {
            graph: &mut *self.graph,
            counters: &mut *self.counters,
            returns: self.returns.lend(),
            has_return_stack,
            ..*self
        };
        let result = run(&mut copy);
        let level = copy.returns.level();
        (self.node, self.last) = (copy.node, copy.last);
        self.returns.set_level(level);
        result
    }

    /// Follows atoms that have no stride, or one that is new to the sink or the tally. Records a
    /// stride if that is worth it.
    #[cold]
    #[inline(never)]
    pub fn follow_anew<S: Sink>(
        &mut self,
        mut atoms: Atoms,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        let (payload, returns) = (Payload::wanted_by(sink), self.has_return_stack);
        while sink.takes_summaries()
            && let Some(pattern) = Pattern::of(atoms)
            && (self.graph.stride(payload, self.node, pattern).is_some()
                || self.graph.record_stride(payload, self.node, pattern, returns).is_some())
        {
            let Err(rest) = self.follow_strides::<S, true>(pattern, sink) else { return Ok(()) };
            atoms = rest.atoms();
        }
        self.follow_edges(atoms, offset, sink)
    }

    /// Follows the atoms that `key` stands for, if they have been followed from here before.
    /// This is for sinks that take totals, where there is no return stack.
    #[inline(always)]
    pub fn leap<S: Sink>(&mut self, key: u64, sink: &mut S) -> bool {
        let Some((next, summary)) = self.graph.leaps.get(self.node, key) else { return false };
        sink.summary(summary);
        self.node = next;
        true
    }

    /// Follows the `atoms` that `key` stands for, and records their leap. Zero stands for none.
    /// If it cannot, it returns how many it followed.
    pub fn leap_anew<S: Sink>(
        &mut self,
        key: u64,
        mut atoms: impl Iterator<Item = Atoms>,
        sink: &mut S,
    ) -> Result<(), u32> {
        let (start, mut sums) = (self.node, Adder(Summary { instructions: 0, taken_branches: 0 }));
        let followed = atoms.try_fold(0, |done, atoms| {
            let (followed, end) = (self.follow_edges(atoms, 0, &mut sums), done + atoms.len());
            followed.map(|()| end).map_err(|left| end - left.len())
        });
        sink.summary(sums.0);
        followed.map(|_| self.graph.leaps.record(start, key, self.node, sums.0))
    }

    #[inline(always)]
    pub fn follow_edges<S: Sink + ?Sized>(
        &mut self,
        mut atoms: Atoms,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        let takes_steps = sink.takes_tallies() || sink.takes_stretches() && sink.takes_summaries();
        while let Some((taken, rest)) = atoms.split_first() {
            self.take_return(sink).ok_or(atoms)?;
            let edges = self.graph.edges.as_flattened();
            let edge = *edges.get(2 * self.node.index() + usize::from(taken)).ok_or(atoms)?;
            // No bounds check that could panic, so a sink that ignores the block never loads it.
            let block = self.graph.blocks.get(self.node.index()).unwrap_or(&Block::NONE);
            if !sink.trusts(block.image) {
                return Err(atoms);
            }
            match edge.action {
                Action::Follow => {}
                Action::Push if self.has_return_stack => {
                    self.returns.push(block.link.disguised().unwrap_or(block.next()));
                }
                _ => return Err(atoms),
            }
            if takes_steps {
                let step = self.graph.steps.of_edge(self.node, taken);
                self.report(step, sink);
            } else {
                let range = block.range(edge.outcome, *self.context);
                let instructions = edge.instructions.into();
                sink.event(offset, Event::Range(Range { instructions, ..range }));
            }
            (self.node, atoms) = (edge.next, rest);
        }
        Ok(())
    }

    #[inline(always)]
    fn follow_strides<S: Sink, const CAN_CALL: bool>(
        &mut self,
        mut pattern: Pattern,
        sink: &mut S,
    ) -> Result<(), Pattern> {
        loop {
            self.take_return(sink).ok_or(pattern)?;
            let payload = Payload::wanted_by(sink);
            let stride = self.graph.stride(payload, self.node, pattern).ok_or(pattern)?;
            if payload == Payload::Summary {
                sink.summary(stride.summary());
            } else if CAN_CALL {
                self.report(stride.step(), sink);
            } else {
                self.try_report(stride.step(), sink).ok_or(pattern)?;
            }
            if !self.has_return_stack {
                self.node = stride.next_without_link();
                return Ok(());
            }
            self.node = stride.next();
            self.returns.push_if(stride.has_link(), stride.link());
            pattern = stride.rest();
            if pattern == Pattern::EMPTY {
                return Ok(());
            }
        }
    }

    /// Gives `sink` a step, in the forms that it takes.
    #[inline(always)]
    fn report<S: Sink + ?Sized>(&mut self, step: Step, sink: &mut S) {
        if sink.takes_tallies() {
            self.counters.count(step);
            self.extend_passage(step, sink);
        }
        if sink.takes_stretches() {
            sink.stretch(Stretch { graph: self.graph, step });
        }
    }

    /// [`Self::report`] with no call in it. It does nothing if it would need one.
    #[inline(always)]
    fn try_report<S: Sink>(&mut self, step: Step, sink: &mut S) -> Option<()> {
        let count = match sink.takes_tallies() {
            true => Some(self.counters.get(step)?),
            false => None,
        };
        if sink.takes_stretches() && !sink.try_stretch(Stretch { graph: self.graph, step }) {
            return None;
        }
        if let Some(count) = count {
            *count += 1;
            self.extend_passage(step, sink);
        }
        Some(())
    }

    /// Notes that `step` was counted.
    #[inline(always)]
    fn extend_passage<S: Sink + ?Sized>(&mut self, step: Step, sink: &S) {
        if !sink.tallies_indirect_branches() {
            return;
        }
        if self.last == Step::NONE {
            self.counters.first = step;
        }
        self.last = step;
    }

    /// Goes to `target`, from an indirect branch or from `target` itself.
    #[inline(always)]
    fn land<S: Sink + ?Sized>(&mut self, target: Node, sink: &S) {
        if sink.tallies_indirect_branches() && self.node.is_indirect() && self.last != Step::NONE {
            self.counters.arrivals.count(self.last, target);
        }
        self.node = target;
    }

    /// An atom right after an indirect branch means that the return stack has its target.
    #[inline(always)]
    fn take_return<S: Sink + ?Sized>(&mut self, sink: &S) -> Option<()> {
        if self.has_return_stack && self.node == Node::INDIRECT {
            let entry = self.returns.peek(0)?;
            let target = Node::behind(entry).or_else(|| self.index.get(entry))?;
            self.land(target, sink);
            self.returns.pop();
        }
        Some(())
    }
}

impl Follower for Track<'_> {
    #[inline(always)]
    fn follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        self.try_follow(pattern, offset, sink).or_else(|atoms| {
            if !sink.takes_summaries() {
                return Err(atoms);
            }
            self.locally(self.has_return_stack, |track| track.follow_anew(atoms, offset, sink))
        })
    }

    /// What it gives back is for [`Self::follow_anew`].
    #[inline(always)]
    fn try_follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        if sink.takes_summaries() {
            self.follow_strides::<S, false>(pattern, sink).map_err(Pattern::atoms)
        } else {
            self.follow_edges(pattern.atoms(), offset, sink)
        }
    }

    /// The address must be that of a known block, which the path allows.
    #[inline(always)]
    fn arrive<S: Sink>(&mut self, pc: Pc, sink: &S) -> bool {
        match self.index.get(pc) {
            Some(node) if self.node.is_indirect() | (node == self.node) => {
                self.land(node, sink);
                true
            }
            _ => false,
        }
    }
}

/// A track through scattered code. It goes edge by edge, since strides would miss the host's caches.
pub(crate) struct ByEdges<'a, 't>(pub &'a mut Track<'t>);

impl Follower for ByEdges<'_, '_> {
    #[inline(always)]
    fn try_follow<S: Sink>(
        &mut self,
        pattern: Pattern,
        offset: u64,
        sink: &mut S,
    ) -> Result<(), Atoms> {
        self.0.follow_edges(pattern.atoms(), offset, sink)
    }

    #[inline(always)]
    fn arrive<S: Sink>(&mut self, pc: Pc, sink: &S) -> bool {
        self.0.arrive(pc, sink)
    }
}
