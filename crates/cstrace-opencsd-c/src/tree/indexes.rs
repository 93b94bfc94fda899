//! Where in the frames each of a source's recent bytes was.

use cstrace_opencsd::demux::{FRAME, PAYLOAD};

/// A batch, and as much before it for the elements that speculation holds back.
const KEPT: usize = 2 * super::BATCH;

/// Maps offsets in a source's own stream to the client's indexes. Without frames they are equal.
#[derive(Default)]
pub struct Indexes {
    /// Empty until there are frames. Has room to spare, so that a frame is always written whole.
    ring: Vec<u32>,
    /// The offset of the next byte to be expected.
    end: u64,
}

impl Indexes {
    /// Notes that the next `len` bytes lie in frames from `index` on, and returns their offset.
    pub fn expect(&mut self, mut index: u32, len: usize) -> u64 {
        self.ring.resize(KEPT + FRAME, 0);
        for start in (0..len).step_by(PAYLOAD) {
            let at = (self.end as usize).wrapping_add(start) % KEPT;
            let frame: [u32; FRAME] = std::array::from_fn(|byte| index.wrapping_add(byte as u32));
            self.ring[at..at + FRAME].copy_from_slice(&frame);
            if at + FRAME > KEPT {
                self.ring.copy_within(KEPT..at + FRAME, 0);
            }
            index = index.wrapping_add(FRAME as u32);
        }
        self.end += len as u64;
        self.end - len as u64
    }

    /// The index of a recent `offset`.
    #[inline(always)]
    pub fn get(&self, offset: u64) -> u32 {
        self.ring.get(offset as usize % KEPT).copied().unwrap_or(offset as u32)
    }

    /// How many of the `len` bytes from `offset` on have consecutive indexes.
    pub fn consecutive(&self, offset: u64, len: usize) -> usize {
        if self.ring.is_empty() {
            return len;
        }
        let index = |at: usize| self.get(offset + at as u64);
        (1..len).find(|&at| index(at) != index(at - 1).wrapping_add(1)).unwrap_or(len)
    }

    /// Whether `offset` is too old for [`Self::get`].
    pub fn has_forgotten(&self, offset: u64) -> bool {
        self.end.saturating_sub(offset) > (KEPT - FRAME) as u64
    }
}
