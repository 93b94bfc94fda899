//! Finds where bytes are missing from frames that have no sync.
//!
//! After an odd number, data is read as IDs that no source has. After an even number the IDs are
//! right, but the wrong byte is taken for the one with the low bits. That shows because trace
//! repeats itself, whatever its protocol, and does so far less once its low bits are scrambled.

use std::mem::replace;

use super::ids::{Ids, id_in, stated};
use super::unpack::unpack;
use super::{FRAME, is_barrier};

/// How far a slip can lie before the frame that gives it away.
pub(super) const LOOK_BACK: usize = 64 * FRAME;

/// What a frame scores for each ID of a source, and for each new one that nothing explains. Each
/// [surprise](Predictor::surprises) scores -1.
const SOURCE: i32 = 2;
const STRANGER: i32 = -12;
/// The lead that another alignment needs, beyond a share of its own surprises.
const MARGIN: i32 = 40;
/// What an alignment gains if the buffer then ends with a whole frame.
const FITS_LENGTH: i32 = 16;
/// Frames that bring in more IDs than this at once are noise.
const MOST_STRANGERS: usize = 4;

/// Frames from some way before the one in doubt to some way after.
pub(super) struct Scene<'a> {
    pub bytes: &'a [u8],
    /// Where that frame starts: a multiple of 16.
    pub at: usize,
    pub sources: Ids,
    /// How many bytes the buffer has after its last whole frame.
    pub excess: usize,
}

pub(super) struct Slip {
    /// How much later the frames after it start.
    pub skip: usize,
    /// No later than the first byte after it.
    pub at: usize,
}

impl Scene<'_> {
    /// The slip that explains the bytes best, if they need one.
    pub fn slip(&self) -> Option<Slip> {
        let late = &self.bytes[((self.at + self.bytes.len()) / 2) & !1..];
        // Without a hint from the length, nothing is sure enough to make a slip of an even number.
        let is_orderly = |bytes| is_orderly(bytes, self.sources);
        let parities = [self.excess != 0 && is_orderly(late), is_orderly(late.get(1..)?)];
        if parities == [false; 2] {
            return None;
        }
        let start = self.at.saturating_sub(LOOK_BACK);
        let mut before = Predictor::new();
        before.surprises(&self.bytes[..start]);
        let own = self.scores(start, &before);
        let rivals = (1..FRAME).filter(|skip| parities[skip % 2]).filter_map(|skip| {
            let scores = self.scores(start + skip, &before);
            let (lead, frame) = best_end(scores.iter().zip(&own).map(|(it, own)| it - own))?;
            let surprises = -scores[frame..].iter().sum::<i32>().min(0);
            let is_clear = lead > MARGIN + surprises / 8;
            is_clear.then_some((lead + FITS_LENGTH * i32::from(skip == self.excess), skip, frame))
        });
        // Of equals, the one that lacks the fewest bytes.
        let (_, skip, frame) = rivals.max()?;
        let at = match skip % 2 {
            // Surprises place it only roughly, and it does less harm to be early.
            0 => start + FRAME * frame.saturating_sub(6),
            _ => self.change_of_parity(start)?,
        };
        Some(Slip { skip, at })
    }

    /// How well each frame fits, if the first is at `start`.
    fn scores(&self, start: usize, before: &Predictor) -> Vec<i32> {
        let (mut predictor, mut seen) = (before.clone(), self.sources.with(Ids::RESERVED));
        let frames = self.bytes.get(start..).unwrap_or_default().chunks_exact(FRAME);
        let score = |frame: &[u8]| {
            if frame.try_into().is_ok_and(is_barrier) {
                return MARGIN;
            }
            let votes = stated(frame).map(|id| match self.sources.has(id) {
                true => SOURCE,
                false => STRANGER * i32::from(seen.insert(id)),
            });
            votes.sum::<i32>() - predictor.surprises(frame)
        };
        frames.map(score).collect()
    }

    /// The place after `start` from which the IDs are in odd bytes.
    fn change_of_parity(&self, start: usize) -> Option<usize> {
        let votes = self.bytes.iter().enumerate().skip(start).map(|(at, &byte)| {
            let vote = match id_in(byte) {
                Some(id) if self.sources.has(id) => SOURCE,
                Some(_) => -SOURCE - 1,
                None => 0,
            };
            if at % 2 == 0 { -vote } else { vote }
        });
        best_end(votes).map(|(_, at)| start + at)
    }
}

/// Whether the even bytes of `bytes` can be those of frames from `sources`.
pub(super) fn is_orderly(bytes: &[u8], sources: Ids) -> bool {
    let mut seen = sources.with(Ids::RESERVED);
    stated(bytes).filter(|&id| seen.insert(id)).nth(MOST_STRANGERS).is_none()
}

/// Whether `frames` are in step, by their last bytes. It is much quicker than looking for a slip.
pub(super) fn are_in_step(frames: &[u8], sources: Ids) -> bool {
    const SAMPLE: usize = 128 * FRAME;
    let Some(start) = frames.len().checked_sub(SAMPLE + FRAME) else { return false };
    let surprises = |skip: usize| Predictor::new().surprises(&frames[start + skip..][..SAMPLE]);
    let own = surprises(0);
    // Unwritten memory reads the same in any alignment, and random data no better in any.
    let is_blank = || frames[1..] == frames[..frames.len() - 1];
    let is_random = || {
        own > SAMPLE as i32
            && is_orderly(&frames[start..], sources)
            && (2..FRAME).step_by(2).all(|skip| surprises(skip) > own - MARGIN)
    };
    [2, 14].into_iter().all(|skip| surprises(skip) - own > MARGIN + own / 4)
        || is_blank()
        || is_random()
}

/// The largest sum of the values from some place on, and the earliest such place.
fn best_end(
    values: impl DoubleEndedIterator<Item = i32> + ExactSizeIterator,
) -> Option<(i32, usize)> {
    let sums = values.enumerate().rev().scan(0, |sum, (at, value)| {
        *sum += value;
        Some((*sum, at))
    });
    sums.max_by_key(|&(sum, _)| sum)
}

/// Expects trace to go on as it did before.
#[derive(Clone)]
struct Predictor {
    /// The byte that last followed each run of four, by its hash. This foretells loops.
    successors: [u8; 1 << 13],
    /// A bit for each pair of bytes that has come. This knows the headers of erratic trace.
    pairs: [u64; 1 << 10],
    recent: u32,
}

impl Predictor {
    fn new() -> Self {
        Self { successors: [0; _], pairs: [0; _], recent: 0 }
    }

    /// How many bytes of `frames` are not the expected successor, plus how many make a new pair.
    fn surprises(&mut self, frames: &[u8]) -> i32 {
        let (mut surprises, mut recent) = (0, self.recent);
        for frame in frames.as_chunks().0 {
            for &byte in &unpack(frame).0[..FRAME - 1] {
                let hash = recent.wrapping_mul(0x9e37_79b1) >> 19;
                surprises += i32::from(replace(&mut self.successors[hash as usize], byte) != byte);
                recent = recent << 8 | u32::from(byte);
                let (word, bit) = (&mut self.pairs[usize::from(recent as u16) / 64], recent % 64);
                surprises += i32::from(*word >> bit & 1 == 0);
                *word |= 1 << bit;
            }
        }
        self.recent = recent;
        surprises
    }
}
