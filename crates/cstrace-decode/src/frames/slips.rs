//! Finds where bytes are missing from frames that have no sync.
//!
//! After an odd number, data is read as IDs that no source has. After an even number the IDs are
//! right, but the wrong byte is taken for the one with the low bits. That shows because trace
//! repeats itself, whatever its protocol, and does so far less once its low bits are scrambled.

use std::mem::replace;

use super::ids::{Ids, id_in, is_valid, stated};
use super::splitter::Splitter;
use super::unpack::unpack;
use super::{FRAME, FrameSink, is_barrier};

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

/// Surprises place a slip only to within so many frames, and it does less harm to be early.
const LEEWAY: usize = 6;
/// An ETB or ETF lets more bytes than this pass before it restates an ID.
const TOO_SOON: usize = 6 * FRAME;
/// So many bytes show whether frames are in step.
pub(super) const SAMPLE: usize = 128 * FRAME;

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
    skip: usize,
    /// No later than the first byte after it.
    pub at: usize,
    /// The last source that the scene names before it.
    source: Option<u8>,
    /// Whether a change of ID is seen to be among the missing bytes.
    has_lost_id: bool,
}

impl Slip {
    /// Passes the frames of its scene from `at`, which is at `offset`, and reports the slip.
    ///
    /// Returns the offset reached, and where the frame starts from which to go on.
    pub fn cross(
        &self,
        scene: &mut [u8],
        at: usize,
        offset: u64,
        to: &mut Splitter,
        sink: &mut dyn FrameSink,
    ) -> (u64, usize) {
        let sound = scene.get(at..self.at).unwrap_or_default().as_chunks().0;
        let reached = offset + (FRAME * to.frames(sound, offset, Ids::VALID, sink)) as u64;
        to.resume(reached, self.source.or(to.id()).filter(|_| !self.has_lost_id), sink);
        let frame = self.skip + self.at.saturating_sub(self.skip) / FRAME * FRAME;
        // Its bytes before the slip are out of step, and must state no ID.
        let before = scene.get_mut(frame..self.at).unwrap_or_default();
        before.iter_mut().step_by(2).for_each(|byte| *byte &= !1);
        (reached, frame)
    }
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
        let (skip, frame) = self.best_rival(start, (1..FRAME).filter(|skip| parities[skip % 2]))?;
        Some(self.place(skip, start, frame))
    }

    /// The slip of a scene that is known to end with a whole frame, and to be in step up to `at`.
    pub fn certain_slip(&self) -> Slip {
        let rival = self.best_rival(self.at, std::iter::once(self.excess));
        // What is left of an FSYNC reads as the invalid ID.
        let sound = self.bytes[self.at..].chunks(FRAME).take_while(|frame| is_valid(frame)).count();
        self.place(self.excess, self.at, rival.map_or(0, |(_, frame)| frame.min(sound)))
    }

    /// Which of `skips` is clearly better than none, and from which frame after `start` on.
    fn best_rival(
        &self,
        start: usize,
        skips: impl Iterator<Item = usize>,
    ) -> Option<(usize, usize)> {
        let mut before = Predictor::new();
        before.surprises(&self.bytes[..start]);
        let own = self.scores(start, &before);
        let rivals = skips.filter_map(|skip| {
            let scores = self.scores(start + skip, &before);
            let (lead, frame) = best_end(scores.iter().zip(&own).map(|(it, own)| it - own))?;
            let surprises = -scores[frame..].iter().sum::<i32>().min(0);
            let is_clear = lead > MARGIN + surprises / 8;
            is_clear.then_some((lead + FITS_LENGTH * i32::from(skip == self.excess), skip, frame))
        });
        // Of equals, the one that lacks the fewest bytes.
        rivals.max().map(|(_, skip, frame)| (skip, frame))
    }

    /// Narrows down a slip that lies after `start`, about so many `frames` on.
    fn place(&self, skip: usize, start: usize, frames: usize) -> Slip {
        let (mut sources, mut at) = (self.sources, start + FRAME * frames.saturating_sub(LEEWAY));
        if skip % 2 == 1 {
            // An ID that comes only beside the slip is more likely data that looks like one.
            let rough = self.change_of_parity(start, sources);
            let apart = self.ids(rough, skip).filter(|(at, _)| at.abs_diff(rough) > 2 * FRAME);
            let speaking = sources.among(apart.map(|(_, id)| id).collect());
            sources = if speaking == Ids::NONE { sources } else { speaking };
            at = self.change_of_parity(start, sources);
        }
        let lost = self.lost_change(at, skip);
        let at = lost.map_or(at, |lost| lost.max(at));
        Slip { skip, at, source: sources.last_in(&self.bytes[..at]), has_lost_id: lost.is_some() }
    }

    /// Each ID and its place, if the frames start `skip` bytes later from `slip` on.
    fn ids(&self, slip: usize, skip: usize) -> impl Iterator<Item = (usize, u8)> {
        let bytes = self.bytes.iter().enumerate();
        let even = bytes.filter(move |&(at, _)| at % 2 == if at < slip { 0 } else { skip % 2 });
        even.filter_map(|(at, &byte)| Some((at, id_in(byte)?)))
    }

    /// The place after an ID that comes again too soon, close to `slip` and nowhere else. Another
    /// source's must have come between the two.
    fn lost_change(&self, slip: usize, skip: usize) -> Option<usize> {
        let pairs = self.ids(slip, skip).zip(self.ids(slip, skip).skip(1));
        let mut hasty = pairs.filter(|&((first, id), (second, next))| {
            id == next && self.sources.has(id) && second - first < TOO_SOON
        });
        let (((first, _), (second, _)), None) = (hasty.next()?, hasty.next()) else { return None };
        let speaking = self.sources.among(self.ids(slip, skip).map(|(_, id)| id).collect());
        let is_close = second >= slip && first < slip + 2 * LEEWAY * FRAME;
        (is_close && speaking.len() > 1).then_some(first + 1)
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
    fn change_of_parity(&self, start: usize, sources: Ids) -> usize {
        let votes = self.bytes.iter().enumerate().skip(start).map(|(at, &byte)| {
            let vote = match id_in(byte) {
                Some(id) if sources.has(id) => SOURCE,
                Some(_) => -SOURCE - 1,
                None => 0,
            };
            if at % 2 == 0 { -vote } else { vote }
        });
        best_end(votes).filter(|&(sum, _)| sum >= 0).map_or(self.bytes.len(), |(_, at)| start + at)
    }
}

/// Whether the even bytes of `bytes` can be those of frames from `sources`.
pub(super) fn is_orderly(bytes: &[u8], sources: Ids) -> bool {
    let mut seen = sources.with(Ids::RESERVED);
    stated(bytes).filter(|&id| seen.insert(id)).nth(MOST_STRANGERS).is_none()
}

/// Whether `frames` are in step, by their last bytes. It is much quicker than looking for a slip.
pub(super) fn are_in_step(frames: &[u8], sources: Ids) -> bool {
    let Some(sample) = frames.last_chunk() else { return false };
    let (surprises, own) = (|skip| surprises_in(sample, skip), surprises_in(sample, 0));
    // Unwritten memory reads the same in any alignment, and random data no better in any.
    let is_blank = || frames[1..] == frames[..frames.len() - 1];
    let is_random = || {
        own > SAMPLE as i32
            && is_orderly(sample, sources)
            && (2..FRAME).step_by(2).all(|skip| surprises(skip) > own - MARGIN)
    };
    is_plainly_in_step(sample, own) || is_blank() || is_random()
}

/// How much later than they should the last of `frames` plainly start, if by an even number.
pub(super) fn even_skip(frames: &[u8], sources: Ids) -> Option<usize> {
    let sample = frames.last_chunk().filter(|&sample| is_orderly(sample, sources))?;
    let own = Some(surprises_in(sample, 0)).filter(|&own| !is_plainly_in_step(sample, own))?;
    let rivals = (2..FRAME).step_by(2).map(|skip| (surprises_in(sample, skip), skip));
    let mut all = Vec::from_iter(rivals.chain([(own, 0)]));
    all.sort_unstable();
    // The wrong alignments all do about as badly.
    let [(fewest, skip), (next, _), ..] = all[..] else { return None };
    (skip != 0 && next - fewest > MARGIN + fewest / 16).then_some(skip)
}

fn surprises_in(sample: &[u8; SAMPLE + FRAME], skip: usize) -> i32 {
    Predictor::new().surprises(&sample[skip..][..SAMPLE])
}

fn is_plainly_in_step(sample: &[u8; SAMPLE + FRAME], own: i32) -> bool {
    [2, 14].into_iter().all(|skip| surprises_in(sample, skip) - own > MARGIN + own / 4)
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
