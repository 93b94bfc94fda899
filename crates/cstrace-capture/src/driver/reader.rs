//! Decodes streams on demand, a little at a time and in any order.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use cstrace_decode::{BlockCache, Decoder, Event, Policy, Sink};

use super::feed::Feed;
use super::segment::Segment;
use super::{Cache, DecodeOptions, Undecoded};
use crate::{BufferId, Capture, Result, SourceId, Stream};

/// Many streams can be open at once, each with a segment or two.
const LARGEST_SEGMENT: usize = 64 << 10;

/// All the events of a segment that is followed are held at once.
const LARGEST_FOLLOWED: usize = 4 << 10;

/// A stream that would leave more segments than this waiting for the others in its buffer
/// goes on through the frames alone.
const MOST_WAITING: usize = 256;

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
    supply: Rc<RefCell<Supply<'a>>>,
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

/// Takes one buffer out of its frames once, for all the cursors in it.
struct Supply<'a> {
    feed: Feed<'a>,
    /// A queue for each cursor.
    waiting: BTreeMap<SourceId, VecDeque<Rc<Segment>>>,
}

impl<'a> Reader<'a> {
    /// Reads nothing yet. The number of threads in `options` is not used.
    pub fn new(capture: &'a Capture, options: &DecodeOptions) -> Self {
        let segment_bytes = options.segment_bytes.clamp(1, LARGEST_SEGMENT);
        Self { capture, policy: options.policy, segment_bytes, cache: None }
    }

    /// Finds every stream, and decodes each until its sink is [full](Sink::is_full).
    ///
    /// `done` takes the sinks back in the order of their streams.
    pub fn survey<S: Sink>(
        &mut self,
        mut new_sink: impl FnMut(Stream) -> S,
        mut done: impl FnMut(Stream, S),
    ) -> Result<Undecoded> {
        let mut feed = Feed::new(self.capture, 0..self.capture.buffers.len(), self.segment_bytes);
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
                    place.enter(Rc::new(segment));
                    place.advance(self.cache(stream), sink);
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
        let feed = Feed::new(self.capture, buffer.0..buffer.0 + 1, self.segment_bytes);
        let waiting = sources.iter().map(|&source| (source, VecDeque::new())).collect();
        let supply = Rc::new(RefCell::new(Supply { feed, waiting }));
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
            let mut supply = self.supply.borrow_mut();
            let queue = supply.waiting.get_mut(&self.stream.source);
            if let Some(segment) = queue.and_then(VecDeque::pop_front) {
                return Ok(Some(segment));
            }
            if supply.waiting.values().map(VecDeque::len).sum::<usize>() > MOST_WAITING {
                drop(supply);
                *self = self.clone();
                continue;
            }
            let job = supply.feed.next_job(&mut Vec::new())?;
            if job.is_empty() {
                return Ok(None);
            }
            for segment in job {
                if let Some(queue) = supply.waiting.get_mut(&segment.stream.source) {
                    queue.push_back(Rc::new(segment));
                }
            }
        }
    }
}

impl Clone for Cursor<'_> {
    fn clone(&self) -> Self {
        let (shared, source) = (self.supply.borrow(), self.stream.source);
        let waiting = [(source, shared.waiting[&source].clone())].into();
        let supply = Rc::new(RefCell::new(Supply { feed: shared.feed.clone(), waiting }));
        Self { stream: self.stream, supply, place: self.place.clone() }
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        self.supply.borrow_mut().waiting.remove(&self.stream.source);
    }
}
