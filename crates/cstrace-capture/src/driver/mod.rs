//! Decodes a capture on many threads, with the results of one.
//!
//! The [`Feed`](feed::Feed) cuts each stream into segments. A worker that does not have the decoder as the
//! segment before left it guesses: it runs a new decoder from that segment's last sync point.
//! Results are merged in order, and there the guess is compared with the true decoder. In the
//! rare case that they differ, the segment is decoded again. So nothing here depends on what
//! state a protocol keeps across a sync point.
//!
//! A [`Reader`] takes the same segments on one thread, and lets its caller choose the order.

mod course;
mod feed;
mod reader;
mod segment;
mod supply;
mod threads;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Condvar, Mutex, PoisonError};

use cstrace_decode::{BlockCache, Config, Decoder, Policy, Sink, Tally};

use crate::error::{Error, InFile};
use crate::{Capture, CaptureMemory, SourceId, Stream, lock};
use course::Jobs;
pub use course::{Course, Guide};
pub use reader::{Cursor, Reader};
use segment::Segment;

/// How to decode.
#[derive(Clone, Copy, Debug)]
pub struct DecodeOptions {
    /// The most threads to use. Events do not depend on it.
    pub threads: usize,
    /// How much of a stream each sink gets. Events do not depend on it.
    pub segment_bytes: usize,
    /// What to check, and how to recover.
    pub policy: Policy,
}

impl Default for DecodeOptions {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        // A segment and the hot blocks fit in a core's cache together.
        Self { threads, segment_bytes: 256 << 10, policy: Policy::default() }
    }
}

/// What the buffers held besides the streams that were decoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Undecoded {
    /// Bytes that no trace ID was given for, as at the start of a buffer that wrapped.
    pub without_id: u64,
    /// Bytes under each trace ID that no source has.
    pub unknown_ids: BTreeMap<u8, u64>,
    /// Bytes of each source whose protocol is not supported.
    pub unsupported: BTreeMap<SourceId, u64>,
    /// Trigger markers.
    pub triggers: u64,
}

impl std::ops::AddAssign for Undecoded {
    fn add_assign(&mut self, other: Self) {
        fn add<K: Ord>(sums: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
            more.into_iter().for_each(|(key, bytes)| *sums.entry(key).or_default() += bytes);
        }
        self.without_id += other.without_id;
        add(&mut self.unknown_ids, other.unknown_ids);
        add(&mut self.unsupported, other.unsupported);
        self.triggers += other.triggers;
    }
}

/// What [`Capture::decode_tallied`] gives besides the sinks.
pub enum Tallied<S> {
    /// Ranges that a thread counted.
    Ranges(Tally),
    /// A segment was decoded from a wrong guess, and some of its ranges are in a tally. Adding
    /// what `dropped` counted and subtracting what `whole` did takes them out again.
    Mistake {
        /// The sink that is not merged.
        dropped: S,
        /// A sink that took the same wrong decode with every range as an event.
        whole: S,
    },
}

impl Capture {
    /// Decodes every stream.
    ///
    /// `new_sink` makes a sink for each segment of a stream, and `merge` takes it back, full.
    /// Sinks are merged one at a time and in order, so a stream's events are those of its sinks,
    /// end to end. A sink can be dropped unmerged: it must have no other effect. It must also
    /// never be [full](Sink::is_full).
    pub fn decode<S, E>(
        &self,
        options: &DecodeOptions,
        new_sink: impl Fn(Stream) -> S + Sync,
        merge: impl FnMut(Stream, S) -> Result<(), E> + Send,
    ) -> Result<Undecoded, E>
    where
        S: Sink + Send,
        E: From<Error> + Send,
    {
        self.decode_course(options, Course::WHOLE, |stream, _| new_sink(stream), merge, None)
    }

    /// [`Self::decode`] for sinks that [take tallies](Sink::takes_tallies). The threads call
    /// `tallied` in no order. Only the sum of what it and the sinks get is always the same.
    pub fn decode_tallied<S, E>(
        &self,
        options: &DecodeOptions,
        new_sink: impl Fn(Stream) -> S + Sync,
        merge: impl FnMut(Stream, S) -> Result<(), E> + Send,
        tallied: &(dyn Fn(Tallied<S>) + Sync),
    ) -> Result<Undecoded, E>
    where
        S: Sink + Send,
        E: From<Error> + Send,
    {
        let new_sink = |stream, _| new_sink(stream);
        self.decode_course(options, Course::WHOLE, new_sink, merge, Some(tallied))
    }

    /// [`Self::decode_tallied`] of the streams that `course` chooses. `new_sink` also learns
    /// whether its segment is the stream's first.
    ///
    /// With a guide, only the order within a stream is always the same, and nothing is reported
    /// as [`Undecoded`].
    pub fn decode_course<S, E>(
        &self,
        options: &DecodeOptions,
        course: Course<'_>,
        new_sink: impl Fn(Stream, bool) -> S + Sync,
        merge: impl FnMut(Stream, S) -> Result<(), E> + Send,
        tallied: Option<&(dyn Fn(Tallied<S>) + Sync)>,
    ) -> Result<Undecoded, E>
    where
        S: Sink + Send,
        E: From<Error> + Send,
    {
        let segment_bytes = options.segment_bytes.max(1);
        let jobs = (self.trace_bytes() / segment_bytes as u64).try_into().unwrap_or(usize::MAX);
        let threads = options.threads.min(jobs).max(1);
        let driver = Driver {
            capture: self,
            policy: options.policy,
            new_sink,
            tallied,
            feed: Mutex::new((Jobs::new(self, course, segment_bytes), 0)),
            queue: Mutex::new(Queue { waiting: BTreeMap::new(), next: 0, is_served: false }),
            merge: Mutex::new(merge),
            progress: Mutex::new(Progress {
                merged: 0,
                decoders: HashMap::new(),
                failure: None,
                stopped: false,
            }),
            advanced: Condvar::new(),
            most_ahead: 4 * threads as u64,
        };
        threads::run(threads, || driver.work()).in_file(self.path())?;
        self.verify_images()?;
        let failure = lock(&driver.progress).failure.take();
        failure.map_or_else(|| Ok(lock(&driver.feed).0.take_undecoded()), Err)
    }

    fn config(&self, stream: Stream) -> &Config {
        let config = self.source(stream.source).protocol.config();
        config.expect("the feed only counts the bytes of unsupported sources")
    }
}

type Cache<'a> = BlockCache<CaptureMemory<'a>>;

struct Driver<'a, N, S, M, E> {
    capture: &'a Capture,
    policy: Policy,
    new_sink: N,
    tallied: Option<&'a (dyn Fn(Tallied<S>) + Sync)>,
    /// With the number of the next job.
    feed: Mutex<(Jobs<'a>, u64)>,
    queue: Mutex<Queue<S>>,
    merge: Mutex<M>,
    progress: Mutex<Progress<E>>,
    advanced: Condvar,
    /// How many jobs can be unmerged, which bounds memory.
    most_ahead: u64,
}

struct Queue<S> {
    waiting: BTreeMap<u64, Vec<Decoded<S>>>,
    next: u64,
    /// Whether a worker is merging. The others leave their jobs to it, and go on decoding.
    is_served: bool,
}

struct Progress<E> {
    merged: u64,
    /// The true decoder of each unfinished stream, with the number of the segment it needs next.
    decoders: HashMap<Stream, (u64, Decoder)>,
    failure: Option<E>,
    stopped: bool,
}

struct Decoded<S> {
    segment: Segment,
    /// The decoder that it started with, if that was a guess.
    guess: Option<Box<Decoder>>,
    decoder: Decoder,
    sink: S,
}

/// Wakes the other workers if this one panics.
struct StopOnPanic<'a, E>(&'a Mutex<Progress<E>>, &'a Condvar);

impl<E> Drop for StopOnPanic<'_, E> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(self.0).stopped = true;
            self.1.notify_all();
        }
    }
}

impl<'a, N, S, M, E> Driver<'a, N, S, M, E>
where
    N: Fn(Stream, bool) -> S,
    S: Sink,
    M: FnMut(Stream, S) -> Result<(), E>,
    E: From<Error>,
{
    fn work(&self) {
        let _guard = StopOnPanic(&self.progress, &self.advanced);
        if let Err(error) = self.take_jobs() {
            let mut progress = lock(&self.progress);
            progress.failure.get_or_insert(error);
            progress.stopped = true;
            self.advanced.notify_all();
        }
    }

    fn take_jobs(&self) -> Result<(), E> {
        let mut cache = None;
        let mut spare = Vec::new();
        while let Some((number, job)) = self.next_job(&mut spare)? {
            let cache =
                cache.get_or_insert_with(|| BlockCache::new(self.capture.memory(job[0].stream)));
            let decoded = job.into_iter().map(|segment| self.start(segment, cache)).collect();
            self.merge(number, decoded, cache, &mut spare)?;
            if cache.tally_has_outgrown() {
                self.take_tally(cache);
            }
        }
        if let Some(mut cache) = cache {
            self.take_tally(&mut cache);
        }
        Ok(())
    }

    fn take_tally(&self, cache: &mut Cache<'a>) {
        let tally = cache.take_tally();
        if let Some(tallied) = self.tallied {
            tallied(Tallied::Ranges(tally));
        }
    }

    fn next_job(&self, spare: &mut Vec<Vec<u8>>) -> Result<Option<(u64, Vec<Segment>)>, Error> {
        let (feed, number) = &mut *lock(&self.feed);
        let is_ahead = |progress: &mut Progress<E>| {
            !progress.stopped && *number >= progress.merged + self.most_ahead
        };
        let waited = self.advanced.wait_while(lock(&self.progress), is_ahead);
        if waited.unwrap_or_else(PoisonError::into_inner).stopped {
            return Ok(None);
        }
        let job = feed.next(spare)?;
        *number += 1;
        Ok((!job.is_empty()).then_some((*number - 1, job)))
    }

    fn start(&self, segment: Segment, cache: &mut Cache<'a>) -> Decoded<S> {
        if let Some(decoder) = self.true_decoder(&segment) {
            return self.run(segment, decoder, cache);
        }
        let mut decoder = self.new_decoder(segment.stream);
        cache.memory.stream = segment.stream;
        segment.lead_in(&mut decoder, cache);
        let guess = Some(Box::new(decoder.clone()));
        Decoded { guess, ..self.run(segment, decoder, cache) }
    }

    fn run(&self, segment: Segment, mut decoder: Decoder, cache: &mut Cache<'a>) -> Decoded<S> {
        let mut sink = (self.new_sink)(segment.stream, segment.number == 0);
        cache.memory.stream = segment.stream;
        segment.decode(&mut decoder, cache, &mut sink);
        Decoded { segment, guess: None, decoder, sink }
    }

    fn retract(&self, segment: &Segment, mut guess: Decoder, dropped: S, cache: &mut Cache<'a>) {
        let Some(tallied) = self.tallied else { return };
        let mut whole = (self.new_sink)(segment.stream, false);
        cache.memory.stream = segment.stream;
        segment.decode(&mut guess, cache, &mut |offset, event| whole.event(offset, event));
        tallied(Tallied::Mistake { dropped, whole });
    }

    /// The decoder as the segment before left it, if that one has been merged.
    fn true_decoder(&self, segment: &Segment) -> Option<Decoder> {
        if segment.number == 0 {
            return Some(self.new_decoder(segment.stream));
        }
        let decoders = &mut lock(&self.progress).decoders;
        decoders.get(&segment.stream).filter(|(wanted, _)| *wanted == segment.number)?;
        decoders.remove(&segment.stream).map(|(_, decoder)| decoder)
    }

    fn new_decoder(&self, stream: Stream) -> Decoder {
        Decoder::new(self.capture.config(stream), self.policy)
    }

    fn merge(
        &self,
        number: u64,
        job: Vec<Decoded<S>>,
        cache: &mut Cache<'a>,
        spare: &mut Vec<Vec<u8>>,
    ) -> Result<(), E> {
        let mut queue = lock(&self.queue);
        queue.waiting.insert(number, job);
        if std::mem::replace(&mut queue.is_served, true) {
            return Ok(());
        }
        while let next = queue.next
            && let Some(job) = queue.waiting.remove(&next)
        {
            drop(queue);
            let merge = &mut *lock(&self.merge);
            for mut decoded in job {
                if let Some(guess) = decoded.guess
                    && let Some(truth) = self.true_decoder(&decoded.segment)
                    && truth != *guess
                {
                    self.retract(&decoded.segment, *guess, decoded.sink, cache);
                    decoded = self.run(decoded.segment, truth, cache);
                }
                let Decoded { segment, decoder, sink, .. } = decoded;
                merge(segment.stream, sink)?;
                if !segment.is_last {
                    lock(&self.progress)
                        .decoders
                        .insert(segment.stream, (segment.number + 1, decoder));
                }
                spare.push(segment.bytes);
            }
            lock(&self.progress).merged = next + 1;
            self.advanced.notify_all();
            queue = lock(&self.queue);
            queue.next += 1;
        }
        queue.is_served = false;
        Ok(())
    }
}
