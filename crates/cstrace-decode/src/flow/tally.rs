//! Tallies: how often each block ran, counted inside the cache.
//!
//! A track adds one to the counter of each step that it takes, and to that of each indirect
//! branch and its target. Steps become blocks only when the tally is taken.

use rustc_hash::FxHashMap;

use super::BlockCache;
use super::arrivals::Arrivals;
use super::cache::{Graph, Node};
use super::step::Step;
use crate::{Context, Outcome, Range};

/// The ranges that a cache counted for sinks that [take tallies](crate::Sink::takes_tallies).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The blocks that ran. One can appear several times.
    pub blocks: Vec<TalliedBlock>,
    /// Each taken branch that a tallied range of the same passage followed: the positions of the
    /// two in `blocks`, and how often.
    pub branches: Vec<(u32, u32, u64)>,
}

/// A block in a [`Tally`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TalliedBlock {
    /// Its range when its waypoint passes. All contexts count together, so it has the default.
    pub range: Range,
    /// How often that was so.
    pub passed: u64,
    /// How often it ended with [`Outcome::NotTaken`] instead.
    pub failed: u64,
}

#[derive(Default)]
pub(super) struct Counters {
    steps: Vec<u64>,
    pub arrivals: Arrivals,
    /// The first step of the latest passage. In a track, it would take a register from the loop.
    pub first: Step,
    /// How many passages ended with each node's taken direct branch.
    ends: FxHashMap<u32, u64>,
    /// What earlier graphs counted.
    pub retired: Tally,
}

impl Counters {
    #[inline(always)]
    pub fn get(&mut self, step: Step) -> Option<&mut u64> {
        self.steps.get_mut(step.index())
    }

    #[inline(always)]
    pub fn count(&mut self, step: Step) {
        if self.steps.len() <= step.index() {
            self.make_room(step);
        }
        self.steps[step.index()] += 1;
    }

    #[cold]
    fn make_room(&mut self, step: Step) {
        self.steps.resize((step.index() + 1).next_multiple_of(64), 0);
    }
}

impl<M: ?Sized> BlockCache<M> {
    /// What was counted since the last call.
    pub fn take_tally(&mut self) -> Tally {
        self.counters.take_tally(&self.graph)
    }

    /// Whether the tally holds blocks that the cache has since forgotten. Taking it whenever
    /// this is so bounds its size.
    pub fn tally_has_outgrown(&self) -> bool {
        !self.counters.retired.blocks.is_empty()
    }
}

impl Counters {
    /// Ends a passage whose last step was `last`, with the track at `position`. Gives the last
    /// range, and takes back the branch that leaves it, if that was counted.
    pub fn end_passage(
        &mut self,
        graph: &Graph,
        last: Step,
        position: Node,
        context: Context,
    ) -> Option<Range> {
        let (node, taken) = graph.walk(last).last()?;
        let edge = graph.edge(node, taken);
        match (edge.next.is_indirect(), position.is_indirect()) {
            (true, false) => self.arrivals.take_back(last, position),
            (false, _) if taken => *self.ends.entry(node.0).or_default() += 1,
            _ => {}
        }
        Some(graph.blocks[node.index()].range(edge.outcome, context))
    }

    fn take_tally(&mut self, graph: &Graph) -> Tally {
        let Self { steps, arrivals, ends, retired: mut tally, .. } = std::mem::take(self);
        if steps.is_empty() {
            return tally;
        }
        let mut runs = vec![[0; 2]; graph.blocks.len()];
        for (count, number) in steps.into_iter().zip(0..).filter(|&(count, _)| count != 0) {
            for (node, taken) in graph.walk(Step(number)) {
                runs[node.index()][usize::from(taken)] += count;
            }
        }
        let mut positions = Vec::with_capacity(runs.len());
        tally.blocks.reserve(runs.len());
        for ((block, [_, edge]), &[failed, passed]) in
            graph.blocks.iter().zip(&graph.edges).zip(&runs)
        {
            positions.push(tally.blocks.len() as u32);
            if failed != 0 || passed != 0 {
                let range = block.range(edge.outcome, Context::default());
                tally.blocks.push(TalliedBlock { range, passed, failed });
            }
        }
        let direct =
            graph.edges.iter().zip(&runs).zip(0..).filter_map(|(([_, edge], runs), node)| {
                let count = runs[1] - ends.get(&node).unwrap_or(&0);
                let is_direct = edge.outcome == Outcome::Taken && !edge.next.is_indirect();
                is_direct.then_some((Node(node), edge.next, count))
            });
        let indirect = arrivals
            .into_sums()
            .filter_map(|(from, to, count)| Some((graph.walk(from).last()?.0, to, count)));
        let branches = direct.chain(indirect).filter(|&(_, _, count)| count != 0);
        let position = |node: Node| positions[node.index()];
        tally
            .branches
            .extend(branches.map(|(from, to, count)| (position(from), position(to), count)));
        tally
    }
}
