//! Puts whole runs of several streams in order of time, while all threads decode them.
//!
//! A run is what one thread did without a break. It goes by the time of its start. [`Runs`] holds
//! what was decoded until no earlier run can still come, and the [`Itinerary`] has the driver
//! decode whichever stream is furthest behind, so that this is never long.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Mutex;

use cstrace_capture::{Guide, Stream};
use cstrace_decode::{Event, Sink};
use rustc_hash::FxHashMap;

use super::estimate::{Anchor, Estimator, Progress, Survey};
use super::{Planned, Sifter, Timebase, latest_first};
use crate::lock;

/// A run of this many instructions ends at its next timestamp, so that all streams keep pace.
const LONG_RUN: u64 = 1 << 18;

/// A run that has waited for a timestamp for this many instructions, or later runs, takes the time
/// of the one before.
const MOST_UNDATED_INSTRUCTIONS: u64 = 1 << 22;
const MOST_UNDATED_RUNS: usize = 1 << 14;

/// Streams are known by their position in the plan.
pub(crate) struct Itinerary<'p> {
    plan: &'p [Planned],
    timebase: Timebase,
    streams: Vec<Stream>,
    pending: Mutex<Pending>,
}

/// The streams that have segments to come.
struct Pending {
    /// The earliest is the last.
    unopened: Vec<usize>,
    open: Vec<Open>,
}

struct Open {
    at: usize,
    /// The time that its merged segments have reached, and how much the latest of them added.
    time: u64,
    pace: u64,
    unmerged: u64,
}

impl<'p> Itinerary<'p> {
    pub fn new(sifter: &'p Sifter<'_>) -> Self {
        let (plan, timebase) = (&sifter.plan[..], sifter.timebase);
        let unopened = latest_first(plan);
        let streams = plan.iter().map(|planned| planned.stream).collect();
        Self {
            plan,
            timebase,
            streams,
            pending: Mutex::new(Pending { unopened, open: Vec::new() }),
        }
    }

    fn reach(&self, at: usize, time: u64) {
        if let Some(open) = lock(&self.pending).open.iter_mut().find(|open| open.at == at) {
            (open.time, open.pace) = (time, time.saturating_sub(open.time));
            open.unmerged = open.unmerged.saturating_sub(1);
        }
    }
}

impl Guide for Itinerary<'_> {
    fn streams(&self) -> &[Stream] {
        &self.streams
    }

    fn next(&self) -> Option<usize> {
        let Pending { unopened, open } = &mut *lock(&self.pending);
        let expected = |open: &Open| {
            (open.time.saturating_add(open.pace.saturating_mul(open.unmerged)), open.at)
        };
        let behind = open.iter().map(expected).min();
        let is_due =
            |at: &mut usize| behind.is_none_or(|behind| (self.plan[*at].start, *at) < behind);
        if let Some(at) = unopened.pop_if(is_due) {
            open.push(Open { at, time: self.plan[at].start, pace: 0, unmerged: 1 });
            return Some(at);
        }
        let (_, at) = behind?;
        open.iter_mut().filter(|open| open.at == at).for_each(|open| open.unmerged += 1);
        Some(at)
    }

    fn ended(&self, position: usize) {
        lock(&self.pending).open.retain(|open| open.at != position);
    }
}

/// Puts items of type `T` in the order of the runs that they belong to.
pub(crate) struct Runs<'i, T> {
    itinerary: &'i Itinerary<'i>,
    queues: FxHashMap<Stream, Queue<T>>,
    /// The streams that are not yet due, with the earliest last.
    later: Vec<usize>,
    /// Each other unfinished stream but the current one, by the earliest that its next run can start.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// The stream whose run is under way.
    current: Option<usize>,
}

/// What is held of one stream.
pub(crate) struct Queue<T> {
    at: usize,
    /// `None` is the start of a run.
    items: VecDeque<Option<T>>,
    /// The start of each run that is not under way: first those with a time, and then those that need one.
    starts: VecDeque<u64>,
    undated: VecDeque<Progress>,
    /// The instructions before the latest run, and the latest time of any.
    latest: (u64, u64),
    survey: Survey,
    estimator: Estimator,
    has_ended: bool,
}

impl<'i, T> Runs<'i, T> {
    pub fn new(itinerary: &'i Itinerary<'i>) -> Self {
        let (later, (queues, waiting)) = (latest_first(itinerary.plan), Default::default());
        Self { itinerary, queues, later, waiting, current: None }
    }

    /// Lets `add` add one segment to the queue of `stream`.
    pub fn extend<R>(&mut self, stream: Stream, add: impl FnOnce(&mut Queue<T>) -> R) -> R {
        let itinerary = self.itinerary;
        let queue = self.queues.entry(stream).or_insert_with(|| {
            let at = itinerary.streams.binary_search(&stream).expect("the guide chose it");
            Queue::new(at, itinerary.timebase, itinerary.plan[at].start)
        });
        let result = add(queue);
        let time =
            if queue.undated.is_empty() { queue.latest.1 } else { queue.estimator.last_time() };
        // The driver lets go of a stream that is cut short once the guide chooses it.
        itinerary.reach(queue.at, if queue.has_ended { 0 } else { time });
        result
    }

    /// Ends every stream. Only a file that changed since its survey leaves one open.
    pub fn finish(&mut self) {
        self.queues.values_mut().for_each(Queue::end);
        self.later.retain(|&at| self.queues.contains_key(&self.itinerary.streams[at]));
    }

    /// The next item, unless an earlier one can still come.
    pub fn pop(&mut self) -> Option<(Stream, T)> {
        loop {
            if let Some(at) = self.current {
                let stream = self.itinerary.streams[at];
                let queue = self.queues.get_mut(&stream)?;
                match queue.items.pop_front() {
                    Some(Some(item)) => return Some((stream, item)),
                    Some(None) => self.waiting.push(Reverse((queue.earliest(), at))),
                    None if queue.has_ended => drop(self.queues.remove(&stream)),
                    None => return None,
                }
                self.current = None;
            }
            let start = |at: usize| Reverse((self.itinerary.plan[at].start, at));
            if let Some(&at) = self.later.last()
                && self.waiting.peek().is_none_or(|&first| start(at) > first)
            {
                self.queues.get(&self.itinerary.streams[at])?;
                self.waiting.push(start(at));
                self.later.pop();
            }
            let mut first = self.waiting.peek_mut()?;
            let Reverse((time, at)) = *first;
            let queue = self.queues.get_mut(&self.itinerary.streams[at])?;
            if queue.earliest() > time {
                first.0.0 = queue.earliest();
                continue;
            }
            queue.starts.pop_front()?;
            PeekMut::pop(first);
            self.current = Some(at);
        }
    }
}

impl<T> Queue<T> {
    fn new(at: usize, timebase: Timebase, start: u64) -> Self {
        let (items, undated, survey) = Default::default();
        let (estimator, starts) = (Estimator::new(timebase, start), [start].into());
        let (latest, has_ended) = ((0, start), false);
        Self { at, items, starts, undated, latest, survey, estimator, has_ended }
    }

    /// The earliest that the first of its runs can start.
    fn earliest(&self) -> u64 {
        self.starts.front().copied().unwrap_or(self.estimator.last_time())
    }

    /// Counts instructions and cycles.
    pub fn skip(&mut self, instructions: u64, cycles: u64) {
        self.survey.skip(instructions, cycles);
        let (now, runs) = (self.survey.progress.instructions, self.undated.len());
        let overdue =
            self.undated.partition_point(|it| now - it.instructions > MOST_UNDATED_INSTRUCTIONS);
        self.date(overdue.max(runs.saturating_sub(MOST_UNDATED_RUNS)), None);
    }

    /// Whether a run should start at a timestamp here, since the latest is long.
    pub fn is_due(&self) -> bool {
        self.survey.progress.instructions - self.latest.0 >= LONG_RUN
    }

    /// Takes an event that can tell something about time.
    pub fn event(&mut self, offset: u64, event: Event) {
        self.survey.event(offset, event);
        if let Some(anchor) = self.survey.anchors.pop_front() {
            self.date(self.undated.len(), Some(&anchor));
            self.estimator.pass(&anchor);
        }
    }

    /// Starts a run here.
    pub fn start(&mut self) {
        self.latest.0 = self.survey.progress.instructions;
        self.undated.push_back(self.survey.progress);
        self.items.push_back(None);
    }

    /// Adds `item` to the latest run.
    pub fn push(&mut self, item: T) {
        self.items.push_back(Some(item));
    }

    /// Ends the stream.
    pub fn end(&mut self) {
        self.date(self.undated.len(), None);
        self.has_ended = true;
    }

    fn date(&mut self, runs: usize, next: Option<&Anchor>) {
        for start in self.undated.drain(..runs) {
            let last_time = self.estimator.last_time();
            self.latest.1 = next.map_or(last_time, |next| self.estimator.time_of(&start, next));
            self.starts.push_back(self.latest.1);
        }
    }
}
