//! A capture's events in order of time, each with its thread and CPU.
//!
//! A timestamp follows the code that it dates. Code between two timestamps gets an estimate
//! between them: by cycle counts if there are any, and else by instructions. Code before a
//! stream's first timestamp or after its last has that timestamp's time. Time never runs
//! backwards, and memory does not grow with the length of a stream.
//!
//! | Form | Gives | Parts |
//! |---|---|---|
//! | [`Ordered`] | every event in order, on one thread | `lane`, `merge`, `live` |
//! | [`Filter::decode`] | the selected events of each stream, on all threads | `sifter`, `sieve`, `clip` |
//! | `runs` | what threads decoded, in order of its runs | |

mod clip;
mod estimate;
mod filter;
mod lane;
mod live;
mod merge;
mod runs;
mod sieve;
mod sifter;

use std::ops::Range;

use cstrace_capture::{
    Capture, Clock, DecodeOptions, Error, Reader, SourceId, Stream, Thread, Undecoded,
};
use cstrace_decode::{Context, Event, Transaction};

use crate::Loss;
use estimate::Survey;
pub(crate) use filter::{Choice, Criteria, Running};
pub use filter::{Filter, TimeWindow};
use merge::Merge;
pub(crate) use runs::{Itinerary, Queue, Runs};
pub(crate) use sieve::Witness;
pub(crate) use sifter::Sifter;

/// Each thread looks for first timestamps in about this much trace at a time.
const SURVEYED_BYTES: u64 = 1 << 20;

/// What the times of entries count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timebase {
    /// Nothing: they are all 0, and each stream comes whole, in the order recorded.
    None,
    /// Ticks of the timestamp counter, whose frequency the capture does not give.
    Ticks,
    /// Nanoseconds, as in perf's own records.
    Nanoseconds(Clock),
}

impl Timebase {
    fn time(self, counter: u64) -> u64 {
        match self {
            Self::Nanoseconds(clock) => clock.nanoseconds(counter).unwrap_or(0),
            Self::None | Self::Ticks => counter,
        }
    }
}

/// Whether to merge streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By time, if the trace has timestamps.
    Time,
    /// Not at all, which is faster. There is then no time.
    Recorded,
}

/// An event with its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The time, in the [`Timebase`]. That of a range is the time at its end.
    pub time: u64,
    /// Whether a timestamp gives that time. If not, it is an estimate.
    pub is_measured: bool,
    /// The offset of its packet in the stream.
    pub offset: u64,
    /// The event.
    pub event: Event,
}

/// Where entries come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The stream. State that follows execution from one entry to the next belongs to this.
    pub stream: Stream,
    /// Its CPU.
    pub cpu: Option<u32>,
    /// The thread. Outside perf recordings, a traced context ID stands for it.
    pub thread: Option<Thread<'a>>,
}

/// The [`Origin::thread`] of what runs in `context` from the packet at `offset` on.
pub(crate) fn thread_in<'a>(
    capture: &'a Capture,
    stream: Stream,
    context: &Context,
    offset: u64,
) -> Option<Thread<'a>> {
    if capture.perf_header().is_some() {
        return capture.thread(stream, context, offset);
    }
    context.context_id.map(|tid| Thread { pid: None, tid, comm: None, in_guest: false })
}

/// Whose stack a call goes on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Thread {
        tid: u32,
        in_guest: bool,
    },
    /// An unknown thread, or one of the idle threads, which all have ID 0.
    Core(SourceId),
}

impl Owner {
    pub fn of(thread: Option<Thread<'_>>, source: SourceId) -> Self {
        match thread {
            Some(Thread { tid: tid @ 1.., in_guest, .. }) => Self::Thread { tid, in_guest },
            _ => Self::Core(source),
        }
    }
}

/// Consecutive entries with one origin. Where one slice ends and the next begins means nothing.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'s, 'a> {
    /// Where they come from.
    pub origin: Origin<'a>,
    /// Whether the filter selects them.
    pub is_selected: bool,
    /// The entries, and then some more of the stream.
    known: &'s [Entry],
    len: usize,
}

impl<'s> Slice<'s, '_> {
    /// The entries. A stream's last is [`Event::TraceEnd`], unless a time filter cuts it short.
    pub fn entries(&self) -> &'s [Entry] {
        &self.known[..self.len]
    }

    /// What the stream has after the entry at `index`, selected or not, and even past the end of
    /// the slice, where times are not valid. After a range or an exception it reaches to the next
    /// range, exception or break, so a branch's target is known at once.
    #[inline]
    pub fn after(&self, index: usize) -> &'s [Entry] {
        &self.known[index + 1..]
    }
}

/// Whether `event` is execution, or a break in it.
#[inline]
pub(crate) fn is_flow(event: &Event) -> bool {
    matches!(
        event,
        Event::Range(_)
            | Event::Exception(_)
            | Event::Gap(_)
            | Event::TraceOn
            | Event::TraceEnd
            | Event::Transaction(Transaction::Fail)
    )
}

/// A stream that is yet to be read.
#[derive(Clone, Copy)]
struct Planned {
    stream: Stream,
    /// When it starts, or `u64::MAX` for after all others.
    start: u64,
    has_timestamps: bool,
}

/// A capture that is ready to be read in order, on the calling thread.
pub struct Ordered<'a> {
    capture: &'a Capture,
    reader: Reader<'a>,
    criteria: Criteria,
    timebase: Timebase,
    /// In the order of their streams.
    plan: Vec<Planned>,
    undecoded: Undecoded,
}

impl<'a> Ordered<'a> {
    /// Finds each stream and its first timestamp. Fails if `filter` cannot apply to `capture`.
    pub fn new(
        capture: &'a Capture,
        options: &DecodeOptions,
        filter: &Filter,
        order: Order,
    ) -> Result<Self, Error> {
        let criteria = Criteria::new(capture, filter)?;
        let is_wanted = |stream: Stream| criteria.has_cpu(capture.source(stream.source).cpu);
        let clock = capture.clock();
        let mut timebase =
            if clock.converts() { Timebase::Nanoseconds(clock) } else { Timebase::Ticks };
        let (reader, mut plan) = (Reader::new(capture, options), Vec::new());
        if capture.is_live() && filter.time.is_none() {
            let (timebase, undecoded) = (Timebase::None, Undecoded::default());
            return Ok(Self { capture, reader, criteria, timebase, plan, undecoded });
        } else if capture.is_live() {
            return Err(Error::new(
                capture.path(),
                "is decoded as it arrives: --time needs a file",
            ));
        }
        let shares = shares(capture);
        let surveyed = Reader::in_parallel(capture, options, shares.len(), |reader, share| {
            let mut plan = Vec::new();
            let new_survey = |stream: Stream| {
                let protocol = &capture.source(stream.source).protocol;
                Survey::new(
                    order == Order::Time && protocol.can_have_timestamps() && is_wanted(stream),
                )
            };
            let done = |stream, survey: Survey| {
                let first = survey.anchors.front().map(|anchor| timebase.time(anchor.counter));
                let (start, has_timestamps) = (first.unwrap_or(0), first.is_some());
                plan.extend(is_wanted(stream).then_some(Planned { stream, start, has_timestamps }));
            };
            let undecoded = reader.survey_buffers(shares[share].clone(), new_survey, done)?;
            Ok((plan, undecoded))
        })?;
        let mut undecoded = Undecoded::default();
        for (more, more_undecoded) in surveyed {
            plan.extend(more);
            undecoded += more_undecoded;
        }
        if plan.iter().any(|planned| planned.has_timestamps) {
            place_undated(capture, timebase, &mut plan);
        } else if filter.time.is_some() {
            return Err(Error::new(capture.path(), "its trace has no time, which --time needs"));
        } else {
            timebase = Timebase::None;
        }
        Ok(Self { capture, reader, criteria, timebase, plan, undecoded })
    }

    /// The capture.
    pub fn capture(&self) -> &'a Capture {
        self.capture
    }

    /// What the times of entries count.
    pub fn timebase(&self) -> Timebase {
        self.timebase
    }

    /// Gives `each` the selected entries, and returns the losses among them.
    ///
    /// [`Event::TraceOn`] comes after execution that the filter left out, so that no edge seems to
    /// cross it. [`Event::TraceEnd`] is always selected.
    pub fn run<E: From<Error>>(
        self,
        mut each: impl FnMut(&Slice<'_, 'a>) -> Result<(), E>,
    ) -> Result<Vec<Loss>, E> {
        let mut interrupted = rustc_hash::FxHashSet::default();
        self.run_with_unselected(|slice| {
            let (stream, entries) = (slice.origin.stream, slice.entries());
            if !slice.is_selected {
                if entries.iter().any(|entry| is_flow(&entry.event)) {
                    interrupted.insert(stream);
                }
                return Ok(());
            }
            if !interrupted.is_empty() && interrupted.remove(&stream) {
                let resumed = Entry { event: Event::TraceOn, is_measured: false, ..entries[0] };
                each(&Slice { known: &[resumed], len: 1, ..*slice })?;
            }
            each(slice)
        })
    }

    /// As [`Self::run`], but `each` also gets what the filter leaves out, to keep state such as a
    /// call stack right. Only other CPUs, and trace after the end of the time window, are skipped.
    pub fn run_with_unselected<E: From<Error>>(
        self,
        each: impl FnMut(&Slice<'_, 'a>) -> Result<(), E>,
    ) -> Result<Vec<Loss>, E> {
        let Self { capture, reader, criteria, timebase, plan, undecoded } = self;
        if capture.is_live() {
            return live::run(capture, reader, &criteria, each);
        }
        let ledger = Merge::new(capture, reader, &criteria, timebase, &plan).run(each)?;
        capture.verify_images()?;
        Ok(ledger.into_losses(capture, &undecoded))
    }
}

/// The positions of the streams of `plan`, by falling time of start.
fn latest_first(plan: &[Planned]) -> Vec<usize> {
    let mut positions: Vec<_> = (0..plan.len()).collect();
    positions.sort_by_key(|&at| plan[at].start);
    positions.reverse();
    positions
}

/// The positions of the buffers, in groups that are worth a thread's while.
fn shares(capture: &Capture) -> Vec<Range<usize>> {
    let (mut shares, mut from, mut bytes) = (Vec::new(), 0, 0);
    for (end, buffer) in (1..).zip(capture.buffers()) {
        bytes += buffer.size();
        if bytes >= SURVEYED_BYTES || end == capture.buffers().len() {
            shares.push(from..end);
            (from, bytes) = (end, 0);
        }
    }
    shares
}

/// Gives a stream with no timestamp the earliest time that it is known to have ended by.
fn place_undated(capture: &Capture, timebase: Timebase, plan: &mut [Planned]) {
    let mut next_starts = vec![u64::MAX; capture.sources().len()];
    for planned in plan.iter_mut().rev() {
        let next_start = &mut next_starts[planned.stream.source.0];
        if !planned.has_timestamps {
            let window = capture.buffer(planned.stream.buffer).window.as_ref();
            let window = window.filter(|_| matches!(timebase, Timebase::Nanoseconds(_)));
            planned.start = window.map_or(u64::MAX, |window| *window.end()).min(*next_start);
        }
        *next_start = planned.start;
    }
}
