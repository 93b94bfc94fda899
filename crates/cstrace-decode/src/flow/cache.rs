//! The graph of the blocks that have run.

use super::block::{Block, Limit, Stop};
use super::directory::{Chart, Directory};
use super::leap::Leaps;
use super::scatter::Scatter;
use super::step::Steps;
use super::stride::Strides;
use super::tally::Counters;
use super::waypoint::Effect;
use super::{Notes, Pc, Position, Scope};
use crate::isa::Location;
use crate::{Memory, Outcome};

/// The cache starts afresh at this size, which bounds it to about 300 MB.
const MOST_BLOCKS: usize = 1 << 21;
const MOST_SCOPES: usize = 1 << 18;

/// A block's place in the graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Node(pub u32);

impl Node {
    /// Stand for the target of an indirect branch, without and with link. They have no edges.
    pub const INDIRECT: Self = Self(0);
    pub const INDIRECT_LINKED: Self = Self(1);
    /// Where only a real block makes sense.
    pub const NONE: Self = Self::INDIRECT;

    #[inline(always)]
    pub fn is_indirect(self) -> bool {
        self.0 <= Self::INDIRECT_LINKED.0
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What the walker did for one atom on one block. Small, so that hot edges stay in cache.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub next: Node,
    pub instructions: u16,
    pub outcome: Outcome,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Follow,
    /// Also push the block's link on the return stack.
    Push,
    /// Nothing is recorded.
    AskWalker,
}

impl Edge {
    const UNKNOWN: Self = Self {
        next: Node::NONE,
        instructions: 0,
        outcome: Outcome::Sequential,
        action: Action::AskWalker,
    };
}

/// A [`Memory`], and what decoders have learnt of the code in it.
///
/// Any number of decoders can take turns with one cache, whatever their configuration. It only
/// saves time: events never depend on what it holds.
pub struct BlockCache<M: ?Sized> {
    pub(super) graph: Graph,
    pub(super) directory: Directory,
    pub(super) counters: Counters,
    pub(super) notes: Notes,
    /// The code.
    pub memory: M,
}

pub(super) struct Graph {
    pub blocks: Vec<Block>,
    /// Each node's N edge and E edge.
    pub edges: Vec<[Edge; 2]>,
    /// By [`Payload`](super::stride::Payload).
    pub strides: [Strides; 2],
    pub steps: Steps,
    pub leaps: Leaps,
    pub scatter: Scatter,
}

impl<M> BlockCache<M> {
    /// An empty cache of the code in `memory`.
    pub fn new(memory: M) -> Self {
        let (graph, directory, counters) = Default::default();
        Self { graph, directory, counters, notes: None, memory }
    }
}

impl<M: ?Sized> BlockCache<M> {
    /// Forgets all code, for a memory whose bytes changed under an old [`View`](crate::View).
    pub fn clear(&mut self) {
        self.counters.retired = self.take_tally();
        (self.graph, self.directory, self.notes) = Default::default();
    }
}

impl BlockCache<dyn Memory + '_> {
    /// The block at `pc`, and whether it had to be read. Nodes from earlier calls may be void
    /// afterwards.
    pub(super) fn block(&mut self, scope: &Scope, pc: Pc) -> (Node, Block, bool) {
        if self.graph.blocks.len() >= MOST_BLOCKS || self.directory.scopes() >= MOST_SCOPES {
            self.clear();
        }
        let (chart, at) = (self.directory.get_or_insert(scope.key), pc.location(scope.aarch64));
        let node = self.graph.start(chart, at.into()).unwrap_or_else(|| {
            let node = self.graph.node(chart, at);
            chart.index.insert(at.into(), node);
            node
        });
        let block = &mut self.graph.blocks[node.index()];
        let is_new = block.stop == Stop::Unread || !block.is_current(&mut self.memory, scope);
        if is_new {
            *block = Block::read(&mut self.memory, scope, at, Limit::None);
            if !block.is_current(&mut self.memory, scope) {
                // Its first image cannot vouch for all of it.
                block.image = None;
            }
            // A drift must find it, even if only direct branches lead there.
            if block.is_absent() {
                chart.index.insert(at.into(), node);
            }
            self.graph.edges[node.index()] = [Edge::UNKNOWN; 2];
        }
        (node, *block, is_new)
    }

    /// Notes what the walker has just done with an atom, for a track to repeat.
    pub(super) fn record(&mut self, scope: &Scope, node: Node, taken: bool, effect: Effect) {
        let chart = self.directory.get_or_insert(scope.key);
        let find = |graph: &mut Graph, pc: Pc| Some(graph.node(chart, pc.location(scope.aarch64)));
        if let Some(edge) = self.graph.record(node, taken, effect, find)
            && let Position::At(pc) = effect.next
        {
            chart.bookmark = Some((pc, edge.next));
        }
    }
}

impl Default for Graph {
    fn default() -> Self {
        let stand_ins = Node::INDIRECT_LINKED.index() + 1;
        Self {
            blocks: vec![Block::NONE; stand_ins],
            edges: vec![[Edge::UNKNOWN; 2]; stand_ins],
            strides: Default::default(),
            steps: Steps::default(),
            leaps: Leaps::default(),
            scatter: Scatter::default(),
        }
    }
}

impl Graph {
    #[inline(always)]
    pub fn edge(&self, node: Node, taken: bool) -> Edge {
        self.edges[node.index()][usize::from(taken)]
    }

    /// The node for `at`. Its code is not read yet.
    #[inline]
    pub fn node(&mut self, chart: &mut Chart, at: Location) -> Node {
        chart.atlas.find(at.into(), &self.blocks).unwrap_or_else(|vacancy| {
            let node = Node(self.blocks.len() as u32);
            if self.blocks.len() == self.blocks.capacity() {
                self.grow();
            }
            self.blocks.push(Block::unread(at));
            self.edges.push([Edge::UNKNOWN; 2]);
            chart.atlas.fill(vacancy, node, &self.blocks);
            node
        })
    }

    /// Each move touches new pages, so few and large steps are cheaper while it is small.
    #[cold]
    fn grow(&mut self) {
        let more = self.blocks.len() * if self.blocks.len() < 1 << 16 { 7 } else { 1 };
        self.blocks.reserve_exact(more);
        self.edges.reserve_exact(more);
    }

    /// The node to go on from at `pc`. Unless that is where decoding left off, the trace led there,
    /// and is likely to again.
    #[inline]
    pub fn start(&self, chart: &mut Chart, pc: Pc) -> Option<Node> {
        match chart.bookmark {
            Some((marked, node)) if marked == pc => Some(node),
            _ => chart.index.finder().get(pc).or_else(|| {
                let node = chart.atlas.find(pc, &self.blocks).ok()?;
                chart.index.insert(pc, node);
                Some(node)
            }),
        }
    }

    /// Records the edge with `effect`, if a track can take it and `find` has its nodes.
    #[inline(always)]
    pub fn record(
        &mut self,
        node: Node,
        taken: bool,
        effect: Effect,
        mut find: impl FnMut(&mut Self, Pc) -> Option<Node>,
    ) -> Option<Edge> {
        let block = &self.blocks[node.index()];
        let (instructions, after) = (block.instructions.try_into().ok()?, block.next());
        let next = match effect.next {
            _ if effect.implies_exception_return => return None,
            Position::At(pc) => find(self, pc)?,
            Position::Indirect { linked: false } => Node::INDIRECT,
            Position::Indirect { linked: true } => Node::INDIRECT_LINKED,
            _ => return None,
        };
        let mut action = Action::Follow;
        if effect.pushes {
            (action, self.blocks[node.index()].link) = (Action::Push, find(self, after)?);
        }
        let edge = Edge { next, instructions, outcome: effect.outcome, action };
        self.edges[node.index()][usize::from(taken)] = edge;
        Some(edge)
    }
}
