//! Finds a cached block by its scope and address.

use rustc_hash::FxHashMap;

use super::atlas::Atlas;
use super::cache::Node;
use super::index::Index;
use super::{Pc, ScopeKey};

/// The blocks of one scope.
#[derive(Default)]
pub(super) struct Chart {
    pub atlas: Atlas,
    /// Only those that trace has given the address of, which keeps it small.
    pub index: Index,
    /// Where a track or the walker left off, and the next is likely to start.
    pub bookmark: Option<(Pc, Node)>,
}

/// A [`Chart`] for each scope.
#[derive(Default)]
pub(super) struct Directory {
    charts: Vec<Chart>,
    places: FxHashMap<ScopeKey, usize>,
    /// The last two scopes, which are usually a process and its kernel.
    recent: [Option<(ScopeKey, usize)>; 2],
}

impl Directory {
    pub fn scopes(&self) -> usize {
        self.charts.len()
    }

    /// Drops the bookmarks, so that a block whose address the trace restates gets into its index.
    #[inline]
    pub fn expect_address(&mut self) {
        for (_, place) in self.recent.into_iter().flatten() {
            self.charts[place].bookmark = None;
        }
    }

    /// `None` if no block of the scope has been cached.
    #[inline]
    pub fn get(&mut self, key: ScopeKey) -> Option<&mut Chart> {
        self.place(key).map(|place| &mut self.charts[place])
    }

    #[inline]
    pub fn get_or_insert(&mut self, key: ScopeKey) -> &mut Chart {
        let place = self.place(key).unwrap_or_else(|| {
            self.places.insert(key, self.charts.len());
            self.charts.push(Chart::default());
            self.charts.len() - 1
        });
        &mut self.charts[place]
    }

    #[inline]
    fn place(&mut self, key: ScopeKey) -> Option<usize> {
        match self.recent {
            [Some((recent, place)), _] if recent == key => Some(place),
            [_, Some((recent, place))] if recent == key => Some(place),
            _ => self.look_up(key),
        }
    }

    fn look_up(&mut self, key: ScopeKey) -> Option<usize> {
        let place = *self.places.get(&key)?;
        self.recent = [Some((key, place)), self.recent[0]];
        Some(place)
    }
}
