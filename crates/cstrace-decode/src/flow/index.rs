//! Finds a cached block by the address that the trace gives.
//!
//! Every indirect branch waits for this look-up. With key and value side by side it takes one
//! load, where a general hash table takes two that depend on each other. It also chooses between
//! a bucket's two slots without a branch, since a collision would be a late misprediction.

use std::hint::select_unpredictable;

use super::cache::Node;
use super::prefetch::prefetch;
use super::{GOLDEN_RATIO, Pc};

/// Two slots. A free one has [`Node::NONE`].
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket {
    pcs: [Pc; 2],
    nodes: [Node; 2],
}

/// An open-addressed table, at most half full.
pub(super) struct Index {
    buckets: Vec<Bucket>,
    len: usize,
}

/// An [`Index`] that can be held in registers.
#[derive(Clone, Copy)]
pub(super) struct Finder<'a>(&'a [Bucket]);

impl Finder<'_> {
    pub const EMPTY: Self = Self(&[]);

    #[inline(always)]
    fn home(self, pc: Pc) -> usize {
        (pc.0.wrapping_mul(GOLDEN_RATIO) >> 40) as usize & self.0.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn get(self, pc: Pc) -> Option<Node> {
        let Bucket { pcs, nodes } = self.0.get(self.home(pc))?;
        let second = select_unpredictable(pcs[1] == pc, nodes[1], Node::NONE);
        match select_unpredictable(pcs[0] == pc, nodes[0], second) {
            Node::NONE => self.probe(pc).ok(),
            node => Some(node),
        }
    }

    #[inline(always)]
    pub fn prefetch(self, pc: Pc) {
        prefetch(self.0, self.home(pc));
    }

    /// The node at `pc`, or else the bucket and slot that have room for it.
    #[inline(always)]
    fn probe(self, pc: Pc) -> Result<Node, (usize, usize)> {
        let mut at = self.home(pc);
        loop {
            let Bucket { pcs, nodes } = self.0.get(at).ok_or((at, 0))?;
            for slot in 0..2 {
                match nodes[slot] {
                    Node::NONE => return Err((at, slot)),
                    node if pcs[slot] == pc => return Ok(node),
                    _ => {}
                }
            }
            at = (at + 1) & (self.0.len() - 1);
        }
    }
}

impl Default for Index {
    fn default() -> Self {
        Self { buckets: vec![Bucket::default(); 8], len: 0 }
    }
}

impl Index {
    #[inline(always)]
    pub fn finder(&self) -> Finder<'_> {
        Finder(&self.buckets)
    }

    pub fn insert(&mut self, pc: Pc, node: Node) {
        if let Err(place) = self.finder().probe(pc) {
            self.put(place, pc, node);
            self.len += 1;
            if self.len > self.buckets.len() {
                self.grow();
            }
        }
    }

    fn put(&mut self, (bucket, slot): (usize, usize), pc: Pc, node: Node) {
        let bucket = &mut self.buckets[bucket];
        (bucket.pcs[slot], bucket.nodes[slot]) = (pc, node);
    }

    #[cold]
    fn grow(&mut self) {
        // Each move touches new pages, so few and large steps are cheaper while it is small.
        let factor = if self.buckets.len() < 1 << 15 { 4 } else { 2 };
        let larger = vec![Bucket::default(); self.buckets.len() * factor];
        let old = std::mem::replace(&mut self.buckets, larger);
        for (pc, node) in old.into_iter().flat_map(|old| old.pcs.into_iter().zip(old.nodes)) {
            if node != Node::NONE
                && let Err(place) = self.finder().probe(pc)
            {
                self.put(place, pc, node);
            }
        }
    }
}
