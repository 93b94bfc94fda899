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

/// What is at an address, if anything, and how far around it the same holds.
pub(crate) type Surroundings<T = ImageId> = Mapping<Option<T>>;

impl<T> Surroundings<T> {
    pub const NOTHING: Self = Self { start: 0, end: u64::MAX, image: None };

    /// What lies `beneath`, if there is nothing here.
    pub fn or_else(self, beneath: impl FnOnce() -> Self) -> Self {
        if self.image.is_some() { self } else { beneath().within(&self) }
    }

    pub fn within<U>(self, other: &Mapping<U>) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end), ..self }
    }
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

    /// The parts of mappings that lie within `start..end`, in order.
    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = Mapping<T>> + '_ {
        let from = self.around(start).start;
        let cut = move |old: &Mapping<T>| Mapping {
            start: old.start.max(start),
            end: old.end.min(end),
            image: old.image,
        };
        self.0.range(from..).map(move |(_, old)| cut(old)).take_while(|part| part.start < part.end)
    }

    pub fn around(&self, address: u64) -> Surroundings<T> {
        // A search allocates, and most captures have a space that is empty.
        if self.0.is_empty() {
            return Surroundings::NOTHING;
        }
        match self.0.range(..=address).next_back().map(|(_, &below)| below) {
            Some(Mapping { start, end, image }) if address < end => {
                Mapping { start, end, image: Some(image) }
            }
            below => {
                let end = self.0.range(address..).next().map_or(u64::MAX, |(&above, _)| above);
                Mapping { start: below.map_or(0, |below| below.end), end, image: None }
            }
        }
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
        let at = |address| {
            let Mapping { start, end, image } = space.around(address);
            (image.map(|image| image.0), start..end)
        };
        assert_eq!(at(0xfff), (None, 0..0x1000));
        assert_eq!(at(0x1fff), (Some(0), 0x1000..0x2000));
        assert_eq!(at(0x2000), (Some(1), 0x2000..0x3000));
        assert_eq!(at(0x3000), (Some(0), 0x3000..0x4000));
        assert_eq!(at(0x4000), (None, 0x4000..u64::MAX));
    }
}
