//! Reads the blocks after a new one, and records their edges before they are taken.
//!
//! Each edge that is missing costs a trip through the walker. Once the graph has outgrown the
//! host's caches, such a trip costs more than reading blocks that may never run.

use super::atlas::Atlas;
use super::block::{Block, Stop};
use super::cache::{Graph, Node};
use super::prefetch::prefetch;
use super::waypoint::Effect;
use super::{BlockCache, Pc, Scope};
use crate::Memory;
use crate::isa::Condition;

/// Smaller graphs gain nothing. The fuzzer's are tiny, and it must come here too.
const SMALLEST_GRAPH: usize = if cfg!(cstrace_small_graphs) { 24 } else { 1 << 15 };
const MOST_BLOCKS: usize = 24;
/// So many blocks are likely to fill this many cache lines.
const LINES: usize = 6;

/// A branch that goes further than this is not likely to stay in its function.
const NEAR: u64 = 64;

impl BlockCache<dyn Memory + '_> {
    /// Goes on from `first`, which has just been read.
    pub(super) fn read_ahead(&mut self, scope: &Scope, first: Node) {
        if self.graph.blocks.len() < SMALLEST_GRAPH {
            return;
        }
        let (chart, graph) = (self.directory.get_or_insert(scope.key), &mut self.graph);
        let mut block = graph.blocks[first.index()];
        let (start, mut furthest) = (block.end, 0);
        let code = self.memory.code(scope.view, start);
        fetch(code.bytes, Pc(start), &chart.atlas);
        graph.scatter.note_new_code(scope.view, code.image, start);
        // The last is the one after those that are new, if that is known.
        let (mut nodes, mut len) = ([Node::NONE; MOST_BLOCKS + 1], 1);
        nodes[0] = first;
        while len < MOST_BLOCKS {
            if block.target.address().wrapping_sub(block.end) < NEAR {
                furthest = furthest.max(block.target.address());
            }
            let class = block.last.class;
            if !(can_fail(&block) || class.links() || !class.is_branch() || block.end <= furthest) {
                break;
            }
            let next = block.next().location(scope.aarch64);
            nodes[len] = graph.node(chart, next);
            let bytes = from(code.bytes, start, next.address);
            if graph.blocks[nodes[len].index()].stop != Stop::Unread {
                break;
            }
            let Some(read) = bytes.and_then(|bytes| Block::scan(bytes, scope, next)) else { break };
            block = Block { image: code.image, ..read };
            graph.blocks[nodes[len].index()] = block;
            len += 1;
        }
        for (at, &node) in nodes[..len].iter().enumerate() {
            let (block, after) = (graph.blocks[node.index()], nodes[at + 1]);
            let find = |graph: &mut Graph, pc| match after {
                after if after != Node::NONE && pc == block.next() => Some(after),
                _ => chart.atlas.find(pc, &graph.blocks).ok(),
            };
            graph.record(node, true, Effect::of(&block, true, &scope.rules), find);
            if can_fail(&block) {
                graph.record(node, false, Effect::of(&block, false, &scope.rules), find);
            }
        }
    }
}

/// The part of `code`, which is at `start`, from `address` on.
#[inline(always)]
pub(super) fn from(code: &[u8], start: u64, address: u64) -> Option<&[u8]> {
    code.get(usize::try_from(address.wrapping_sub(start)).ok()?..)
}

/// Fetches what is needed to read ahead in `code`, which is at `start`.
#[inline]
pub(super) fn fetch(code: &[u8], start: Pc, atlas: &Atlas) {
    for ahead in (0..LINES).map(|line| 64 * line) {
        prefetch(code, ahead);
        atlas.prefetch(Pc(start.0.wrapping_add(ahead as u64)));
    }
}

/// Whether it is sure that the walker would take an N atom.
fn can_fail(block: &Block) -> bool {
    block.last.condition != Condition::Always
}
