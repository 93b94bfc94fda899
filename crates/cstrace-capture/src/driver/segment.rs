//! A part of one stream, as a worker gets it.

use cstrace_decode::{BlockCache, Cause, Config, Decoder, Event, Memory, Sink};

use crate::Stream;

/// A decoder has seen an address, a context and a timestamp this far after a sync point, and
/// the speculation from before it is resolved.
const SETTLING_BYTES: usize = 512;

/// Something that the container or the frames say between two bytes of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Loss(Cause),
    Trigger,
}

impl Mark {
    pub fn apply(
        self,
        decoder: &mut Decoder,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) {
        match self {
            Self::Loss(cause) => decoder.lose(cause, cache, sink),
            Self::Trigger => decoder.insert(Event::Trigger, cache, sink),
        }
    }
}

#[derive(Clone)]
pub(super) struct Segment {
    pub stream: Stream,
    /// Its place among the stream's segments.
    pub number: u64,
    pub is_last: bool,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Each with the number of `bytes` before it.
    pub marks: Vec<(usize, Mark)>,
    /// The stream's latest mark, in this segment or an earlier one, with its offset.
    latest_mark: Option<(u64, Mark)>,
    /// The bytes just before, from a sync point on.
    lead_in: Vec<u8>,
}

impl Segment {
    pub fn first(stream: Stream, bytes: Vec<u8>) -> Self {
        let (marks, lead_in) = (Vec::new(), Vec::new());
        Self {
            stream,
            number: 0,
            is_last: false,
            offset: 0,
            bytes,
            marks,
            latest_mark: None,
            lead_in,
        }
    }

    /// The empty segment that follows this one.
    pub fn successor(&self, config: &Config, bytes: Vec<u8>) -> Self {
        let settled = &self.bytes[..self.bytes.len().saturating_sub(SETTLING_BYTES)];
        let sync = config.last_sync_point(settled).unwrap_or(self.bytes.len());
        Self {
            number: self.number + 1,
            offset: self.offset + self.bytes.len() as u64,
            latest_mark: self.latest_mark,
            lead_in: self.bytes[sync..].to_vec(),
            ..Self::first(self.stream, bytes)
        }
    }

    pub fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&self.marks[..])
    }

    /// Even an empty segment costs a decoder and a sink.
    pub fn job_weight(&self) -> usize {
        self.weight() + 512
    }

    /// Adds `mark`, unless it is a loss that was just marked here.
    pub fn mark(&mut self, mark: Mark) {
        let here = (self.offset + self.bytes.len() as u64, mark);
        if self.latest_mark.replace(here) != Some(here) || mark == Mark::Trigger {
            self.marks.push((self.bytes.len(), mark));
        }
    }

    /// Brings a new decoder to the state that the true one is likely to be in.
    pub fn lead_in(&self, decoder: &mut Decoder, cache: &mut BlockCache<dyn Memory + '_>) {
        decoder.set_offset(self.offset - self.lead_in.len() as u64);
        decoder.decode(&self.lead_in, cache, &mut |_, _| {});
    }

    pub fn decode<S: Sink>(
        &self,
        decoder: &mut Decoder,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) {
        let mut done = 0;
        for &(at, mark) in &self.marks {
            decoder.decode(&self.bytes[done..at], cache, sink);
            done = at;
            mark.apply(decoder, cache, sink);
        }
        decoder.decode(&self.bytes[done..], cache, sink);
        assert!(!sink.is_full(), "a sink of `Capture::decode` must take every event");
        if self.is_last {
            decoder.finish(cache, sink);
        }
    }
}
