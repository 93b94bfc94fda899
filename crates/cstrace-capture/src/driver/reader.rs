//! Decodes streams on demand, a little at a time and in any order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cstrace_decode::{BlockCache, Decoder, Event, Policy, Sink};

use super::feed::Feed;
use super::segment::Segment;
use super::supply::{Next, Supply};
use super::{Cache, DecodeOptions, Undecoded, threads};
use crate::error::InFile;
use crate::{BufferId, Capture, Result, SourceId, Stop, Stream};

/// Many streams can be open at once, each with a segment or two.
const LARGEST_SEGMENT: usize = 64 << 10;

/// All the events of a segment that is followed are held at once.
const LARGEST_FOLLOWED: usize = 4 << 10;

/// Decodes streams on the calling thread, as far as the caller wants each time.
pub struct Reader<'a> {
    capture: &'a Capture,
    policy: Policy,
    segment_bytes: usize,
    cache: Option<Cache<'a>>,
}

/// A place in one stream. A clone reads on by itself, which is how to look ahead.
pub struct Cursor<'a> {
    stream: Stream,
    supply: Rc<RefCell<Supply<'a, Rc<Segment>>>>,
    place: Place,
}

#[derive(Clone)]
struct Place {
    decoder: Decoder,
    segment: Option<Rc<Segment>>,
    /// How many of the segment's bytes and marks are done.
    bytes: usize,
    marks: usize,
    has_ended: bool,
}

impl<'a> Reader<'a> {
    /// Reads nothing yet. The number of threads in `options` is not used.
    pub fn new(capture: &'a Capture, options: &DecodeOptions) -> Self {
        let segment_bytes = options.segment_bytes.clamp(1, LARGEST_SEGMENT);
        Self { capture, policy: options.policy, segment_bytes, cache: None }
    }

    /// Does `task` for each number below `count`, with a reader for each thread of `options`.
    /// The results are in order.
    pub fn in_parallel<T: Send>(
        capture: &'a Capture,
        options: &DecodeOptions,
        count: usize,
        task: impl Fn(&mut Self, usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (next, stop) = (AtomicUsize::new(0), Stop::current());
        let work = || {
            let mut reader = Self::new(capture, options);
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let numbers = numbers.take_while(|&number| number < count);
            let done = numbers.map(|number| Ok((number, task(&mut reader, number)?)));
            stop.during(|| done.collect::<Result<Vec<_>>>())
        };
        let mut done = Vec::new();
        for share in threads::run(options.threads.min(count), work).in_file(capture.path())? {
            done.extend(share?);
        }
        done.sort_by_key(|(number, _)| *number);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Finds every stream, and decodes each until its sink is [full](Sink::is_full).
    ///
    /// `done` takes the sinks back in the order of their streams.
    pub fn survey<S: Sink>(
        &mut self,
        new_sink: impl FnMut(Stream) -> S,
        done: impl FnMut(Stream, S),
    ) -> Result<Undecoded> {
        self.survey_buffers(0..self.capture.buffers.len(), new_sink, done)
    }

    /// [`Self::survey`] of the buffers at some positions.
    pub fn survey_buffers<S: Sink>(
        &mut self,
        buffers: Range<usize>,
        mut new_sink: impl FnMut(Stream) -> S,
        mut done: impl FnMut(Stream, S),
    ) -> Result<Undecoded> {
        let mut feed = Feed::new(self.capture, buffers, self.segment_bytes);
        let (mut open, mut spare) = (BTreeMap::<Stream, (Place, S)>::new(), Vec::new());
        while let job = feed.next_job(&mut spare)?
            && !job.is_empty()
        {
            for segment in job {
                let stream = segment.stream;
                while let Some(entry) = open.first_entry()
                    && entry.key().buffer != stream.buffer
                {
                    done(*entry.key(), entry.remove().1);
                }
                let (place, sink) =
                    open.entry(stream).or_insert_with(|| (self.start(stream), new_sink(stream)));
                if sink.is_full() {
                    spare.push(segment.bytes);
                } else {
                    let segment = Rc::new(segment);
                    place.enter(segment.clone());
                    place.advance(self.cache(stream), sink);
                    place.segment = None;
                    spare.extend(Rc::into_inner(segment).map(|segment| segment.bytes));
                }
            }
        }
        open.into_iter().for_each(|(stream, (_, sink))| done(stream, sink));
        Ok(feed.take_undecoded())
    }

    /// Gives `each` every stream's events in the order that their bytes arrive, and as soon as
    /// they do. This reads each byte once, so it serves a [live](Capture::is_live) capture.
    pub fn follow<E: From<crate::Error>>(
        &mut self,
        mut each: impl FnMut(Stream, &[(u64, Event)]) -> Result<(), E>,
    ) -> Result<Undecoded, E> {
        let segment_bytes = self.segment_bytes.min(LARGEST_FOLLOWED);
        let mut feed = Feed::new(self.capture, 0..self.capture.buffers.len(), segment_bytes);
        let (mut places, mut events) = (BTreeMap::new(), Vec::new());
        while let job = feed.next_job(&mut Vec::new())?
            && !job.is_empty()
        {
            for segment in job {
                let stream = segment.stream;
                let place = places.entry(stream).or_insert_with(|| self.start(stream));
                place.enter(Rc::new(segment));
                events.clear();
                place.advance(self.cache(stream), &mut events);
                each(stream, &events)?;
            }
        }
        self.capture.verify_images()?;
        Ok(feed.take_undecoded())
    }

    /// A cursor at the start of the stream of each of `sources` in `buffer`.
    ///
    /// They must be streams that [`Self::survey`] found, each named once.
    pub fn open(&self, buffer: BufferId, sources: &[SourceId]) -> Vec<Cursor<'a>> {
        let supply = Supply::new(self.capture, buffer, sources.iter().copied(), self.segment_bytes);
        let supply = Rc::new(RefCell::new(supply));
        let streams = sources.iter().map(|&source| Stream { buffer, source });
        let cursor = |stream| Cursor { stream, supply: supply.clone(), place: self.start(stream) };
        streams.map(cursor).collect()
    }

    /// Decodes until `sink` is [full](Sink::is_full) or the stream has ended.
    pub fn read<S: Sink>(&mut self, cursor: &mut Cursor<'a>, sink: &mut S) -> Result<()> {
        let cache = self.cache(cursor.stream);
        while !cursor.place.has_ended && !sink.is_full() {
            if cursor.place.segment.is_none() {
                match cursor.next_segment()? {
                    Some(segment) => cursor.place.enter(segment),
                    None => cursor.place.end(cache, sink),
                }
            }
            cursor.place.advance(cache, sink);
        }
        Ok(())
    }

    fn start(&self, stream: Stream) -> Place {
        let decoder = Decoder::new(self.capture.config(stream), self.policy);
        Place { decoder, segment: None, bytes: 0, marks: 0, has_ended: false }
    }

    fn cache(&mut self, stream: Stream) -> &mut Cache<'a> {
        let cache = self.cache.get_or_insert_with(|| BlockCache::new(self.capture.memory(stream)));
        cache.memory.stream = stream;
        cache
    }
}

impl Place {
    fn enter(&mut self, segment: Rc<Segment>) {
        (self.segment, self.bytes, self.marks) = (Some(segment), 0, 0);
    }

    /// Decodes to the end of the segment, unless `sink` fills first.
    fn advance<S: Sink>(&mut self, cache: &mut Cache<'_>, sink: &mut S) {
        while let Some(segment) = &self.segment {
            let mark = segment.marks.get(self.marks);
            let end = mark.map_or(segment.bytes.len(), |&(at, _)| at);
            self.bytes += self.decoder.decode(&segment.bytes[self.bytes..end], cache, sink);
            if sink.is_full() {
                return;
            }
            if let Some((_, mark)) = mark {
                // A closure is never full, so nothing is left half reported.
                mark.apply(&mut self.decoder, cache, &mut |at, event| sink.event(at, event));
                self.marks += 1;
            } else if segment.is_last {
                self.end(cache, sink);
            } else {
                self.segment = None;
            }
        }
    }

    fn end(&mut self, cache: &mut Cache<'_>, sink: &mut dyn Sink) {
        self.decoder.finish(cache, &mut |at, event| sink.event(at, event));
        (self.segment, self.has_ended) = (None, true);
    }
}

impl Cursor<'_> {
    /// Its stream.
    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// Whether every event has been read.
    pub fn has_ended(&self) -> bool {
        self.place.has_ended
    }

    fn next_segment(&mut self) -> Result<Option<Rc<Segment>>> {
        loop {
            let next = self.supply.borrow_mut().next(self.stream.source, &mut Vec::new())?;
            match next {
                Next::Segment(segment) => return Ok(Some(segment)),
                Next::End => return Ok(None),
                Next::TooFarAhead => *self = self.clone(),
            }
        }
    }
}

impl Clone for Cursor<'_> {
    fn clone(&self) -> Self {
        let supply = Rc::new(RefCell::new(self.supply.borrow().fork(self.stream.source)));
        Self { stream: self.stream, supply, place: self.place.clone() }
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        self.supply.borrow_mut().close(self.stream.source);
    }
}
