//! A map that answers for a recent key in one load.
//!
//! Look-ups here come just after a mispredicted branch, where nothing hides the latency of a hash
//! map's dependent loads.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

/// There are so many slots for recent keys for each entry, up to a limit. A small map can afford
/// more, and so fewer keys that take turns in one.
const SLOTS_PER_ENTRY: [(usize, usize); 2] = [(8, 1 << 11), (2, 1 << 17)];

/// Entries never change.
pub(super) struct Memo<K, V> {
    all: FxHashMap<K, V>,
    /// Empty, or full of true entries.
    recent: Vec<(K, V)>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { all: FxHashMap::default(), recent: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Memo<K, V> {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    #[inline(always)]
    pub fn get(&mut self, key: K) -> Option<&V> {
        let slot = slot(key, self.recent.len());
        if self.recent.get(slot).is_some_and(|(recent, _)| *recent == key) {
            return Some(&self.recent[slot].1);
        }
        self.recall(key)
    }

    /// [`Self::get`] with no call in it, which finds only recent keys.
    #[inline(always)]
    pub fn recent<'m>(&'m self) -> impl Fn(K) -> Option<&'m V> {
        let recent = &self.recent[..];
        move |key| {
            let (found, value) = recent.get(slot(key, recent.len()))?;
            (*found == key).then_some(value)
        }
    }

    /// [`Self::get`] for keys that are not likely to be recent.
    #[inline(always)]
    pub fn get_in_bulk(&self, key: K) -> Option<&V> {
        self.all.get(&key)
    }

    #[inline(never)]
    fn recall(&mut self, key: K) -> Option<&V> {
        let value = self.all.get(&key)?;
        let slots = SLOTS_PER_ENTRY.map(|(each, most)| (each * self.all.len()).min(most));
        self.recent.resize(slots[0].max(slots[1]).next_power_of_two(), (key, *value));
        let slot = slot(key, self.recent.len());
        self.recent[slot] = (key, *value);
        Some(value)
    }

    /// `key` must be new.
    pub fn insert(&mut self, key: K, value: V) {
        self.all.insert(key, value);
    }
}

#[inline(always)]
fn slot(key: impl Hash, slots: usize) -> usize {
    let mut hasher = FxHasher::default();
    key.hash(&mut hasher);
    hasher.finish() as usize & slots.wrapping_sub(1)
}
