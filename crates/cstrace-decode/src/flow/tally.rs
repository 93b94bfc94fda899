//! Tallies: how often each block ran, counted inside the cache.
//!
//! A track adds one to the counter of each step that it takes, and to that of each indirect
//! branch and its target. Steps become blocks only when the tally is taken.

use rustc_hash::FxHashMap;

use super::cache::{Graph, Node};
use super::stride::COLUMNS;
use super::{Atoms, BlockCache, Pattern};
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

/// A stride or a single edge: where it starts, and its atoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step(u32);

impl Step {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn new(node: Node, pattern: Pattern) -> Self {
        Self(node.0 << 8 | u32::from(pattern.0))
    }

    pub fn node(self) -> Node {
        Node(self.0 >> 8)
    }

    fn pattern(self) -> Pattern {
        Pattern(self.0 as u8)
    }
}

/// Sums wrap, since a count can be taken back.
#[derive(Default)]
pub(super) struct Counters {
    /// A column of nodes for each pattern. Only a sink that takes tallies brings them to life.
    steps: Option<Box<[Vec<u64>; COLUMNS]>>,
    /// By the step that ends at an indirect branch, and the target.
    arrivals: FxHashMap<u64, u64>,
    /// How many passages ended with each node's taken direct branch.
    ends: FxHashMap<u32, u64>,
    /// What earlier graphs counted.
    pub retired: Tally,
}

impl Counters {
    #[inline(always)]
    pub fn get(&mut self, node: Node, pattern: Pattern) -> Option<&mut u64> {
        self.steps.as_mut()?[usize::from(pattern.0)].get_mut(node.index())
    }

    #[inline(always)]
    pub fn count(&mut self, node: Node, pattern: Pattern) {
        match self.get(node, pattern) {
            Some(count) => *count += 1,
            None => self.count_first(node, pattern),
        }
    }

    #[cold]
    fn count_first(&mut self, node: Node, pattern: Pattern) {
        let steps = self.steps.get_or_insert_with(|| Box::new(std::array::from_fn(|_| Vec::new())));
        let column = &mut steps[usize::from(pattern.0)];
        // Memory that is reserved and not touched is free, and moving a column is not.
        if node.index() >= column.capacity() {
            column.reserve_exact(4 * node.index() + 64 - column.len());
        }
        column.resize((node.index() + 1).next_multiple_of(64), 0);
        column[node.index()] = 1;
    }

    #[inline(always)]
    pub fn arrive(&mut self, from: Step, to: Node, count: i64) {
        let key = u64::from(from.0) << 32 | u64::from(to.0);
        match self.arrivals.get_mut(&key) {
            Some(sum) => *sum = sum.wrapping_add_signed(count),
            None => self.arrive_first(key, count),
        }
    }

    #[cold]
    fn arrive_first(&mut self, key: u64, count: i64) {
        self.arrivals.insert(key, count.cast_unsigned());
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

impl Graph {
    /// The blocks of `step`, each with its atom.
    pub fn walk(&self, step: Step) -> impl Iterator<Item = (Node, bool)> {
        let (mut next, mut atoms) = (step.node(), step.pattern().atoms());
        let left =
            self.strides.get(next, step.pattern()).map_or(Atoms::NONE, |it| it.rest().atoms());
        std::iter::from_fn(move || {
            let (taken, rest) = atoms.split_first().filter(|_| atoms != left)?;
            let node = next;
            (next, atoms) = (self.edge(node, taken).next, rest);
            Some((node, taken))
        })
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
            (true, false) => self.arrive(last, position, -1),
            (false, _) if taken => *self.ends.entry(node.0).or_default() += 1,
            _ => {}
        }
        Some(graph.blocks[node.index()].range(edge.outcome, context))
    }

    fn take_tally(&mut self, graph: &Graph) -> Tally {
        let Self { steps, arrivals, ends, retired: mut tally } = std::mem::take(self);
        let Some(steps) = steps else { return tally };
        let mut runs = vec![[0; 2]; graph.blocks.len()];
        for (column, pattern) in steps.into_iter().zip(0..=u8::MAX) {
            for (count, node) in column.into_iter().zip(0..).filter(|&(count, _)| count != 0) {
                for (node, taken) in graph.walk(Step::new(Node(node), Pattern(pattern))) {
                    runs[node.index()][usize::from(taken)] += count;
                }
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
        let indirect = arrivals.into_iter().filter_map(|(key, count)| {
            Some((graph.walk(Step((key >> 32) as u32)).last()?.0, Node(key as u32), count))
        });
        let branches = direct.chain(indirect).filter(|&(_, _, count)| count != 0);
        let position = |node: Node| positions[node.index()];
        tally
            .branches
            .extend(branches.map(|(from, to, count)| (position(from), position(to), count)));
        tally
    }
}
