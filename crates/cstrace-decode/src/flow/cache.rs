//! The graph of the blocks that have run.

use super::block::{Block, Limit, Stop};
use super::index::Directory;
use super::leap::Leaps;
use super::step::Steps;
use super::stride::Strides;
use super::tally::Counters;
use super::{Notes, Pc, Scope};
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

    /// The node for `pc`. Its code is read only when execution is known to have reached it.
    #[inline]
    pub(super) fn node(&mut self, scope: &Scope, pc: Pc) -> Node {
        let Graph { blocks, edges, .. } = &mut self.graph;
        // A track turns a node back into its address, so only that very address may find it.
        let at = pc.location(scope.aarch64);
        self.directory.get_or_insert(scope.key).get_or_insert(at.into(), || {
            blocks.push(Block::unread(at));
            edges.push([Edge::UNKNOWN; 2]);
            Node(blocks.len() as u32 - 1)
        })
    }
}

impl BlockCache<dyn Memory + '_> {
    /// The block at `pc`. Nodes from earlier calls may be void afterwards.
    pub(super) fn block(&mut self, scope: &Scope, pc: Pc) -> (Node, Block) {
        if self.graph.blocks.len() >= MOST_BLOCKS || self.directory.scopes() >= MOST_SCOPES {
            self.clear();
        }
        let node = self.node(scope, pc);
        let block = &mut self.graph.blocks[node.index()];
        if block.stop == Stop::Unread || !block.is_current(&mut self.memory, scope) {
            *block = Block::read(&mut self.memory, scope, pc.location(scope.aarch64), Limit::None);
            if !block.is_current(&mut self.memory, scope) {
                // Its first image cannot vouch for all of it.
                block.image = None;
            }
            self.graph.edges[node.index()] = [Edge::UNKNOWN; 2];
        }
        (node, *block)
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
        }
    }
}

impl Graph {
    #[inline(always)]
    pub fn edge(&self, node: Node, taken: bool) -> Edge {
        self.edges[node.index()][usize::from(taken)]
    }
}
