//! Runs of recorded trace.

use std::ops::RangeInclusive;
use std::sync::Arc;

use cstrace_decode::frames::{Deformatter, FrameSink, Framing};

use crate::file::Extent;
use crate::raw::Live;
use crate::{Capture, Container, Result, SourceId};

/// The size of a formatter frame.
pub(crate) const FRAME: usize = 16;

/// The position of a [`Buffer`] in [`Capture::buffers`](crate::Capture::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

/// How a buffer holds its sources' bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As they are. There is only one source.
    Raw,
    /// In formatter frames.
    Framed(Framing),
}

/// One unbroken run of what a trace sink stored. It decodes without any other.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// What the capture calls it.
    pub name: Arc<str>,
    /// How it holds its sources' bytes.
    pub layout: Layout,
    /// The sources that can have written to it.
    pub sources: Arc<[SourceId]>,
    /// Those of them whose trace another buffer holds too, and is decoded from there.
    pub replicated: Vec<SourceId>,
    /// Whether the sink lost trace just before it.
    pub lost_before: bool,
    /// Whether the sink lost trace just after it.
    pub lost_after: bool,
    /// How many more bytes the sink stored, which the recorder did not save.
    pub unsaved: u64,
    /// When its trace was made, in perf's nanoseconds: from the drain before it to its own.
    /// The end is `u64::MAX` if no record says when it was drained.
    pub window: Option<RangeInclusive<u64>>,
    pub(crate) extents: Vec<Extent>,
    /// The pipe that it comes from, in place of any extents.
    pub(crate) live: Option<Arc<Live>>,
}

impl Buffer {
    pub(crate) fn new(
        name: Arc<str>,
        layout: Layout,
        sources: Arc<[SourceId]>,
        extents: Vec<Extent>,
    ) -> Self {
        let (replicated, lost_before, lost_after) = (Vec::new(), false, false);
        let (unsaved, window) = (0, None);
        Self {
            name,
            layout,
            sources,
            replicated,
            lost_before,
            lost_after,
            unsaved,
            window,
            extents,
            live: None,
        }
    }

    /// The files that hold it, one for each of its pieces.
    pub fn files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.extents.iter().map(|extent| extent.file.path.as_path())
    }

    /// Its size in bytes, frames included. That of a [live](crate::Capture::is_live) one grows.
    pub fn size(&self) -> u64 {
        self.extents
            .iter()
            .map(|extent| extent.len)
            .chain(self.live.as_deref().map(Live::len))
            .sum()
    }

    /// Fills `into` from `offset` on, and returns the part that the buffer had bytes for.
    pub fn read_at<'a>(&self, mut offset: u64, into: &'a mut [u8]) -> Result<&'a [u8]> {
        let mut filled = 0;
        for extent in &self.extents {
            let len = extent.len.saturating_sub(offset).min((into.len() - filled) as u64) as usize;
            if len != 0 {
                extent.file.read_at(extent.offset + offset, &mut into[filled..][..len])?;
            }
            filled += len;
            offset = offset.saturating_sub(extent.len);
        }
        Ok(&into[..filled])
    }

    /// The end of its last frame that was written. Memory after that holds zeros.
    fn written(&self) -> Result<u64> {
        let (mut written, mut blank) = (0, self.size() / FRAME as u64);
        // Most buffers are full, and so take one look.
        let mut frames = blank;
        while written < blank {
            let mut bytes = [0; 16 * FRAME];
            match self.read_at((frames - 1) * FRAME as u64, &mut bytes)?.iter().any(|&it| it != 0) {
                true => written = frames,
                false => blank = frames - 1,
            }
            frames = (written + blank).div_ceil(2);
        }
        Ok(written * FRAME as u64)
    }

    /// Gives all of the buffer to `sink` a frame at a time, so that offsets are exact.
    ///
    /// A raw buffer's bytes come under the ID `raw_id`. After each piece, `proceed` can stop it.
    pub fn list<S: FrameSink>(
        &self,
        layout: Layout,
        raw_id: u8,
        sink: &mut S,
        proceed: impl Fn(&S) -> bool,
    ) -> Result<()> {
        self.split(layout.deformatter(), raw_id, FRAME, sink, proceed)
    }

    /// The same, `step` bytes at a time.
    pub(crate) fn split<S: FrameSink>(
        &self,
        mut deformatter: Option<Deformatter>,
        raw_id: u8,
        step: usize,
        sink: &mut S,
        proceed: impl Fn(&S) -> bool,
    ) -> Result<()> {
        let mut piece = vec![0; self.size().min(1 << 16) as usize];
        let mut offset = 0;
        while offset < self.size() && proceed(sink) {
            let bytes = self.read_at(offset, &mut piece)?;
            match &mut deformatter {
                Some(deformatter) => {
                    bytes.chunks(step).for_each(|frames| deformatter.push(frames, sink))
                }
                None => sink.data(offset, Some(raw_id), bytes),
            }
            offset += bytes.len() as u64;
        }
        deformatter.iter_mut().for_each(|deformatter| deformatter.finish(sink));
        Ok(())
    }
}

impl Capture {
    /// What removes the frames of `buffer`, if it has any. A pipe is not kept waiting to mend them.
    pub(crate) fn deformatter(&self, buffer: &Buffer) -> Result<Option<Deformatter>> {
        let (ids, size) = (buffer.sources.iter(), buffer.size());
        let ids = ids.filter_map(|&source| self.source(source).trace_id);
        let is_recording = matches!(self.container, Container::PerfData | Container::Simpleperf);
        Ok(match buffer.layout {
            _ if buffer.live.is_some() => buffer.layout.deformatter(),
            Layout::Raw => None,
            // A recording can have thousands of buffers, and none has come over a link.
            Layout::Framed(Framing::Memory) if is_recording => {
                Some(Deformatter::mending(size, ids))
            }
            Layout::Framed(Framing::Memory) => {
                let mut end = [0; Deformatter::END];
                let end =
                    buffer.read_at(buffer.written()?.saturating_sub(end.len() as u64), &mut end)?;
                Some(Deformatter::mending(size, ids).ending_with(end))
            }
            Layout::Framed(framing) => Some(Deformatter::mending_port(framing, ids)),
        })
    }
}

impl Layout {
    fn deformatter(self) -> Option<Deformatter> {
        match self {
            Self::Raw => None,
            Self::Framed(framing) => Some(Deformatter::new(framing)),
        }
    }
}
