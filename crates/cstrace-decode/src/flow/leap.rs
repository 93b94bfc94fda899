//! Leaps: the edges of many packets added up, under a key that the protocol gives their atoms.
//!
//! Where every instruction has an atom, even strides are short. A leap usually reaches from one
//! indirect branch to the next, so that no look-up waits for another.

use std::hint::select_unpredictable;

use super::GOLDEN_RATIO;
use super::cache::Node;
use super::stride::pack;
use crate::{Event, Sink, Summary};

const NODE_BITS: u32 = 21;
const COUNT_BITS: u32 = 11;

/// That bounds the table to 8 MB.
const MOST_BUCKETS: usize = 1 << 18;

/// `sums` has, from the lowest bit up: its first node, the next node, instructions, and taken
/// branches. A free one says, truly, that no atoms lead nowhere.
#[derive(Clone, Copy, Default)]
struct Leap {
    key: u64,
    sums: u64,
}

impl Leap {
    #[inline(always)]
    fn field(self, from: u32, bits: u32) -> u32 {
        (self.sums >> from) as u32 & ((1 << bits) - 1)
    }

    #[inline(always)]
    fn start(self) -> Node {
        Node(self.field(0, NODE_BITS))
    }
}

/// The newer leap, then the older, which the next one replaces.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket([Leap; 2]);

#[derive(Default)]
pub(super) struct Leaps {
    buckets: Vec<Bucket>,
    /// How many have been recorded, including those that were lost again.
    recorded: usize,
}

impl Leaps {
    #[inline(always)]
    fn home(&self, start: Node, key: u64) -> usize {
        let mixed = (key ^ key >> 29 ^ u64::from(start.0) << 20).wrapping_mul(GOLDEN_RATIO);
        (mixed >> 46) as usize & self.buckets.len().wrapping_sub(1)
    }

    /// Where the atoms that `key` stands for lead from `start`, and what they add up to.
    #[inline(always)]
    pub fn get(&self, start: Node, key: u64) -> Option<(Node, Summary)> {
        let Bucket([newer, older]) = self.buckets.get(self.home(start, key))?;
        let differs = |leap: &Leap| leap.key ^ key | u64::from(leap.start().0 ^ start.0);
        let leap = *select_unpredictable(differs(newer) == 0, newer, older);
        let summary = Summary {
            instructions: leap.field(2 * NODE_BITS, COUNT_BITS),
            taken_branches: leap.field(2 * NODE_BITS + COUNT_BITS, COUNT_BITS),
        };
        (differs(&leap) == 0).then_some((Node(leap.field(NODE_BITS, NODE_BITS)), summary))
    }

    pub fn record(&mut self, start: Node, key: u64, next: Node, summary: Summary) {
        if (start.0 | next.0) >> NODE_BITS != 0 || summary.instructions >> COUNT_BITS != 0 {
            return;
        }
        self.recorded += 1;
        if self.recorded > self.buckets.len() && self.buckets.len() < MOST_BUCKETS {
            let larger = vec![Bucket::default(); (4 * self.buckets.len()).max(64)];
            let old =
                std::mem::replace(&mut self.buckets, larger).into_iter().flat_map(|old| old.0);
            old.filter(|leap| leap.key != 0).for_each(|leap| self.put(leap));
        }
        let fields = [
            (summary.taken_branches, COUNT_BITS),
            (summary.instructions, COUNT_BITS),
            (next.0, NODE_BITS),
            (start.0, NODE_BITS),
        ];
        self.put(Leap { key, sums: pack(fields) });
    }

    fn put(&mut self, leap: Leap) {
        let home = self.home(leap.start(), leap.key);
        let Bucket(leaps) = &mut self.buckets[home];
        *leaps = [leap, leaps[0]];
    }
}

/// Adds up ranges.
pub(super) struct Adder(pub Summary);

impl Sink for Adder {
    #[inline(always)]
    fn event(&mut self, _: u64, event: Event) {
        if let Event::Range(range) = event {
            let Summary { instructions, taken_branches } = range.into();
            self.0.instructions += instructions;
            self.0.taken_branches += taken_branches;
        }
    }
}
