//! Turns ranges into columns at the decoder's speed.
//!
//! How many ranges a packet has is the branch that predictors miss most. So the rows of each
//! stretch are worked out once, and from then on copied eight at a time, however few of those count.

use std::mem::{swap, take};

use cstrace_decode::{ImageId, Notes, Outcome, Range, Stretch};

use super::buffers::{Buffers, Word};

const WIDTH: usize = 8;
/// So many rows are gathered in a core's nearest cache.
const STAGED: usize = 512;
/// Bounds the pieces of one block cache to 20 MB. Further stretches go range by range.
const MOST_PIECES: usize = 1 << 18;

/// Gives the value that stands for an image in a row.
pub(super) type Naming<'n> = &'n (dyn Fn(Option<ImageId>) -> u32 + Sync);

/// A range's class, instruction set and outcome, in one byte.
pub(super) mod flags {
    pub const CLASS: (u32, u8) = (0, 0xf);
    pub const ISA: (u32, u8) = (4, 3);
    pub const TAKEN: (u32, u8) = (6, 1);
}

#[inline(always)]
fn flags_of(range: &Range) -> u8 {
    (range.last.class as u8) << flags::CLASS.0
        | (range.isa as u8) << flags::ISA.0
        | u8::from(range.outcome == Outcome::Taken) << flags::TAKEN.0
}

/// A range's bytes and instructions, unless there are unusually many.
#[inline(always)]
fn sizes_of(range: &Range) -> Option<(u16, u16)> {
    let bytes = range.end.wrapping_sub(range.start).try_into().ok()?;
    Some((bytes, range.instructions.try_into().ok()?))
}

/// The columns that have a value of their own in each row.
#[derive(Default)]
pub(super) struct Rows {
    pub start: Vec<u64>,
    pub bytes: Vec<u32>,
    pub instructions: Vec<u32>,
    pub image: Vec<u32>,
    pub flags: Vec<u8>,
}

impl Rows {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.start.len()
    }

    pub fn append(&mut self, more: Self, buffers: &Buffers) {
        fn join<T: Word>(values: &mut Vec<T>, more: Vec<T>, buffers: &Buffers) {
            values.extend_from_slice(&more);
            buffers.put(more);
        }
        if self.len() == 0 {
            return *self = more;
        }
        join(&mut self.start, more.start, buffers);
        join(&mut self.bytes, more.bytes, buffers);
        join(&mut self.instructions, more.instructions, buffers);
        join(&mut self.image, more.image, buffers);
        join(&mut self.flags, more.flags, buffers);
    }
}

/// Up to [`WIDTH`] rows of a stretch, with one image and one upper half of their addresses.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct Piece {
    lower: [u32; WIDTH],
    bytes: [u16; WIDTH],
    instructions: [u16; WIDTH],
    flags: [u8; WIDTH],
    upper: u32,
    image: u32,
}

/// What a block cache keeps.
#[derive(Default)]
struct Kept {
    /// By a stretch's number: its first piece, and in the lowest byte its rows. Zero if it has none.
    places: Vec<u32>,
    pieces: Vec<Piece>,
}

impl Kept {
    /// The first piece of `stretch`, and its rows.
    #[inline(always)]
    fn place(&self, stretch: Stretch<'_>) -> Option<(usize, usize)> {
        let place = *self.places.get(stretch.number() as usize)?;
        (place != 0).then_some(((place >> 8) as usize, usize::from(place as u8)))
    }

    fn learn(&mut self, stretch: Stretch<'_>, naming: Naming<'_>) -> Option<()> {
        let ranges = Vec::from_iter(stretch.ranges());
        let first = Some(self.pieces.len()).filter(|&first| first < MOST_PIECES)?;
        let place = (first as u32) << 8 | u32::from(u8::try_from(ranges.len()).ok()?);
        let piece = |ranges: &[Range]| {
            let region = |range: &Range| ((range.start >> 32) as u32, range.image);
            let (upper, image) = region(&ranges[0]);
            let mut piece = Piece { upper, image: naming(image), ..Piece::default() };
            for (at, range) in ranges.iter().enumerate() {
                let sizes = sizes_of(range).filter(|_| region(range) == (upper, image))?;
                (piece.bytes[at], piece.instructions[at]) = sizes;
                (piece.lower[at], piece.flags[at]) = (range.start as u32, flags_of(range));
            }
            Some(piece)
        };
        self.pieces.extend(ranges.chunks(WIDTH).map(piece).collect::<Option<Vec<_>>>()?);

        let number = stretch.number() as usize;
        self.places.resize(self.places.len().max(number + 1), 0);
        self.places[number] = place;
        Some(())
    }
}

/// The latest rows, in arrays that share one index and need no check of it.
struct Latest {
    lower: [u32; STAGED + WIDTH],
    upper: [u32; STAGED + WIDTH],
    image: [u32; STAGED + WIDTH],
    bytes: [u16; STAGED + WIDTH],
    instructions: [u16; STAGED + WIDTH],
    flags: [u8; STAGED + WIDTH],
}

impl Latest {
    #[inline(always)]
    fn put(&mut self, at: usize, piece: &Piece) {
        let at = at % STAGED;
        self.lower[at..at + WIDTH].copy_from_slice(&piece.lower);
        self.upper[at..at + WIDTH].fill(piece.upper);
        self.image[at..at + WIDTH].fill(piece.image);
        self.bytes[at..at + WIDTH].copy_from_slice(&piece.bytes);
        self.instructions[at..at + WIDTH].copy_from_slice(&piece.instructions);
        self.flags[at..at + WIDTH].copy_from_slice(&piece.flags);
    }
}

/// Takes ranges, and gives rows.
pub(super) struct Stage<'s> {
    latest: Latest,
    /// Where rows are widened.
    near: [u64; STAGED],
    /// How many rows that has, which between calls is less than [`STAGED`].
    staged: usize,
    /// The cache's, while it lends them.
    kept: Kept,
    /// The last image that was named, with its value.
    image: (Option<ImageId>, u32),
    rows: Rows,
    naming: Naming<'s>,
    buffers: &'s Buffers,
}

impl<'s> Stage<'s> {
    pub fn new(naming: Naming<'s>, buffers: &'s Buffers) -> Self {
        const LEN: usize = STAGED + WIDTH;
        let ([lower, upper, image], [bytes, instructions]) = ([[0; LEN]; 3], [[0; LEN]; 2]);
        let latest = Latest { lower, upper, image, bytes, instructions, flags: [0; LEN] };
        let (kept, rows) = Default::default();
        Self {
            latest,
            near: [0; STAGED],
            staged: 0,
            kept,
            image: (None, naming(None)),
            rows,
            naming,
            buffers,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows.len() + self.staged
    }

    pub fn swap_notes(&mut self, notes: &mut Notes) {
        let kept = notes.get_or_insert_with(|| Box::<Kept>::default());
        kept.downcast_mut().into_iter().for_each(|kept| swap(&mut self.kept, kept));
    }

    /// [`Self::stretch`] with no call in it, for one that is known and fits.
    #[inline(always)]
    pub fn try_stretch(&mut self, stretch: Stretch<'_>) -> Option<()> {
        let (first, rows) = self.kept.place(stretch)?;
        if self.staged + rows >= STAGED {
            return None;
        }
        let mut done = 0;
        loop {
            self.latest.put(self.staged + done, self.kept.pieces.get(first + done / WIDTH)?);
            done += WIDTH;
            if done >= rows {
                self.staged += rows;
                return Some(());
            }
        }
    }

    /// Does the same as [`Self::range`] for each of its ranges.
    pub fn stretch(&mut self, stretch: Stretch<'_>) {
        if self.kept.place(stretch).is_none() {
            self.kept.learn(stretch, self.naming);
        }
        if self.try_stretch(stretch).is_none() {
            stretch.ranges().for_each(|range| self.range(&range));
        }
    }

    #[inline(always)]
    pub fn range(&mut self, range: &Range) {
        if range.image != self.image.0 {
            self.image = (range.image, (self.naming)(range.image));
        }
        let Some(sizes) = sizes_of(range) else { return self.long_range(*range) };
        let (latest, at) = (&mut self.latest, self.staged % STAGED);
        (latest.bytes[at], latest.instructions[at]) = sizes;
        (latest.lower[at], latest.upper[at]) = (range.start as u32, (range.start >> 32) as u32);
        (latest.image[at], latest.flags[at]) = (self.image.1, flags_of(range));
        self.staged += 1;
        if self.staged == STAGED {
            self.unstage();
        }
    }

    #[cold]
    #[inline(never)]
    fn long_range(&mut self, range: Range) {
        self.unstage();
        self.rows.start.push(range.start);
        self.rows.bytes.push(range.end.wrapping_sub(range.start) as u32);
        self.rows.instructions.push(range.instructions);
        self.rows.image.push(self.image.1);
        self.rows.flags.push(flags_of(&range));
    }

    #[cold]
    #[inline(never)]
    fn unstage(&mut self) {
        let (len, Self { latest, near, rows, buffers, .. }) = (take(&mut self.staged), self);
        // A job can have hundreds of short segments, which must not each hold large vectors.
        if rows.len() == 0 && len >= STAGED {
            let [bytes, instructions, image] = [(); 3].map(|()| buffers.take());
            *rows =
                Rows { start: buffers.take(), bytes, instructions, image, flags: buffers.take() };
        }
        let halves = latest.lower[..len].iter().zip(&latest.upper[..len]);
        append(
            near,
            &mut rows.start,
            halves.map(|(&low, &high)| u64::from(high) << 32 | u64::from(low)),
        );
        append(near, &mut rows.bytes, latest.bytes[..len].iter().map(|&it| it.into()));
        append(
            near,
            &mut rows.instructions,
            latest.instructions[..len].iter().map(|&it| it.into()),
        );
        rows.image.extend_from_slice(&latest.image[..len]);
        rows.flags.extend_from_slice(&latest.flags[..len]);
    }

    /// All rows so far.
    pub fn take_rows(&mut self) -> Rows {
        self.unstage();
        take(&mut self.rows)
    }
}

/// Extends a column by way of the nearest cache. A copy writes whole cache lines, which need not be
/// read first, and that more than pays for the extra step.
#[inline(always)]
fn append<T: Word>(
    near: &mut [u64],
    column: &mut Vec<T>,
    values: impl ExactSizeIterator<Item = T>,
) {
    let (len, near) = (values.len(), bytemuck::cast_slice_mut(near));
    near.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    column.extend_from_slice(&near[..len]);
}
