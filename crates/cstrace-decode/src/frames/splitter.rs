//! Follows the trace ID through whole frames.

use super::unpack::unpack;
use super::{FRAME, Frame, FrameSink, Marker};

pub(super) const NULL_ID: u8 = 0x00;
pub(super) const FLUSH_ID: u8 = 0x7b;
pub(super) const TRIGGER_ID: u8 = 0x7d;
/// Never a source, so that FSYNC and HSYNC cannot be mistaken for data.
pub(super) const INVALID_ID: u8 = 0x7f;

/// How much is gathered for one call of the sink.
const RUN: usize = 4096;

/// Takes whole frames apart, and gathers each run of bytes with one ID.
#[derive(Clone)]
pub(super) struct Splitter {
    id: Option<u8>,
    /// The offset of the frame in which the run begins.
    offset: u64,
    /// The place in that frame of the ID byte that began it, or else zero.
    position: usize,
    /// Has room to spare, so that every copy can be a whole vector.
    run: [u8; RUN + 2 * FRAME],
    len: usize,
}

impl Splitter {
    pub fn new() -> Self {
        Self { id: None, offset: 0, position: 0, run: [0; RUN + 2 * FRAME], len: 0 }
    }

    /// Takes frames up to the first that holds the invalid ID, and returns how many.
    pub fn frames(&mut self, frames: &[Frame], offset: u64, sink: &mut dyn FrameSink) -> usize {
        let mut len = self.len;
        if len == 0 {
            self.offset = offset;
        }
        for (index, frame) in frames.iter().enumerate() {
            let offset = offset + (index * FRAME) as u64;
            if len >= RUN {
                self.len = len;
                self.start_run(offset, sink);
                len = 0;
            }
            let (data, ids) = unpack(frame);
            if ids == 0 {
                self.run[len % RUN..][..FRAME].copy_from_slice(&data);
                len += FRAME - 1;
                continue;
            }
            // Formatters repeat the ID every few frames.
            if ids == 1 && Some(frame[0] >> 1) == self.id {
                let data = (u128::from_le_bytes(data) >> 8).to_le_bytes();
                self.run[len % RUN..][..FRAME].copy_from_slice(&data);
                len += FRAME - 2;
                continue;
            }
            self.len = len;
            if !self.frame_with_ids(frame, data, ids, offset, sink) {
                return index;
            }
            len = self.len;
        }
        self.len = len;
        frames.len()
    }

    #[inline(always)]
    fn frame_with_ids(
        &mut self,
        frame: &Frame,
        data: Frame,
        ids: u16,
        offset: u64,
        sink: &mut dyn FrameSink,
    ) -> bool {
        let positions = || {
            let rest = std::iter::successors(Some(ids), |ids| Some(ids & ids.wrapping_sub(1)));
            rest.take_while(|&ids| ids != 0).map(|ids| ids.trailing_zeros() as usize % FRAME)
        };
        if positions().any(|at| frame[at] >> 1 == INVALID_ID) {
            return false;
        }
        let data = u128::from_le_bytes(data);
        let mut from = 0;
        for at in positions() {
            self.append(data, from, at);
            from = at + 1;
            let id = Some(frame[at] >> 1);
            if id != self.id {
                if from < FRAME - 1 && frame[FRAME - 1] >> (at / 2) & 1 != 0 {
                    self.append(data, from, from + 1);
                    from += 1;
                }
                self.start_run(offset, sink);
                (self.id, self.position) = (id, at);
            }
        }
        self.append(data, from, FRAME - 1);
        true
    }

    #[inline(always)]
    fn append(&mut self, data: u128, from: usize, to: usize) {
        self.run[self.len..][..FRAME].copy_from_slice(&(data >> (8 * from)).to_le_bytes());
        self.len += to - from;
    }

    fn start_run(&mut self, offset: u64, sink: &mut dyn FrameSink) {
        self.flush(sink);
        self.offset = offset;
    }

    /// Reports `marker`, after which the ID is unknown.
    pub fn interrupt(&mut self, offset: u64, marker: Marker, sink: &mut dyn FrameSink) {
        self.flush(sink);
        self.id = None;
        sink.marker(offset, marker);
    }

    pub fn flush(&mut self, sink: &mut dyn FrameSink) {
        let run = &self.run[..std::mem::take(&mut self.len)];
        let position = std::mem::take(&mut self.position);
        if !run.is_empty() {
            sink.run(self.offset, position, self.id, run);
        }
    }
}
