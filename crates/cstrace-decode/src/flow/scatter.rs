//! Execution that ranges over more code than the host's caches hold.
//!
//! A track would wait for memory at every indirect branch, one after another. But the trace has
//! all their targets, so a batch of them can be fetched at once, ahead of the track.

use std::hint::black_box;

use super::cache::Node;
use super::{BlockCache, Flow, Pc};

/// It is scattered after so many stops at nodes that are too late to have strides, unless there
/// was a run of this many bytes between them.
const STOPS: u32 = 16;
const LONG_RUN: u64 = 64;

/// The edges after a target are likely to be those of its function, and lie in so many cache lines.
const LINES: usize = 5;
const NODES_PER_LINE: usize = 4;

#[derive(Default)]
pub(super) struct Scatter {
    stops: u32,
}

impl Scatter {
    #[inline(always)]
    pub fn note(&mut self, run: u64, has_stopped: bool) -> bool {
        let earlier = if run < LONG_RUN { self.stops } else { 0 };
        self.stops = STOPS.min(earlier + u32::from(has_stopped));
        self.stops == STOPS
    }
}

impl<M: ?Sized> BlockCache<M> {
    /// Whether decoding is quicker in batches that are fetched first, and go edge by edge.
    #[inline(always)]
    pub(crate) fn is_scattered(&self) -> bool {
        self.graph.scatter.stops == STOPS
    }
}

impl Flow {
    /// Brings what a track will need at `targets` into the host's cache.
    pub fn fetch<M: ?Sized>(&self, cache: &mut BlockCache<M>, targets: &mut [u64]) {
        let scope = self.context.map(|context| self.scope(&context));
        let Some(chart) = scope.and_then(|scope| cache.directory.get(scope.key)) else { return };
        // No load in either loop waits for another.
        let index = chart.index.finder();
        for target in &mut *targets {
            *target = index.get(Pc(*target)).unwrap_or(Node::NONE).0.into();
        }
        let (edges, mut any) = (&cache.graph.edges[..], Node::NONE.0);
        for &node in &*targets {
            for line in 0..LINES {
                let edges = edges.get(node as usize + line * NODES_PER_LINE);
                any |= edges.map_or(0, |[edge, _]| edge.next.0);
            }
        }
        black_box(any);
    }
}
