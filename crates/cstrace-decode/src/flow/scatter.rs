//! Execution that ranges over more code than the host's caches hold.
//!
//! A track would wait for memory at every indirect branch, one after another. But the trace has
//! all their targets, so what a track needs at each can be fetched beforehand, all at once.

use super::cache::Graph;
use super::prefetch::prefetch;
use super::{BlockCache, Flow, Pc, ahead};
use crate::{ImageId, Memory, View};

/// It is scattered after so many stops at nodes that are too late to have strides, if they come
/// at less than this distance on average.
const STOPS: u64 = 16;
const STOP_BYTES: u64 = 256;

/// It then stays so for this many batches, before strides get another try. Each time that they last
/// for fewer bytes than those batches had, the number doubles.
const FEWEST_BATCHES: u64 = 32;
const MOST_BATCHES: u64 = 4096;
const BATCH_BYTES: u64 = 2048;

/// The edges after a target are likely to be those of its function, and lie in so many cache lines.
const LINES: usize = 5;
const NODES_PER_LINE: usize = 4;

#[derive(Default)]
pub(super) struct Scatter {
    /// How many bytes short of that average the latest stops fell.
    debt: u64,
    /// The bytes that went by strides since it was last scattered, and for how many batches that was.
    calm: u64,
    stay: u64,
    /// How many are left.
    batches: u64,
    /// The addresses of a batch, until their code is fetched.
    targets: Vec<Pc>,
    /// The image that was last read ahead in, with the lowest address at which that was done.
    new_code: Option<(View, Option<ImageId>, u64)>,
}

impl Scatter {
    /// Learns that code was read ahead at `address`.
    pub fn note_new_code(&mut self, view: View, image: Option<ImageId>, address: u64) {
        let same = self.new_code.filter(|known| (known.0, known.1) == (view, image));
        self.new_code = Some((view, image, same.map_or(address, |known| known.2.min(address))));
    }

    #[inline(always)]
    pub fn note(&mut self, run: u64, has_stopped: bool) -> bool {
        let more = if has_stopped { STOP_BYTES } else { 0 };
        self.debt = (self.debt.saturating_sub(run) + more).min(STOPS * STOP_BYTES);
        (self.calm, self.batches) = (self.calm + run, 0);
        if has_stopped && self.debt == STOPS * STOP_BYTES {
            let is_relapse = std::mem::take(&mut self.calm) < self.stay * BATCH_BYTES;
            self.stay = if is_relapse { MOST_BATCHES.min(2 * self.stay) } else { FEWEST_BATCHES };
            self.batches = self.stay;
        }
        self.batches != 0
    }
}

impl Flow {
    /// Fetches what the batch's targets need. In tight loops, the host waits for many at once.
    pub fn fetch(&self, cache: &mut BlockCache<dyn Memory + '_>) {
        let BlockCache { graph: Graph { scatter, edges, .. }, directory, memory, .. } = cache;
        let scope = self.context.as_ref().map(|context| self.scope(context));
        let Some((scope, chart)) = scope.and_then(|it| Some((it, directory.get(it.key)?))) else {
            return;
        };
        // A target may never run, or be another process's, so the memory is not asked about it.
        let (start, code) = match scatter.new_code {
            Some((view, _, start)) if view == scope.view => (start, memory.code(view, start).bytes),
            _ => (0, &[][..]),
        };
        let index = chart.index.finder();
        scatter.targets.iter().for_each(|&pc| index.prefetch(pc));
        for pc in scatter.targets.drain(..) {
            if let Some(node) = index.get(pc) {
                (0..LINES).for_each(|line| prefetch(edges, node.index() + line * NODES_PER_LINE));
            } else if let Some(code) = ahead::from(code, start, pc.address()) {
                ahead::fetch(code, pc, &chart.atlas);
            }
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
