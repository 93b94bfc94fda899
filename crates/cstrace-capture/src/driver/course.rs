//! Which streams the driver decodes, and in what order.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::feed::Feed;
use super::segment::Segment;
use super::supply::{Next, Supply};
use super::{Undecoded, lock};
use crate::{Capture, Result, Stop, Stream};

/// The bytes in vectors that are kept for reuse. Fresh ones would cost a page fault every 4 KiB.
const MOST_SPARE: usize = 8 << 20;

/// Which streams [`Capture::decode_course`] decodes, and in what order.
#[derive(Clone, Copy)]
pub struct Course<'c> {
    /// Is asked before each segment. Once it refuses a stream, it must go on doing so.
    pub is_wanted: &'c (dyn Fn(Stream) -> bool + Sync),
    /// Without one, segments come in the order recorded.
    pub guide: Option<&'c dyn Guide>,
}

impl Course<'_> {
    /// That of [`Capture::decode`].
    pub const WHOLE: Course<'static> = Course { is_wanted: &|_| true, guide: None };
}

/// Chooses the stream of each segment. Earlier segments can still be unmerged when it is asked.
pub trait Guide: Sync {
    /// Its streams, in order. They must be among those that
    /// [`Reader::survey`](crate::Reader::survey) finds.
    fn streams(&self) -> &[Stream];

    /// The position among them of one that has not ended, or `None` to stop.
    fn next(&self) -> Option<usize>;

    /// The stream that it has just chosen has no more segments after that one.
    fn ended(&self, position: usize);
}

/// Makes the driver's jobs.
pub(super) struct Jobs<'a> {
    capture: &'a Capture,
    course: Course<'a>,
    segment_bytes: usize,
    stop: Stop,
    /// Byte vectors that any worker is done with.
    spare: Vec<Vec<u8>>,
    /// Without a guide.
    feed: Feed<'a>,
    /// With one: for each stream that has not ended, in the buffers that are open.
    supplies: FxHashMap<Stream, Arc<Mutex<Supply<'a, Segment>>>>,
}

impl<'a> Jobs<'a> {
    pub fn new(capture: &'a Capture, course: Course<'a>, segment_bytes: usize) -> Self {
        let feed = Feed::new(capture, 0..capture.buffers.len(), segment_bytes);
        let (stop, spare, supplies) = (Stop::current(), Vec::new(), FxHashMap::default());
        Self { capture, course, segment_bytes, stop, spare, feed, supplies }
    }

    /// The next segments. Empty at the end.
    pub fn next(&mut self, spare: &mut Vec<Vec<u8>>) -> Result<Vec<Segment>> {
        self.spare.append(spare);
        let mut room = 0;
        self.spare.retain(|bytes| {
            room += bytes.capacity();
            room <= MOST_SPARE
        });
        if let Some(guide) = self.course.guide {
            return self.next_guided(guide);
        }
        loop {
            let mut job = self.feed.next_job(&mut self.spare)?;
            let has_ended = job.is_empty();
            let unwanted = job.extract_if(.., |segment| !(self.course.is_wanted)(segment.stream));
            self.spare.extend(unwanted.map(|segment| segment.bytes));
            if has_ended || !job.is_empty() {
                return Ok(job);
            }
        }
    }

    pub fn take_undecoded(&mut self) -> Undecoded {
        self.feed.take_undecoded()
    }

    fn next_guided(&mut self, guide: &dyn Guide) -> Result<Vec<Segment>> {
        let (mut job, mut weight) = (Vec::new(), 0);
        while weight < self.segment_bytes
            && let Some(position) = guide.next()
        {
            self.stop.check(self.capture.path())?;
            let stream = guide.streams()[position];
            let mut supply = self
                .supplies
                .remove(&stream)
                .unwrap_or_else(|| self.open(guide.streams(), position));
            let mut segment = None;
            while segment.is_none() && (self.course.is_wanted)(stream) {
                let next = lock(&supply).next(stream.source, &mut self.spare)?;
                match next {
                    Next::Segment(next) => segment = Some(next),
                    Next::End => break,
                    Next::TooFarAhead => {
                        let own = lock(&supply).fork(stream.source);
                        lock(&supply).close(stream.source);
                        supply = Arc::new(Mutex::new(own));
                    }
                }
            }
            if segment.as_ref().is_some_and(|segment| !segment.is_last) {
                self.supplies.insert(stream, supply);
            } else {
                lock(&supply).close(stream.source);
                guide.ended(position);
            }
            weight += segment.as_ref().map_or(0, Segment::job_weight);
            job.extend(segment);
        }
        Ok(job)
    }

    /// Opens the buffer of the stream at `position`, for its other streams too.
    fn open(&mut self, streams: &[Stream], position: usize) -> Arc<Mutex<Supply<'a, Segment>>> {
        let stream = streams[position];
        let is_fellow = |other: &&Stream| other.buffer == stream.buffer;
        let earlier = streams[..position].iter().rev().take_while(is_fellow);
        let others = earlier.chain(streams[position + 1..].iter().take_while(is_fellow));
        let sources = others.clone().chain([&stream]).map(|stream| stream.source);
        let supply = Supply::new(self.capture, stream.buffer, sources, self.segment_bytes);
        let supply = Arc::new(Mutex::new(supply));
        self.supplies.extend(others.map(|&other| (other, supply.clone())));
        supply
    }
}
