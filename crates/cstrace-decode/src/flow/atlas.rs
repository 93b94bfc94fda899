//! Knows every block of a scope, so that each is cached once.
//!
//! Only new code needs it, and that asks for neighbours one after another. So neighbours have
//! slots near each other, and a slot has no more than a node and a few bits of its address.

use super::block::Block;
use super::cache::Node;
use super::prefetch::prefetch;
use super::{GOLDEN_RATIO, Pc};

const NODE_BITS: u32 = 22;

/// Not zero: a zeroed page that is read first faults twice, and stops every other thread.
const FREE: u32 = u32::MAX;

/// An open-addressed table, at most half full.
pub(super) struct Atlas {
    slots: Vec<u32>,
    /// In the order of their blocks, which is the quickest to move them in.
    nodes: Vec<Node>,
}

/// Where a block that an [`Atlas`] lacks would go.
pub(super) struct Vacancy {
    slot: usize,
    tag: u32,
}

impl Default for Atlas {
    fn default() -> Self {
        Self { slots: vec![FREE; 64], nodes: Vec::new() }
    }
}

impl Atlas {
    #[inline]
    pub fn find(&self, pc: Pc, blocks: &[Block]) -> Result<Node, Vacancy> {
        self.probe(pc, |node| blocks[node.index()].pc() == pc)
    }

    #[inline(always)]
    pub fn prefetch(&self, pc: Pc) {
        prefetch(&self.slots, home(pc).0 & (self.slots.len() - 1));
    }

    #[inline(always)]
    fn probe(&self, pc: Pc, is_it: impl Fn(Node) -> bool) -> Result<Node, Vacancy> {
        let ((mut slot, tag), mut step) = (home(pc), 0);
        loop {
            // Growing steps soon leave a region in which every instruction starts a block.
            (slot, step) = ((slot + step) & (self.slots.len() - 1), step + 1);
            match self.slots[slot] {
                FREE => return Err(Vacancy { slot, tag }),
                found if (found ^ tag) >> NODE_BITS == 0 && is_it(Node(found ^ tag)) => {
                    return Ok(Node(found ^ tag));
                }
                _ => {}
            }
        }
    }

    #[inline]
    pub fn fill(&mut self, Vacancy { slot, tag }: Vacancy, node: Node, blocks: &[Block]) {
        self.slots[slot] = tag | node.0;
        self.nodes.push(node);
        if 2 * self.nodes.len() > self.slots.len() {
            self.grow(blocks);
        }
    }

    #[cold]
    fn grow(&mut self, blocks: &[Block]) {
        self.slots = vec![FREE; 4 * self.slots.len()];
        for &node in &self.nodes {
            if let Err(Vacancy { slot, tag }) = self.probe(blocks[node.index()].pc(), |_| false) {
                self.slots[slot] = tag | node.0;
            }
        }
    }
}

/// The first slot to try, before it wraps, and the bits above the node.
#[inline(always)]
fn home(pc: Pc) -> (usize, u32) {
    let region = (pc.0 >> 8).wrapping_mul(GOLDEN_RATIO);
    let tag = ((region >> 30 ^ pc.0 >> 1) as u32) << NODE_BITS;
    ((region >> 40) as usize + usize::from(pc.0 as u8 >> 2), tag)
}
