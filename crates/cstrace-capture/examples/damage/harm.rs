//! Works out what damage leaves intact, from its place and the clean frames alone.

use std::ops::Range;

use crate::FRAME;

/// The byte that states the null ID.
const PADDING: u8 = 1;

/// What was done to the clean bytes.
#[derive(Debug)]
pub enum Harm {
    /// The byte at this place has this value instead.
    Changed(usize, u8),
    Dropped(Range<usize>),
}

impl Harm {
    fn place(&self) -> Range<usize> {
        match self {
            Self::Changed(at, _) => *at..at + 1,
            Self::Dropped(place) => place.clone(),
        }
    }

    /// The end of the last frame that it touches.
    pub fn end(&self) -> usize {
        self.place().end.next_multiple_of(FRAME)
    }

    /// If it leaves sound frames that name the wrong source after it, `frames` up to the next ID.
    /// `ids` are those of the sources.
    pub fn misnamed(&self, frames: &[u8], ids: &[u8]) -> Option<Vec<u8>> {
        let Range { start, end } = self.place();
        let id_at = |at: usize| id_in(at, frames[at]);
        let last_before = |end| (0..end).rev().find_map(id_at);
        let named = match *self {
            Self::Changed(at, byte) => match id_in(at, byte) {
                // An ID that no source has is seen to be damage.
                Some(id) if !ids.contains(&id) => return None,
                id => id.or(last_before(start)),
            },
            Self::Dropped(_) => last_before(start),
        };
        let next = (end..frames.len()).find(|&at| id_at(at).is_some())?;
        (named != last_before(end) && next >= self.end()).then(|| {
            let mut start = frames[..(next + 1).next_multiple_of(FRAME)].to_vec();
            start[next..].iter_mut().step_by(2).for_each(|byte| *byte = PADDING);
            start
        })
    }
}

fn id_in(at: usize, byte: u8) -> Option<u8> {
    (at.is_multiple_of(2) && byte & 1 != 0).then_some(byte >> 1)
}
