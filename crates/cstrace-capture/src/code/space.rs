//! One address space.

use cstrace_decode::ImageId;
use rpds::RedBlackTreeMapSync;

/// Addresses `start..end` show an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mapping<T = ImageId> {
    pub start: u64,
    pub end: u64,
    pub image: T,
}

/// Mappings that do not overlap, by their start. A clone shares them, so a fork costs nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Space<T = ImageId>(RedBlackTreeMapSync<u64, Mapping<T>>);

impl<T> Default for Space<T> {
    fn default() -> Self {
        Self(RedBlackTreeMapSync::new_sync())
    }
}

impl<T: Copy> Space<T> {
    /// Adds `new` in place of whatever it overlaps.
    pub fn map(&mut self, new: Mapping<T>) {
        if new.start >= new.end {
            return;
        }
        while let Some((_, &old)) = self.0.range(..new.end).next_back()
            && old.end > new.start
        {
            self.0.remove_mut(&old.start);
            if old.start < new.start {
                self.0.insert_mut(old.start, Mapping { end: new.start, ..old });
            }
            if old.end > new.end {
                self.0.insert_mut(new.end, Mapping { start: new.end, ..old });
            }
        }
        self.0.insert_mut(new.start, new);
    }

    pub fn find(&self, address: u64) -> Option<&Mapping<T>> {
        // A search allocates, and most captures have a space that is empty.
        self.0.first().filter(|&(&start, _)| start <= address)?;
        self.0.range(..=address).next_back().map(|(_, found)| found).filter(|m| address < m.end)
    }

    /// The parts of mappings that lie within `start..end`, in order.
    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = Mapping<T>> + '_ {
        let from = self.find(start).map_or(start, |first| first.start);
        let cut = move |old: &Mapping<T>| Mapping {
            start: old.start.max(start),
            end: old.end.min(end),
            image: old.image,
        };
        self.0.range(from..).map(move |(_, old)| cut(old)).take_while(|part| part.start < part.end)
    }

    /// The start of the first mapping above `address`.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.0.last().filter(|&(&start, _)| start > address)?;
        self.0.range(address.checked_add(1)?..).next().map(|(&start, _)| start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_cuts_a_hole_in_an_old_one() {
        let mut space = Space::default();
        space.map(Mapping { start: 0x1000, end: 0x4000, image: ImageId(0) });
        space.map(Mapping { start: 0x2000, end: 0x3000, image: ImageId(1) });
        let at = |address| space.find(address).map(|found| (found.image.0, found.end));
        assert_eq!(at(0x1fff), Some((0, 0x2000)));
        assert_eq!(at(0x2000), Some((1, 0x3000)));
        assert_eq!(at(0x3000), Some((0, 0x4000)));
        assert_eq!(at(0x4000), None);
    }
}
