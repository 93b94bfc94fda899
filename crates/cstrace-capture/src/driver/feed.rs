//! Reads the buffers in order, removes frames, and cuts each stream into segments.

use std::collections::VecDeque;
use std::mem::{replace, swap, take};
use std::ops::Range;

use cstrace_decode::Cause;
use cstrace_decode::frames::{Deformatter, FrameSink, Marker};

use super::Undecoded;
use super::segment::{Mark, Segment};
use crate::file::Mapped;
use crate::{BufferId, Capture, Layout, Protocol, Result, SourceId, Stop, Stream};

/// Frames are read in pieces that stay in a core's cache.
const PIECE: usize = 64 << 10;

/// Spares the streams of many small buffers from growing a few bytes at a time.
const FIRST_CAPACITY: usize = 2 << 10;
const MOST_RESERVED: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Feed<'a> {
    /// The buffer after the last to read.
    end: usize,
    /// How much of the current buffer has been read.
    offset: u64,
    deformatter: Option<Deformatter>,
    piece: Vec<u8>,
    router: Router<'a>,
    stop: Stop,
}

impl<'a> Feed<'a> {
    pub fn new(capture: &'a Capture, buffers: Range<usize>, segment_bytes: usize) -> Self {
        let router = Router {
            capture,
            segment_bytes,
            buffer: BufferId(buffers.start),
            routes: [Route::Unseen; 128],
            open: Vec::new(),
            loss: None,
            is_written: false,
            ready: VecDeque::new(),
            ready_weight: 0,
            spare: Vec::new(),
            undecoded: Undecoded::default(),
        };
        let stop = Stop::current();
        Self { end: buffers.end, offset: 0, deformatter: None, piece: Vec::new(), router, stop }
    }

    /// The next segments, together about as large as a full one. Empty at the end.
    pub fn next_job(&mut self, spare: &mut Vec<Vec<u8>>) -> Result<Vec<Segment>> {
        if Mapped::is_any_lost() {
            self.router.capture.verify_images()?;
        }
        swap(&mut self.router.spare, spare);
        while self.router.buffer.0 < self.end && !self.router.has_job() {
            self.read()?;
        }
        swap(&mut self.router.spare, spare);
        Ok(self.router.take_job())
    }

    /// Drops what the current buffer has of `source`, if that has appeared.
    pub fn ignore(&mut self, source: SourceId) {
        let Router { routes, open, .. } = &mut self.router;
        for route in routes {
            if let Route::Open(at) = *route
                && open[at].stream.source == source
            {
                (*route, open[at].bytes) = (Route::Replicated, Vec::new());
            }
        }
    }

    pub fn take_undecoded(&mut self) -> Undecoded {
        take(&mut self.router.undecoded)
    }

    fn read(&mut self) -> Result<()> {
        let router = &mut self.router;
        self.stop.check(router.capture.path())?;
        let buffer = router.capture.buffer(router.buffer);
        if self.offset == 0 {
            self.deformatter = router.capture.deformatter(buffer)?;
            router.loss = buffer.lost_before.then_some(Cause::BufferFull);
        }
        let most = PIECE.min(router.segment_bytes);
        let left = buffer.size() - self.offset;
        let len = if buffer.live.is_some() { most } else { left.min(most as u64) as usize };
        self.piece.resize(len.max(self.piece.len()), 0);
        let bytes = match &buffer.live {
            Some(live) => live.read(&mut self.piece[..len])?,
            None => buffer.read_at(self.offset, &mut self.piece[..len])?,
        };
        match &mut self.deformatter {
            Some(deformatter) => deformatter.push(bytes, router),
            None if bytes.is_empty() => {}
            None => router.data(self.offset, Some(0), bytes),
        }
        self.offset += bytes.len() as u64;
        if buffer.live.is_some() && !bytes.is_empty() {
            router.cut_all();
        } else if buffer.live.is_some() || len as u64 == left {
            self.deformatter.iter_mut().for_each(|deformatter| deformatter.finish(router));
            router.finish_buffer();
            self.offset = 0;
        }
        Ok(())
    }
}

/// Where the bytes of a trace ID go.
#[derive(Clone, Copy)]
enum Route {
    Unseen,
    /// To this place among the open segments.
    Open(usize),
    Unsupported(SourceId),
    Replicated,
    Unknown,
}

#[derive(Clone)]
struct Router<'a> {
    capture: &'a Capture,
    segment_bytes: usize,
    buffer: BufferId,
    routes: [Route; 128],
    /// The newest segment of each stream that has appeared in the buffer.
    open: Vec<Segment>,
    /// A loss that streams yet to appear have suffered too. Idle sources are spared it.
    loss: Option<Cause>,
    /// Whether the bytes with no ID since the last loss were more than zeros.
    is_written: bool,
    /// Segments that no job has taken yet. All the streams of a buffer end at once.
    ready: VecDeque<Segment>,
    ready_weight: usize,
    spare: Vec<Vec<u8>>,
    undecoded: Undecoded,
}

impl Router<'_> {
    fn route(&mut self, id: u8) -> Route {
        let slot = usize::from(id & 0x7f);
        if let Route::Unseen = self.routes[slot] {
            let (capture, buffer) = (self.capture, self.capture.buffer(self.buffer));
            let has_id = |source: &&SourceId| {
                buffer.layout == Layout::Raw || capture.source(**source).trace_id == Some(id)
            };
            self.routes[slot] = match buffer.sources.iter().find(has_id) {
                Some(&source) => self.route_to(source),
                None => Route::Unknown,
            };
        }
        self.routes[slot]
    }

    fn route_to(&mut self, source: SourceId) -> Route {
        if self.capture.buffer(self.buffer).replicated.contains(&source) {
            return Route::Replicated;
        }
        if let Protocol::Unsupported { .. } = self.capture.source(source).protocol {
            return Route::Unsupported(source);
        }
        let mut segment =
            Segment::first(Stream { buffer: self.buffer, source }, self.empty_bytes());
        self.loss.into_iter().for_each(|cause| segment.mark(Mark::Loss(cause)));
        self.open.push(segment);
        Route::Open(self.open.len() - 1)
    }

    fn empty_bytes(&mut self) -> Vec<u8> {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        bytes.reserve(FIRST_CAPACITY);
        bytes
    }

    /// Makes all the room that a segment can need. Growing in steps would touch twice the memory.
    #[cold]
    fn enlarge(&mut self, at: usize) {
        let most = self.segment_bytes.min(MOST_RESERVED) + PIECE.min(self.segment_bytes);
        let most = self.capture.buffer(self.buffer).size().min(most as u64) as usize;
        let bytes = &mut self.open[at].bytes;
        bytes.reserve_exact(most.saturating_sub(bytes.len()));
    }

    fn cut_if_full(&mut self, at: usize) {
        if self.open[at].weight() >= self.segment_bytes {
            self.cut(at);
        }
    }

    /// Makes segments of whatever has arrived.
    fn cut_all(&mut self) {
        for at in 0..self.open.len() {
            if self.open[at].weight() != 0 {
                self.cut(at);
            }
        }
    }

    fn cut(&mut self, at: usize) {
        let bytes = self.empty_bytes();
        let successor = self.open[at].successor(self.capture.config(self.open[at].stream), bytes);
        let full = replace(&mut self.open[at], successor);
        self.submit(full);
    }

    fn submit(&mut self, segment: Segment) {
        self.ready_weight += segment.job_weight();
        self.ready.push_back(segment);
    }

    /// Live trace does not wait for a job to fill.
    fn has_job(&self) -> bool {
        let is_live = self.capture.buffer(self.buffer).live.is_some();
        self.ready_weight >= if is_live { 1 } else { self.segment_bytes }
    }

    fn take_job(&mut self) -> Vec<Segment> {
        let (mut job, before) = (Vec::new(), self.ready_weight);
        while before - self.ready_weight < self.segment_bytes
            && let Some(segment) = self.ready.pop_front()
        {
            self.ready_weight -= segment.job_weight();
            job.push(segment);
        }
        job
    }

    fn mark(&mut self, at: usize, mark: Mark) {
        self.open[at].mark(mark);
        self.cut_if_full(at);
    }

    fn mark_all(&mut self, mark: Mark) {
        (0..self.open.len()).for_each(|at| self.mark(at, mark));
    }

    fn lose(&mut self, cause: Cause) {
        (self.loss, self.is_written) = (Some(cause), false);
        self.mark_all(Mark::Loss(cause));
    }

    fn finish_buffer(&mut self) {
        let buffer = self.capture.buffer(self.buffer);
        if buffer.lost_after {
            self.lose(Cause::BufferFull);
        }
        if self.loss.is_some() && self.open.is_empty() {
            // No source spoke, yet the loss must be reported.
            let _ = buffer.sources.iter().find(|&&id| matches!(self.route_to(id), Route::Open(_)));
        }
        for mut segment in take(&mut self.open) {
            segment.is_last = true;
            self.submit(segment);
        }
        (self.routes, self.is_written) = ([Route::Unseen; 128], false);
        self.buffer.0 += 1;
    }
}

impl FrameSink for Router<'_> {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        let len = bytes.len() as u64;
        let Some(id) = id else {
            // Memory that was never written holds zeros.
            let zeros = bytes.iter().take_while(|&&byte| byte == 0 && !self.is_written).count();
            self.is_written |= zeros != bytes.len();
            self.undecoded.without_id += len - zeros as u64;
            return;
        };
        match self.route(id) {
            Route::Open(at) => {
                if self.open[at].bytes.spare_capacity_mut().len() < bytes.len() {
                    self.enlarge(at);
                }
                self.open[at].bytes.extend_from_slice(bytes);
                self.cut_if_full(at);
            }
            Route::Unsupported(source) => {
                *self.undecoded.unsupported.entry(source).or_default() += len
            }
            Route::Unknown => *self.undecoded.unknown_ids.entry(id).or_default() += len,
            Route::Replicated | Route::Unseen => {}
        }
    }

    fn marker(&mut self, _: u64, marker: Marker) {
        match marker {
            Marker::Trigger(id) => {
                self.undecoded.triggers += 1;
                match id.map(|id| self.route(id)) {
                    Some(Route::Open(at)) => self.mark(at, Mark::Trigger),
                    _ => self.mark_all(Mark::Trigger),
                }
            }
            Marker::Barrier => self.lose(Cause::BufferFull),
            Marker::Misaligned => self.lose(Cause::BadFrame),
            Marker::CutShort => self.lose(Cause::CutShort),
            Marker::Flush => {}
        }
    }
}
