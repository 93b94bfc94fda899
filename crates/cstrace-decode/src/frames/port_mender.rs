//! Keeps frames from a trace port in step when bytes are missing.
//!
//! A stretch between two FSYNCs holds whole frames. So each waits for its end, and passes if its
//! length is right. In any other the frames are counted from both ends, and [`slips`](super::slips)
//! finds where the two counts meet.

use std::collections::VecDeque;

use memchr::memmem::Finder;

use super::ids::Ids;
use super::mender::HISTORY;
use super::port::Port;
use super::slips::Scene;
use super::splitter::Splitter;
use super::{FRAME, FSYNC, FrameSink, Framing, HSYNC};

/// A TPIU sends an FSYNC at least every 4,096 frames. This leaves as much again for padding.
const LONGEST_STRETCH: usize = 2 * 4096 * FRAME;

#[derive(Clone)]
pub(super) struct PortMender {
    port: Port,
    sources: Ids,
    /// Finds HSYNC, and so the end of FSYNC too.
    syncs: Box<Finder<'static>>,
    /// Some bytes that have passed since the last slip, and from `next` on all that have not.
    held: Vec<u8>,
    next: usize,
    /// The offset and length of each piece in which the latter came.
    pieces: VecDeque<(u64, usize)>,
    stretch: Option<Stretch>,
}

/// What has come since the last FSYNC.
#[derive(Clone, Copy)]
struct Stretch {
    /// Its place among the bytes held.
    start: usize,
    /// How many of its bytes are HSYNC.
    padding: usize,
}

impl PortMender {
    pub fn new(sources: Ids) -> Self {
        Self {
            port: Port::new(Framing::Port),
            sources,
            syncs: Box::new(Finder::new(&HSYNC)),
            held: Vec::new(),
            next: 0,
            pieces: VecDeque::new(),
            stretch: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8], offset: u64, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let mut from = self.held.len().saturating_sub(HSYNC.len() - 1);
        self.held.extend_from_slice(bytes);
        self.pieces.push_back((offset, bytes.len()));
        let mut floor = 0;
        while let Some(at) = self.syncs.find(&self.held[from..]) {
            from += at + HSYNC.len();
            if self.held[..from].ends_with(&FSYNC) {
                let end = from - FSYNC.len();
                match self.open_stretch(from, to, sink) {
                    Some(it) if (end - it.start - it.padding).is_multiple_of(FRAME) => {}
                    Some(Stretch { start, .. }) => {
                        self.pass(start, true, to, sink);
                        self.mend(floor, end, to, sink);
                        floor = end;
                    }
                    None => {
                        self.pass(from, false, to, sink);
                        floor = end;
                    }
                }
                self.stretch = Some(Stretch { start: from, padding: 0 });
            } else if let Some(stretch) = &mut self.stretch
                && (from - stretch.start).is_multiple_of(2)
            {
                stretch.padding += HSYNC.len();
            }
        }
        match self.open_stretch(self.held.len(), to, sink) {
            Some(stretch) => self.pass(stretch.start, true, to, sink),
            None => self.pass(self.held.len(), false, to, sink),
        }
        if floor != 0 || self.next > 2 * HISTORY {
            let forgotten = floor.max(self.next.saturating_sub(HISTORY));
            self.held.drain(..forgotten);
            self.next -= forgotten;
            self.stretch.iter_mut().for_each(|stretch| stretch.start -= forgotten);
        }
    }

    /// Passes what it has. Returns whether the buffer ends inside a frame.
    pub fn finish(&mut self, to: &mut Splitter, sink: &mut dyn FrameSink) -> bool {
        self.pass(self.held.len(), false, to, sink);
        self.port.is_inside_frame()
    }

    /// The stretch, unless it would be too long at `end`. Then it is not waited for any more.
    fn open_stretch(
        &mut self,
        end: usize,
        to: &mut Splitter,
        sink: &mut dyn FrameSink,
    ) -> Option<Stretch> {
        if let Some(long) = self.stretch.take_if(|it| end - it.start > LONGEST_STRETCH) {
            self.pass(long.start, true, to, sink);
        }
        self.stretch
    }

    /// Passes the bytes before `end` in the pieces that they came in, so that offsets are kept.
    fn pass(&mut self, end: usize, is_vouched: bool, to: &mut Splitter, sink: &mut dyn FrameSink) {
        self.port.is_vouched = is_vouched;
        while let Some((offset, len)) = self.take_piece(end) {
            self.port.push(&self.held[self.next - len..self.next], offset, to, sink);
            to.flush(sink);
        }
    }

    /// Moves on by what the next piece has before `end`.
    fn take_piece(&mut self, end: usize) -> Option<(u64, usize)> {
        let (offset, whole) = self.pieces.pop_front_if(|_| self.next < end)?;
        let len = whole.min(end - self.next);
        if len < whole {
            self.pieces.push_front((offset + len as u64, whole - len));
        }
        self.next += len;
        Some((offset, len))
    }

    /// Passes the bytes before `end`, which have a slip. Those before `floor` say nothing of it.
    fn mend(&mut self, floor: usize, end: usize, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let history = &self.held[floor.max(self.next.saturating_sub(HISTORY))..self.next];
        let (history, stretch) =
            (without_syncs(history), without_syncs(&self.held[self.next..end]));
        let history = &history[history.len() % FRAME..];
        let (mut bytes, at) = ([history, &stretch].concat(), history.len());
        let offset = self.take_piece(end).map_or(0, |(offset, _)| offset);
        while self.take_piece(end).is_some() {}

        let scene = Scene { bytes: &bytes, at, sources: self.sources, excess: bytes.len() % FRAME };
        let (reached, frame) = scene.certain_slip().cross(&mut bytes, at, offset, to, sink);
        to.frames_in_step(bytes[frame..].as_chunks().0, reached, sink);
    }
}

/// `bytes` less every FSYNC and HSYNC, at even places and at odd ones.
fn without_syncs(bytes: &[u8]) -> Vec<u8> {
    let (mut frames, mut rest) = (Vec::with_capacity(bytes.len()), bytes);
    while let [byte, later @ ..] = rest {
        let after_sync = rest.strip_prefix(&FSYNC).or_else(|| rest.strip_prefix(&HSYNC));
        frames.extend(after_sync.is_none().then_some(byte));
        rest = after_sync.unwrap_or(later);
    }
    frames
}
