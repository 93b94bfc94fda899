//! Execution that ranges over more code than the host's caches hold.
//!
//! A track would wait for memory at every indirect branch, one after another. But the trace has
//! all their targets, so what a track needs at each can be fetched beforehand, all at once.

use super::cache::Edge;
use super::index::Finder;
use super::prefetch::prefetch;
use super::{BlockCache, Pc};

/// It is scattered after so many stops at nodes that are too late to have strides, if they come
/// at less than this distance on average.
const STOPS: u64 = 16;
const STOP_BYTES: u64 = 256;

/// It then stays so for this many batches, before strides get another try.
const BATCHES: u32 = 32;

/// The edges after a target are likely to be those of its function, and lie in so many cache lines.
const LINES: usize = 5;
const NODES_PER_LINE: usize = 4;

#[derive(Default)]
pub(super) struct Scatter {
    /// How many bytes short of that average the latest stops fell.
    debt: u64,
    batches: u32,
    /// The addresses of a batch, until their code is fetched.
    targets: Vec<Pc>,
}

impl Scatter {
    #[inline(always)]
    pub fn note(&mut self, run: u64, has_stopped: bool) -> bool {
        let more = if has_stopped { STOP_BYTES } else { 0 };
        self.debt = (self.debt.saturating_sub(run) + more).min(STOPS * STOP_BYTES);
        self.batches = if has_stopped && self.debt == STOPS * STOP_BYTES { BATCHES } else { 0 };
        self.batches != 0
    }

    /// Fetches what the batch's targets need. In tight loops, the host waits for many at once.
    pub fn fetch(&mut self, index: Finder<'_>, edges: &[[Edge; 2]]) {
        self.targets.iter().for_each(|&pc| index.prefetch(pc));
        for node in self.targets.drain(..).filter_map(|pc| index.get(pc)) {
            (0..LINES).for_each(|line| prefetch(edges, node.index() + line * NODES_PER_LINE));
        }
    }
}

impl<M: ?Sized> BlockCache<M> {
    /// Whether decoding is quicker in batches that are fetched ahead, and go edge by edge.
    #[inline(always)]
    pub(crate) fn is_scattered(&self) -> bool {
        self.graph.scatter.batches != 0
    }

    /// If it still is, a place for the addresses of the next batch.
    #[inline(always)]
    pub(crate) fn next_targets(&mut self) -> Option<&mut Vec<Pc>> {
        let scatter = &mut self.graph.scatter;
        scatter.batches = scatter.batches.saturating_sub(1);
        (scatter.batches != 0).then(|| {
            scatter.targets.clear();
            &mut scatter.targets
        })
    }
}
