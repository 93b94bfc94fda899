//! Removes the frames in which the CoreSight formatter interleaves trace sources.
//!
//! A frame is 16 bytes. Each odd byte is data. Each even byte is a new trace ID if its bit 0 is
//! set, and otherwise data whose bit 0 lies in the last byte. For an ID, that bit of the last
//! byte says whether the change waits for one more data byte.
//!
//! A finder cuts the input into whole frames, and the `splitter` follows the ID through them:
//!
//! | Finder | For |
//! |---|---|
//! | `port` | frames that are trusted to be in step, from the start or from an FSYNC |
//! | `mender`, `port_mender` | the same, but put right with `slips` and `strays` |
//! | `aligner` | frames whose start is not known |

mod aligner;
mod ids;
mod mender;
mod port;
mod port_mender;
mod slips;
mod splitter;
mod strays;
mod unpack;
mod wide;

use std::fmt;

use aligner::Aligner;
pub use aligner::{alignments, is_memory};
use ids::{FLUSH_ID, NULL_ID, TRIGGER_ID};
use mender::Mender;
use port::Port;
use port_mender::PortMender;
use splitter::Splitter;

const FRAME: usize = 16;
type Frame = [u8; FRAME];

const FSYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const HSYNC: [u8; 2] = [0xff, 0x7f];

/// A DSTREAM probe ends each block of this size with a footer of its own.
const DSTREAM_BLOCK: u64 = 512;
const DSTREAM_PAYLOAD: u64 = 504;

/// How frames lie in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Back to back from the first byte, as an ETB, ETF or ETR stores them.
    Memory,
    /// From a trace port: aligned by FSYNC, and perhaps padded with HSYNC.
    Port,
    /// A trace port's output as a DSTREAM probe stores it.
    Dstream,
    /// With no sync, and perhaps with bytes missing, as from a Serial Wire Output pin. The
    /// alignment is inferred from the content.
    Unsynced {
        /// The offset of the first whole frame, if it is known.
        first: Option<u8>,
    },
}

impl Framing {
    /// Tells [`Framing::Port`] from [`Framing::Memory`] by the first part of a buffer. In
    /// memory, FSYNC occurs only as a whole barrier frame.
    pub fn detect(start: &[u8]) -> Self {
        let frames = start.as_chunks::<FRAME>().0;
        let is_stray = |at: usize| frames.get(at / FRAME).is_some_and(|frame| !is_barrier(frame));
        let mut strays = memchr::memmem::find_iter(start, &FSYNC).filter(|&at| is_stray(at));
        // One alone is more likely damage.
        if strays.nth(1).is_some() || start.starts_with(&FSYNC) && is_stray(0) {
            Self::Port
        } else {
            Self::Memory
        }
    }

    /// This framing, unless it is [`Framing::Memory`] and bytes went missing when the buffer was
    /// copied. That shows in `end`, its last few kilobytes from a multiple of 16 on.
    #[deprecated = "`Deformatter::mending` finds the frames again more surely"]
    pub fn allowing_for_slips(self, end: &[u8]) -> Self {
        let (frames, rest) = end.split_at(end.len() - end.len() % FRAME);
        match self == Self::Memory && !rest.is_empty() && !is_memory(frames) {
            true => Self::Unsynced { first: Some(0) },
            false => self,
        }
    }
}

/// Something in the frames that is no source's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// A trigger, with the trace ID that raised it if it names one.
    Trigger(Option<u8>),
    /// A flush completed.
    Flush,
    /// The frame that Linux writes where trace was lost. Every source starts afresh.
    Barrier,
    /// A frame was damaged or out of step. Every source starts afresh.
    Misaligned,
    /// The buffer ends inside a frame.
    CutShort,
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trigger(Some(id)) => write!(f, "trigger from ID {id:#04x}"),
            Self::Trigger(None) => f.write_str("trigger"),
            Self::Flush => f.write_str("flush"),
            Self::Barrier => f.write_str("barrier: trace was lost"),
            Self::Misaligned => f.write_str("frame out of step"),
            Self::CutShort => f.write_str("frame cut short"),
        }
    }
}

/// Takes what a [`Deformatter`] finds, in order.
pub trait FrameSink {
    /// Takes bytes of the source `id`, which begin in the frame at `offset`.
    ///
    /// `id` is `None` for bytes that come before the first ID or frame sync.
    fn data(&mut self, offset: u64, id: Option<u8>, bytes: &[u8]);

    /// Takes a marker from the frame at `offset`.
    fn marker(&mut self, offset: u64, marker: Marker);

    /// Takes the bytes under any ID, and sorts them into padding, markers and data. `position` is
    /// the place in the frame at `offset` of the ID byte that began them, or else zero.
    fn run(&mut self, offset: u64, position: usize, id: Option<u8>, bytes: &[u8]) {
        let _ = position;
        match id {
            Some(NULL_ID) => {}
            Some(FLUSH_ID) => bytes.iter().for_each(|_| self.marker(offset, Marker::Flush)),
            Some(TRIGGER_ID) => bytes.iter().for_each(|&source| {
                self.marker(offset, Marker::Trigger((source != NULL_ID).then_some(source)));
            }),
            _ => self.data(offset, id, bytes),
        }
    }
}

/// Splits a buffer into the streams of its sources. Input can be cut anywhere.
#[derive(Clone)]
pub struct Deformatter {
    framing: Framing,
    offset: u64,
    finder: Finder,
    splitter: Splitter,
}

/// What finds the whole frames.
#[derive(Clone)]
enum Finder {
    Port(Port),
    Aligner(Aligner),
    Mender(Mender),
    PortMender(PortMender),
}

impl Finder {
    fn new(framing: Framing) -> Self {
        match framing {
            Framing::Unsynced { first } => Self::Aligner(Aligner::new(first)),
            _ => Self::Port(Port::new(framing)),
        }
    }
}

impl Deformatter {
    /// How many bytes [`Self::ending_with`] looks at.
    pub const END: usize = slips::SAMPLE + FRAME;

    /// A deformatter at the start of a buffer.
    pub fn new(framing: Framing) -> Self {
        Self { framing, offset: 0, finder: Finder::new(framing), splitter: Splitter::new() }
    }

    /// A deformatter for one buffer of `size` bytes in [`Framing::Memory`], which recovers when
    /// bytes are missing or an ID is damaged. `ids` are those of the sources that are known to
    /// have written to it. In doubt it holds back up to 16 KiB.
    pub fn mending(size: u64, ids: impl IntoIterator<Item = u8>) -> Self {
        let finder = Finder::Mender(Mender::new(size, ids.into_iter().collect()));
        Self { finder, ..Self::new(Framing::Memory) }
    }

    /// Shows a new [mending](Self::mending) deformatter the last [`Self::END`] bytes of trace
    /// in its buffer, up to a multiple of 16. It then also recovers if an even number of bytes is
    /// missing and the size does not tell.
    pub fn ending_with(mut self, end: &[u8]) -> Self {
        if let Finder::Mender(mender) = &mut self.finder {
            mender.expect_end(end);
        }
        self
    }

    /// A deformatter for one buffer in [`Framing::Port`] or [`Framing::Dstream`], which recovers
    /// before the next FSYNC when bytes are missing. `ids` are as for [`Self::mending`]. It holds
    /// back what follows the last FSYNC. With any other `framing` it is as [new](Self::new).
    pub fn mending_port(framing: Framing, ids: impl IntoIterator<Item = u8>) -> Self {
        let finder = match framing {
            Framing::Port | Framing::Dstream => {
                Finder::PortMender(PortMender::new(ids.into_iter().collect()))
            }
            _ => Finder::new(framing),
        };
        Self { finder, ..Self::new(framing) }
    }

    /// Takes the next piece of the buffer.
    pub fn push(&mut self, mut bytes: &[u8], sink: &mut dyn FrameSink) {
        while !bytes.is_empty() {
            let within = self.offset % DSTREAM_BLOCK;
            let (len, is_trace) = match self.framing {
                Framing::Dstream if within < DSTREAM_PAYLOAD => (DSTREAM_PAYLOAD - within, true),
                Framing::Dstream => (DSTREAM_BLOCK - within, false),
                _ => (u64::MAX, true),
            };
            let (piece, rest) = bytes.split_at(len.min(bytes.len() as u64) as usize);
            match &mut self.finder {
                _ if !is_trace => {}
                Finder::Port(port) => port.push(piece, self.offset, &mut self.splitter, sink),
                Finder::Aligner(aligner) => aligner.push(piece, &mut self.splitter, sink),
                Finder::Mender(mender) => mender.push(piece, &mut self.splitter, sink),
                Finder::PortMender(it) => it.push(piece, self.offset, &mut self.splitter, sink),
            }
            self.offset += piece.len() as u64;
            bytes = rest;
        }
        self.splitter.flush(sink);
    }

    /// Ends the buffer. The deformatter is then as [new](Self::new).
    pub fn finish(&mut self, sink: &mut dyn FrameSink) {
        let is_cut_short = match &mut self.finder {
            Finder::Port(port) => port.is_inside_frame(),
            Finder::Aligner(aligner) => aligner.finish(&mut self.splitter, sink),
            Finder::Mender(mender) => mender.finish(&mut self.splitter, sink),
            Finder::PortMender(mender) => mender.finish(&mut self.splitter, sink),
        };
        self.splitter.finish(sink);
        if is_cut_short {
            sink.marker(self.offset, Marker::CutShort);
        }
        (self.offset, self.finder) = (0, Finder::new(self.framing));
    }
}

fn is_barrier(frame: &Frame) -> bool {
    frame.as_chunks().0.iter().all(|word| *word == FSYNC)
}

/// Whether the start of a frame is more than padding or part of a sync.
fn is_written(bytes: &[u8]) -> bool {
    bytes.iter().any(|&byte| byte != 0 && byte != 0xff)
}
