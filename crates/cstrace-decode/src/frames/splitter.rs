//! Follows the trace ID through whole frames.

use super::ids::{INVALID_ID, Ids, id_in, is_valid};
use super::unpack::{is_flagged, positions, unpack};
use super::{FRAME, Frame, FrameSink, Marker, wide};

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
    run: Box<[u8; RUN + 2 * FRAME]>,
    len: usize,
}

impl Splitter {
    pub fn new() -> Self {
        Self { id: None, offset: 0, position: 0, run: Box::new([0; _]), len: 0 }
    }

    /// The ID in force.
    pub fn id(&self) -> Option<u8> {
        self.id
    }

    /// Takes frames up to the first that brings in an ID that is not `expected`. Returns how many.
    pub fn frames(
        &mut self,
        frames: &[Frame],
        offset: u64,
        expected: Ids,
        sink: &mut dyn FrameSink,
    ) -> usize {
        if self.len == 0 {
            self.offset = offset;
        }
        let mut taken = 0;
        while let Some(frame) = frames.get(taken) {
            let offset = offset + (taken * FRAME) as u64;
            if self.len >= RUN {
                self.start_run(offset, sink);
            }
            let (data, ids) = unpack(frame);
            if ids == 0 || restated(frame, ids, self.id).is_some() {
                taken += self.extend_run(&frames[taken..]);
            } else if positions(ids).all(|at| expected.has(frame[at] >> 1)) {
                self.frame_with_ids(frame, data, ids, offset, sink);
                taken += 1;
            } else {
                break;
            }
        }
        taken
    }

    /// Takes all of `frames`, in which the invalid ID can only be damaged data.
    pub fn frames_in_step(&mut self, frames: &[Frame], offset: u64, sink: &mut dyn FrameSink) {
        for (mut frame, offset) in frames.iter().copied().zip((offset..).step_by(FRAME)) {
            if !is_valid(&frame) {
                self.resume(offset, self.id, sink);
                let even = frame.iter_mut().step_by(2);
                even.filter(|byte| id_in(**byte) == Some(INVALID_ID)).for_each(|byte| *byte &= !1);
            }
            self.frames(&[frame], offset, Ids::VALID, sink);
        }
    }

    /// Takes frames until one changes the ID or the run is full. Returns how many.
    ///
    /// Never inlined, so that the loop has the registers to itself.
    #[inline(never)]
    fn extend_run(&mut self, frames: &[Frame]) -> usize {
        let room = &mut self.run[self.len..RUN];
        let (taken, len) = self.id.map_or((0, 0), |id| wide::unpack(frames, id, room));
        let (run, mut len, mut rest) = (&mut *self.run, self.len + len, &frames[taken..]);
        while let [frame, later @ ..] = rest
            && len < RUN
        {
            let (data, ids) = unpack(frame);
            run[len..][..FRAME].copy_from_slice(&data);
            if ids != 0 {
                let Some(at) = restated(frame, ids, self.id) else { break };
                let (data, before) = (u128::from_le_bytes(data), (1 << (8 * at)) - 1);
                let closed = data & before | data >> 8 & !before;
                run[len..][..FRAME].copy_from_slice(&closed.to_le_bytes());
                len += FRAME - 2;
            } else {
                len += FRAME - 1;
            }
            rest = later;
        }
        self.len = len;
        frames.len() - rest.len()
    }

    #[inline(always)]
    fn frame_with_ids(
        &mut self,
        frame: &Frame,
        data: Frame,
        ids: u16,
        offset: u64,
        sink: &mut dyn FrameSink,
    ) {
        let data = u128::from_le_bytes(data);
        let mut from = 0;
        for at in positions(ids) {
            self.append(data, from, at);
            from = at + 1;
            let id = Some(frame[at] >> 1);
            if id != self.id {
                if from < FRAME - 1 && is_flagged(frame, at) {
                    self.append(data, from, from + 1);
                    from += 1;
                }
                self.start_run(offset, sink);
                (self.id, self.position) = (id, at);
            }
        }
        self.append(data, from, FRAME - 1);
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
        self.finish(sink);
        sink.marker(offset, marker);
    }

    /// Reports damage, after which the data is that of `id`.
    pub fn resume(&mut self, offset: u64, id: Option<u8>, sink: &mut dyn FrameSink) {
        self.interrupt(offset, Marker::Misaligned, sink);
        self.id = id;
    }

    /// Passes on what it has, and forgets the ID.
    pub fn finish(&mut self, sink: &mut dyn FrameSink) {
        self.flush(sink);
        self.id = None;
    }

    pub fn flush(&mut self, sink: &mut dyn FrameSink) {
        let run = &self.run[..std::mem::take(&mut self.len)];
        let position = std::mem::take(&mut self.position);
        if !run.is_empty() {
            sink.run(self.offset, position, self.id, run);
        }
    }
}

/// The place of the frame's only ID, if that is the `current` one, as it is every few frames.
#[inline(always)]
fn restated(frame: &Frame, ids: u16, current: Option<u8>) -> Option<usize> {
    let at = ids.trailing_zeros() as usize % FRAME;
    (ids >> at == 1 && Some(frame[at] >> 1) == current).then_some(at)
}
