//! Takes one buffer out of its frames once, for all the streams that are read from it.

use std::collections::{BTreeMap, VecDeque};

use super::feed::Feed;
use super::segment::Segment;
use crate::{BufferId, Capture, Result, SourceId};

/// A stream that would leave more segments than this waiting for the others in its buffer
/// goes on through the frames alone.
const MOST_WAITING: usize = 256;

/// `T` holds a segment.
pub(super) struct Supply<'a, T> {
    feed: Feed<'a>,
    /// A queue for each stream.
    waiting: BTreeMap<SourceId, VecDeque<T>>,
}

/// What a [`Supply`] has for a stream.
pub(super) enum Next<T> {
    Segment(T),
    End,
    /// It must [fork](Supply::fork) to get more.
    TooFarAhead,
}

impl<'a, T: From<Segment> + Clone> Supply<'a, T> {
    pub fn new(
        capture: &'a Capture,
        buffer: BufferId,
        sources: impl Iterator<Item = SourceId>,
        segment_bytes: usize,
    ) -> Self {
        let feed = Feed::new(capture, buffer.0..buffer.0 + 1, segment_bytes);
        Self { feed, waiting: sources.map(|source| (source, VecDeque::new())).collect() }
    }

    pub fn next(&mut self, source: SourceId, spare: &mut Vec<Vec<u8>>) -> Result<Next<T>> {
        loop {
            if let Some(segment) = self.waiting.get_mut(&source).and_then(VecDeque::pop_front) {
                return Ok(Next::Segment(segment));
            }
            if self.waiting.values().map(VecDeque::len).sum::<usize>() > MOST_WAITING {
                return Ok(Next::TooFarAhead);
            }
            let job = self.feed.next_job(spare)?;
            if job.is_empty() {
                return Ok(Next::End);
            }
            for segment in job {
                match self.waiting.get_mut(&segment.stream.source) {
                    Some(queue) => queue.push_back(segment.into()),
                    None => self.feed.ignore(segment.stream.source),
                }
            }
        }
    }

    /// A supply of `source` alone, from where this one is.
    pub fn fork(&self, source: SourceId) -> Self {
        let mut feed = self.feed.clone();
        self.waiting.keys().filter(|&&other| other != source).for_each(|&other| feed.ignore(other));
        Self { feed, waiting: [(source, self.waiting[&source].clone())].into() }
    }

    /// Keeps nothing more for `source`.
    pub fn close(&mut self, source: SourceId) {
        self.waiting.remove(&source);
    }
}
