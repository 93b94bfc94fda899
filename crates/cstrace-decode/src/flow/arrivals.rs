//! Counts where indirect branches went, for a tally.
//!
//! A look-up at each branch would wait for memory while the host recovers from mispredicting it.
//! So arrivals are only listed, and then looked up many at a time, where their loads overlap.

use rustc_hash::FxHashMap;

use super::cache::Node;
use super::step::Step;

/// How often each step that ends at an indirect branch led to each target.
pub(super) struct Arrivals {
    /// They wrap, since a count can be taken back before it is added.
    sums: FxHashMap<u64, u64>,
    /// The first `listed` are not in the sums yet.
    list: [u64; 1 << u8::BITS],
    listed: u8,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self { sums: FxHashMap::default(), list: [0; _], listed: 0 }
    }
}

impl Arrivals {
    #[inline(always)]
    pub fn count(&mut self, from: Step, to: Node) {
        self.list[usize::from(self.listed)] = key(from, to);
        self.listed += 1;
        if self.listed == u8::MAX {
            self.add_up();
        }
    }

    pub fn take_back(&mut self, from: Step, to: Node) {
        let sum = self.sums.entry(key(from, to)).or_default();
        *sum = sum.wrapping_sub(1);
    }

    pub fn into_sums(mut self) -> impl Iterator<Item = (Step, Node, u64)> {
        self.add_up();
        self.sums.into_iter().map(|(key, sum)| (Step((key >> 32) as u32), Node(key as u32), sum))
    }

    #[cold]
    #[inline(never)]
    fn add_up(&mut self) {
        for &key in &self.list[..std::mem::take(&mut self.listed).into()] {
            match self.sums.get_mut(&key) {
                Some(sum) => *sum = sum.wrapping_add(1),
                None => _ = self.sums.insert(key, 1),
            }
        }
    }
}

#[inline(always)]
fn key(from: Step, to: Node) -> u64 {
    u64::from(from.0) << 32 | u64::from(to.0)
}
