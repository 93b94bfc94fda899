//! Finds frames in a stream that has no frame sync, and finds them again when bytes go missing.
//!
//! A formatter keeps to habits that a stream read out of step breaks: it uses few IDs, pads with
//! zeros, and may restate an ID only at the start of a frame. While frames keep to them they pass
//! at once. At the first that does not, all sixteen alignments are scored on what follows.

use super::ids::{INVALID_ID, Ids, NULL_ID};
use super::splitter::Splitter;
use super::unpack::{is_flagged, positions, unpack};
use super::{FRAME, FSYNC, Frame, FrameSink, Marker, is_barrier, is_written};

/// How many frames are scored: as few as give a clear answer, since a probe may have no more yet.
const WINDOWS: [usize; 9] = [2, 4, 8, 12, 16, 24, 32, 48, 64];

/// What a frame that no formatter writes costs an alignment.
const IMPOSSIBLE: i32 = 6;
const NEW_ID: i32 = 4;
/// An ITM and an ETM are to be expected.
const USUAL_SOURCES: u32 = 2;
const USUAL_ID: i32 = 1;
const RESTATED_LATE: i32 = 1;
const GOOD_SIGN: i32 = -2;
/// The lead that makes an answer clear, for an alignment that looks right in itself.
const MARGIN: i32 = 4;

/// What the frames so far say of those to come.
#[derive(Clone, Copy)]
struct Habits {
    /// Those seen.
    ids: Ids,
    current: Option<u8>,
    /// How often an ID was restated at the start of a frame. `None` for a formatter that does it
    /// anywhere, as an ETB's does.
    punctual: Option<u8>,
}

/// How a frame fits.
#[derive(Default)]
struct Fit {
    /// The cost of what it should not hold.
    faults: i32,
    is_impossible: bool,
    /// How many signs of a real frame it has: an ID at its start, and padding at its end.
    signs: i32,
}

impl Habits {
    const FIRST: Self = Self { ids: Ids::RESERVED, current: None, punctual: Some(0) };

    #[inline(always)]
    fn take(&mut self, frame: &Frame) -> Fit {
        let (data, ids) = unpack(frame);
        if ids == 0 && self.current != Some(NULL_ID) {
            return Fit::default();
        }
        let (mut faults, mut impossible, mut is_restated, mut from) = (0, false, false, 0);
        let is_dirty = |id, bytes: &[u8]| id == Some(NULL_ID) && bytes.iter().any(|&it| it != 0);
        for at in positions(ids) {
            let (id, is_late) = (frame[at] >> 1, is_flagged(frame, at));
            let is_last = at == FRAME - 2;
            impossible |= id == INVALID_ID || is_last && is_late;
            impossible |= is_dirty(self.current, &data[from..at]);
            from = at + 1;
            if self.current == Some(id) {
                match self.punctual {
                    _ if id == NULL_ID => {}
                    Some(count) if at == 0 => self.punctual = Some(count.saturating_add(1)),
                    Some(2..) => is_restated = true,
                    _ => self.punctual = None,
                }
            } else if is_late && !is_last {
                impossible |= is_dirty(self.current, &data[from..=from]);
                from += 1;
            }
            if !self.ids.has(id) {
                let sources = self.ids.len() - Ids::RESERVED.len();
                faults += if sources < USUAL_SOURCES { USUAL_ID } else { NEW_ID };
            }
            self.ids.insert(id);
            self.current = Some(id);
        }
        impossible |= is_dirty(self.current, &data[from..FRAME - 1]);
        faults += IMPOSSIBLE * i32::from(impossible) + RESTATED_LATE * i32::from(is_restated);
        let starts_with_id = ids & 1 != 0 && frame[0] >> 1 != NULL_ID;
        let is_padded = self.current == Some(NULL_ID) && from < FRAME - 4 && ids != 0;
        Fit {
            faults,
            is_impossible: impossible,
            signs: i32::from(starts_with_id) + i32::from(is_padded),
        }
    }
}

/// Scores the sixteen alignments on more and more frames, and drops those that fall behind.
#[derive(Clone)]
struct Contest {
    /// The alignments that are left, as bytes to skip, the best first. None if it is all noise.
    left: Vec<usize>,
    /// The next of [`WINDOWS`].
    window: usize,
}

impl Contest {
    fn new() -> Self {
        Self { left: (0..FRAME).collect(), window: 0 }
    }

    /// Goes on until there is an answer, and says on how many frames. `None` if it needs more.
    fn run(&mut self, bytes: &[u8], before: &Habits, aligned: bool, is_end: bool) -> Option<usize> {
        let available = ((bytes.len() + 1) / FRAME).saturating_sub(1);
        loop {
            let wanted = WINDOWS[self.window];
            if available < wanted && !is_end {
                return None;
            }
            let frames = wanted.min(available);
            let score = |&skip: &usize| {
                let current = before.current.filter(|_| skip == 0);
                let (mut habits, mut faults, mut signs) = (Habits { current, ..*before }, 0, 0);
                for frame in bytes.get(skip..).unwrap_or_default().as_chunks().0.iter().take(frames)
                {
                    let fit = habits.take(frame);
                    faults += fit.faults;
                    signs += fit.signs;
                }
                (faults + GOOD_SIGN * signs, skip, faults)
            };
            let mut scores: Vec<_> = self.left.iter().map(score).collect();
            scores.sort_unstable();
            let fewest = scores.iter().map(|&(.., faults)| faults).min()?;
            // Any stream may bring in a few IDs, but not one in every frame.
            if fewest >= NEW_ID * (frames as i32 + 2) {
                self.left.clear();
                return Some(frames);
            }
            // A stream stays in step unless another alignment explains it better.
            if aligned && scores.iter().any(|&(_, skip, faults)| (skip, faults) == (0, fewest)) {
                self.left = vec![0];
                return Some(frames);
            }
            let best = scores[0].0;
            let margin = if best < 0 { MARGIN } else { 2 * MARGIN };
            let is_close = |&&(cost, skip, faults): &&(i32, usize, i32)| {
                cost - best < margin || aligned && skip == 0 && faults - fewest < MARGIN
            };
            self.left = scores.iter().filter(is_close).map(|&(_, skip, _)| skip).collect();
            if self.left.len() == 1 || frames < wanted || self.window == WINDOWS.len() - 1 {
                if aligned && self.left.contains(&0) {
                    self.left = vec![0];
                }
                return Some(frames);
            }
            self.window += 1;
        }
    }
}

/// Whether `bytes` can be whole frames from the first byte to the last, as a sink stores them.
pub fn is_memory(bytes: &[u8]) -> bool {
    /// Noise soon has more.
    const MOST_IDS: u32 = 64;
    let ((frames, rest), mut habits) = (bytes.as_chunks(), Habits::FIRST);
    rest.is_empty()
        && frames.iter().all(|frame| is_barrier(frame) || !habits.take(frame).is_impossible)
        && habits.ids.len() <= MOST_IDS
}

/// The offsets at which the first whole frame in `start` may lie, if it has no frame sync.
///
/// There is one where the frames themselves tell, several where they do not, and none if these
/// are no frames. `None` if it takes more bytes to say, and `is_all` allows that there are more.
pub fn alignments(start: &[u8], is_all: bool) -> Option<Vec<usize>> {
    let mut contest = Contest::new();
    contest.run(start, &Habits::FIRST, false, is_all).map(|_| contest.left)
}

/// Holds bytes until it knows where the frames in them start.
#[derive(Clone)]
pub(super) struct Aligner {
    held: Vec<u8>,
    /// The offset of the first byte held.
    offset: u64,
    habits: Habits,
    aligned: bool,
    /// How many more frames were scored with the last, and may have small faults.
    vouched: usize,
    contest: Contest,
    /// Where the first frame is, if that is known and still ahead.
    first: Option<u8>,
}

impl Aligner {
    pub fn new(first: Option<u8>) -> Self {
        let (habits, contest) = (Habits::FIRST, Contest::new());
        Self { held: Vec::new(), offset: 0, habits, aligned: false, vouched: 0, contest, first }
    }

    pub fn push(&mut self, bytes: &[u8], to: &mut Splitter, sink: &mut dyn FrameSink) {
        self.held.extend_from_slice(bytes);
        self.release(false, to, sink);
    }

    /// Decides on what it has. Returns whether the stream ends inside a frame.
    pub fn finish(&mut self, to: &mut Splitter, sink: &mut dyn FrameSink) -> bool {
        self.release(true, to, sink);
        is_written(&self.held)
    }

    fn release(&mut self, is_end: bool, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let mut held = std::mem::take(&mut self.held);
        let mut rest = &held[..];
        while let Some(used) = self.step(rest, is_end, to, sink) {
            rest = &rest[used..];
            self.offset += used as u64;
        }
        held.drain(..held.len() - rest.len());
        self.held = held;
    }

    /// Deals with the start of `bytes`, and says how much of it. `None` if it needs more.
    fn step(
        &mut self,
        bytes: &[u8],
        is_end: bool,
        to: &mut Splitter,
        sink: &mut dyn FrameSink,
    ) -> Option<usize> {
        if let Some(first) = self.first {
            let before = bytes.get(..first.into())?;
            before.chunks(FRAME).for_each(|bytes| sink.data(0, None, bytes));
            (self.first, self.aligned) = (None, true);
            return Some(before.len());
        }
        let frames = bytes.as_chunks().0;
        if is_barrier(frames.first()?) {
            to.interrupt(self.offset, Marker::Barrier, sink);
            (self.aligned, self.habits.current) = (true, None);
            return Some(FRAME);
        }
        if self.aligned && bytes.starts_with(&FSYNC) {
            return Some(FSYNC.len());
        }
        let passed = frames.iter().take_while(|frame| self.aligned && self.passes(frame)).count();
        if passed != 0 {
            return Some(FRAME * to.frames(&frames[..passed], self.offset, Ids::VALID, sink));
        }
        self.vouched = self.contest.run(bytes, &self.habits, self.aligned, is_end)?;
        let skip = std::mem::replace(&mut self.contest, Contest::new()).left.first().copied();
        let mut habits = self.habits;
        let is_in_step = skip == Some(0) && !habits.take(&frames[0]).is_impossible;
        if is_in_step {
            (self.aligned, self.habits) = (true, habits);
            return Some(FRAME * to.frames(&frames[..1], self.offset, Ids::VALID, sink));
        }
        let mut skip = skip.filter(|&skip| skip != 0).unwrap_or(FRAME);
        if self.aligned {
            to.interrupt(self.offset, Marker::Misaligned, sink);
            // The slip can be anywhere in this frame, so no later frame may use any of it.
            skip = FRAME;
        }
        sink.data(self.offset, None, &bytes[..skip]);
        (self.aligned, self.habits.current) = (false, None);
        Some(skip)
    }

    #[inline(always)]
    fn passes(&mut self, frame: &Frame) -> bool {
        let mut habits = self.habits;
        let tolerated = if self.vouched == 0 { 0 } else { NEW_ID - 1 };
        let passes = habits.take(frame).faults <= tolerated;
        if passes {
            (self.habits, self.vouched) = (habits, self.vouched.saturating_sub(1));
        }
        passes
    }
}
