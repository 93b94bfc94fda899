//! Keeps frames from memory in step when bytes are missing or an ID is damaged.
//!
//! Frames whose IDs are all those of sources pass at once. At any other ID, and all along in a
//! buffer that would not end with a whole frame, [`slips`] and [`strays`](super::strays) look at
//! a fixed stretch on either side. So the result does not depend on where the input is cut.

use super::ids::{Ids, is_valid, stated};
use super::slips::{self, Scene, Slip};
use super::splitter::Splitter;
use super::strays::Stray;
use super::{FRAME, FrameSink, Marker, is_barrier, is_written};

pub(super) const HISTORY: usize = 2 * slips::LOOK_BACK;
/// How much is looked at from the frame in doubt on. A verdict holds for the first half.
const LOOK_AHEAD: usize = 128 * FRAME;
/// A buffer of the wrong length is tried at this distance, and searched only if that fails.
const STRIDE: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Mender {
    size: u64,
    /// Those that were given, and any that have proved real since.
    sources: Ids,
    /// Some bytes that have passed, and all that have not.
    held: Vec<u8>,
    /// The offsets of the first byte held, and of the next frame.
    start: u64,
    next: u64,
    /// Where the last slip or barrier was. Nothing before it is looked at again.
    floor: u64,
    /// Up to here any ID passes.
    tolerated: u64,
    /// Up to here the frames are in step, unless their IDs say otherwise.
    vouched: u64,
}

impl Mender {
    pub fn new(size: u64, sources: Ids) -> Self {
        let held = Vec::new();
        Self { size, sources, held, start: 0, next: 0, floor: 0, tolerated: 0, vouched: 0 }
    }

    /// Takes note of the last bytes of the buffer, before any are pushed.
    pub fn expect_end(&mut self, end: &[u8]) {
        if self.excess() == 0
            && let Some(skip) = slips::even_skip(end, self.sources)
        {
            // It was cut off inside a frame, which this many more bytes would have completed.
            self.size = self.size.wrapping_add(skip as u64);
        }
    }

    pub fn push(&mut self, mut bytes: &[u8], to: &mut Splitter, sink: &mut dyn FrameSink) {
        if self.ahead().is_empty() && self.excess() == 0 {
            let passed = FRAME * to.frames(bytes.as_chunks().0, self.next, self.sources, sink);
            if let Some(forgotten) = passed.checked_sub(HISTORY) {
                self.held.clear();
                (self.start, bytes) = (self.next + forgotten as u64, &bytes[forgotten..]);
            }
            self.next += passed as u64;
        }
        self.held.extend_from_slice(bytes);
        while self.step(false, to, sink).is_some() {}
        if self.index(self.next) > 2 * HISTORY {
            self.held.drain(..self.index(self.next) - HISTORY);
            self.start = self.next - HISTORY as u64;
        }
    }

    /// Decides on what it has. Returns whether the buffer ends inside a frame.
    pub fn finish(&mut self, to: &mut Splitter, sink: &mut dyn FrameSink) -> bool {
        while self.step(true, to, sink).is_some() {}
        is_written(self.ahead())
    }

    fn index(&self, offset: u64) -> usize {
        (offset - self.start) as usize
    }

    fn ahead(&self) -> &[u8] {
        &self.held[self.index(self.next)..]
    }

    /// The next `len` bytes, or all that the buffer has left. `None` if they are yet to come.
    fn look(&self, len: usize, is_end: bool) -> Option<&[u8]> {
        self.ahead().get(..len).or(is_end.then(|| self.ahead()))
    }

    /// How many bytes the buffer has after its last whole frame, if the next is in step.
    fn excess(&self) -> usize {
        (self.size.wrapping_sub(self.next) % FRAME as u64) as usize
    }

    /// Deals with the next frames. `None` if that takes more bytes.
    fn step(&mut self, is_end: bool, to: &mut Splitter, sink: &mut dyn FrameSink) -> Option<()> {
        let is_barrier = is_barrier(self.ahead().first_chunk()?);
        let (ids, end) = match self.excess() {
            _ if self.next < self.tolerated => (Ids::VALID, self.tolerated),
            0 => (self.sources, u64::MAX),
            _ => (self.sources, self.vouched.max(self.next)),
        };
        let len = (end - self.next).min(self.ahead().len() as u64) as usize;
        let passed = to.frames(self.ahead()[..len].as_chunks().0, self.next, ids, sink);
        if passed != 0 {
            self.next += (FRAME * passed) as u64;
        } else if is_barrier || self.next < self.tolerated {
            let marker = if is_barrier { Marker::Barrier } else { Marker::Misaligned };
            to.interrupt(self.next, marker, sink);
            self.next += FRAME as u64;
            self.floor = if is_barrier { self.next } else { self.floor };
        } else if len == 0
            && let stride = self.look(STRIDE, is_end)?
            && let stride = stride.as_chunks::<FRAME>().0.as_flattened()
            && stride.len() > LOOK_AHEAD
            && slips::are_in_step(stride, self.sources)
        {
            self.vouched = self.next + (stride.len() - LOOK_AHEAD) as u64;
        } else {
            let len = self.look(LOOK_AHEAD, is_end)?.len();
            self.examine(len, to, sink);
        }
        Some(())
    }

    /// Looks at the next `len` bytes, and lets at least one more frame pass.
    fn examine(&mut self, len: usize, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let from = self.floor.max(self.next.saturating_sub(HISTORY as u64));
        let (first, at) = (self.index(from), (self.next - from) as usize);
        let bytes = &self.held[first..][..at + len];
        let scene = Scene { bytes, at, sources: self.sources, excess: self.excess() };
        let stray = Stray::find(&bytes[at..], self.sources);
        let is_vouched = scene.excess == 0 || self.next < self.vouched;
        if is_vouched
            && is_valid(&bytes[at..][..FRAME])
            && stray.as_ref().is_some_and(Stray::is_filler)
        {
            self.tolerated = self.next + FRAME as u64;
            return;
        }
        let slip = scene.slip().filter(|slip| slip.at < at + LOOK_AHEAD / 2 || len < LOOK_AHEAD);
        if let Some(slip) = slip {
            return self.realign(from, &slip, to, sink);
        }
        self.tolerated = self.next + LOOK_AHEAD as u64 / 2;
        let is_orderly = slips::is_orderly(&bytes[at..], self.sources);
        let Some(stray) = stray.filter(|_| is_orderly) else { return };
        let (before, after) = bytes.split_at(at + stray.at);
        if stray.is_source(after) {
            self.sources.insert(stray.id);
        } else if stray.is_damage()
            && let Some(current) = self.sources.last_in(before)
            && let Some(owner) = stray.owner(current, self.sources.among(stated(bytes).collect()))
        {
            to.resume(self.next, self.sources.last_in(&before[..at]), sink);
            self.held[first + at + stray.at] = owner << 1 | 1;
        }
    }

    /// Passes the frames before `slip`, which counts from `from`, and goes to the one that holds it.
    fn realign(&mut self, from: u64, slip: &Slip, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let (first, at) = (self.index(from), (self.next - from) as usize);
        let (reached, frame) = slip.cross(&mut self.held[first..], at, self.next, to, sink);
        self.next = from + frame as u64;
        let ahead = reached.saturating_sub(self.next).next_multiple_of(FRAME as u64);
        (self.floor, self.vouched) = (self.next, 0);
        self.tolerated = self.next + ahead + 4 * FRAME as u64;
    }
}
