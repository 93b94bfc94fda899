//! Finds whole frames in a stream of bytes.

use super::ids::Ids;
use super::splitter::Splitter;
use super::{FRAME, FSYNC, Frame, FrameSink, Framing, HSYNC, Marker, is_barrier, is_written};

/// Keeps frames in step, and holds one that lies across two pieces of input.
#[derive(Clone)]
pub(super) struct Port {
    has_syncs: bool,
    aligned: bool,
    /// Whether the frames that come are known to be in step, whatever they hold.
    pub is_vouched: bool,
    /// The last four bytes, newest lowest.
    recent: u32,
    partial: Frame,
    len: usize,
    partial_offset: u64,
}

impl Port {
    pub fn new(framing: Framing) -> Self {
        let has_syncs = framing != Framing::Memory;
        let partial = [0; FRAME];
        Self {
            has_syncs,
            aligned: !has_syncs,
            is_vouched: false,
            recent: 0,
            partial,
            len: 0,
            partial_offset: 0,
        }
    }

    /// Whether it holds the start of a frame, and not just padding or part of a sync.
    pub fn is_inside_frame(&self) -> bool {
        self.aligned && is_written(&self.partial[..self.len])
    }

    pub fn push(&mut self, bytes: &[u8], offset: u64, to: &mut Splitter, sink: &mut dyn FrameSink) {
        let mut at = 0;
        while at < bytes.len() {
            if self.aligned && self.len == 0 {
                let frames = bytes[at..].as_chunks().0;
                let taken = to.frames(frames, offset + at as u64, Ids::VALID, sink);
                at += taken * FRAME;
                if let Some(&[.., a, b, c, d]) = frames[..taken].last() {
                    self.recent = u32::from_be_bytes([a, b, c, d]);
                }
                if self.has_syncs && bytes[at..].starts_with(&FSYNC) {
                    at += FSYNC.len();
                    self.recent = 0;
                    continue;
                }
            }
            if let Some(&byte) = bytes.get(at) {
                self.byte(byte, offset + at as u64, to, sink);
                at += 1;
            }
        }
    }

    fn byte(&mut self, byte: u8, offset: u64, to: &mut Splitter, sink: &mut dyn FrameSink) {
        if self.len == 0 {
            self.partial_offset = offset;
        }
        self.partial[self.len] = byte;
        self.len += 1;
        self.recent = self.recent << 8 | u32::from(byte);
        if self.has_syncs && self.recent.to_be_bytes() == FSYNC {
            if !self.aligned && self.len > FSYNC.len() {
                sink.data(self.partial_offset, None, &self.partial[..self.len - FSYNC.len()]);
            } else if self.aligned && self.len != FSYNC.len() {
                to.interrupt(offset, Marker::Misaligned, sink);
            }
            (self.aligned, self.len) = (true, 0);
        } else if !self.aligned {
            if self.len == FRAME {
                sink.data(self.partial_offset, None, &self.partial);
                self.len = 0;
            }
        } else if self.has_syncs
            && self.len.is_multiple_of(2)
            && self.partial[..self.len].ends_with(&HSYNC)
        {
            self.len -= HSYNC.len();
        } else if self.len == FRAME {
            self.len = 0;
            if self.is_vouched {
                to.frames_in_step(&[self.partial], self.partial_offset, sink);
            } else if to.frames(&[self.partial], self.partial_offset, Ids::VALID, sink) == 0 {
                let barrier = is_barrier(&self.partial);
                let marker = if barrier { Marker::Barrier } else { Marker::Misaligned };
                to.interrupt(self.partial_offset, marker, sink);
                self.aligned = !self.has_syncs;
            }
        }
    }
}
