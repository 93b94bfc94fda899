//! Tells an ID that a flipped bit made from one that the formatter wrote.

use super::FRAME;
use super::ids::{INVALID_ID, Ids, stated};
use super::unpack::{is_flagged, positions, unpack};
use crate::protocol::SYNCS;
use crate::scan;

/// Formatters restate the ID well within this many frames.
const LONGEST_RUN: usize = 16;

/// The first ID in a frame that no source has.
pub(super) struct Stray {
    /// Its place in the frame.
    pub at: usize,
    pub id: u8,
    /// The data under it, and then the data of the next frame or so.
    data: [u8; (LONGEST_RUN + 1) * FRAME],
    len: usize,
}

impl Stray {
    /// `frames` are that frame and those after it.
    pub fn find(frames: &[u8], sources: Ids) -> Option<Self> {
        let frames = frames.as_chunks::<FRAME>().0;
        let frame = frames.first()?;
        let mut ids = positions(unpack(frame).1).map(|at| (at, frame[at] >> 1));
        let (at, id) = ids.find(|&(_, id)| !sources.has(id))?;
        let is_late = at < FRAME - 2 && is_flagged(frame, at);
        let bytes = frames.iter().take(LONGEST_RUN).flat_map(|frame| {
            let (data, ids) = unpack(frame);
            (0..FRAME - 1).map(move |at| (ids >> at & 1 == 0).then_some(data[at]))
        });
        // What follows is no sync pattern unless the bytes say so.
        let (mut data, mut filled, mut len) = ([1; _], 0, None);
        for byte in bytes.skip(at + 1 + usize::from(is_late)) {
            match byte {
                _ if len.is_some_and(|len| filled > len + FRAME) => break,
                Some(byte) => (data[filled], filled) = (byte, filled + 1),
                None => _ = len.get_or_insert(filled),
            }
        }
        Some(Self { at, id, data, len: len.unwrap_or(filled) })
    }

    /// Whether it is padding, a flush or a few triggers, as a formatter writes them.
    pub fn is_filler(&self) -> bool {
        let written = self.data[..self.len].iter().filter(|&&byte| byte != 0).count();
        Ids::RESERVED.has(self.id) && (written == 0 || written < 8 && self.first_sync().is_none())
    }

    /// Whether it is a real source, as it comes again in `bytes`, which start with it.
    pub fn is_source(&self, bytes: &[u8]) -> bool {
        let is_free = self.id != INVALID_ID && !Ids::RESERVED.has(self.id);
        is_free && stated(bytes).skip(1).any(|id| id == self.id)
    }

    /// Whether it is damage, given that it is no [source](Self::is_source) that comes again.
    ///
    /// It could be a brief one that the capture does not describe, so that is assumed unless
    /// it would cost a sync point. Such a source would start with its own.
    pub fn is_damage(&self) -> bool {
        match self.id {
            INVALID_ID => true,
            id if Ids::RESERVED.has(id) => !self.is_filler(),
            _ => self.first_sync().is_some_and(|at| at > scan::leading(&self.data, 0)),
        }
    }

    /// The source that the data under it is from, if only one can be. `current` had that before,
    /// and `sources` are those that speak nearby.
    pub fn owner(&self, current: u8, sources: Ids) -> Option<u8> {
        let mut near = (0..7).map(|bit| self.id ^ 1 << bit).filter(|&id| sources.has(id));
        match (near.next(), near.next()) {
            (None, _) => Some(current),
            (only, None) => only,
            _ => None,
        }
    }

    /// Where the first sync packet starts, if that is in the data under it.
    fn first_sync(&self) -> Option<usize> {
        let starts = SYNCS.iter().filter_map(|sync| scan::first_sync(&self.data, sync));
        starts.min().filter(|&at| at < self.len)
    }
}
