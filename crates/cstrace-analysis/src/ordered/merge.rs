//! Takes entries from whichever stream is earliest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cstrace_capture::{Capture, Cursor, Error, Reader, Stream};
use cstrace_decode::Event;
use rustc_hash::FxHashMap;

use super::filter::{Criteria, Running, Selection};
use super::lane::Lane;
use super::{Entry, Origin, Planned, Slice, Timebase};
use crate::{Gaps, Ledger};

/// Streams are known by their position in the plan.
pub(super) struct Merge<'p, 'a> {
    capture: &'a Capture,
    reader: Reader<'a>,
    criteria: &'p Criteria,
    timebase: Timebase,
    plan: &'p [Planned],
    /// Each unfinished stream, by the time of its next entry.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// Streams that are yet to start, in buffers that have.
    cursors: FxHashMap<usize, Cursor<'a>>,
    started: Vec<Option<Box<Started<'a>>>>,
    now: u64,
}

struct Started<'a> {
    lane: Lane<'a>,
    tracker: Tracker<'a>,
}

/// Follows the origin of a stream's entries, and whether they are selected.
pub(super) struct Tracker<'a> {
    origin: Origin<'a>,
    running: Running<'a>,
    selection: Selection,
    is_selected: bool,
    pub gaps: Gaps,
}

impl<'p, 'a> Merge<'p, 'a> {
    pub fn new(
        capture: &'a Capture,
        reader: Reader<'a>,
        criteria: &'p Criteria,
        timebase: Timebase,
        plan: &'p [Planned],
    ) -> Self {
        let queue = plan.iter().enumerate().map(|(at, it)| Reverse((it.start, at))).collect();
        let (cursors, started) = (FxHashMap::default(), plan.iter().map(|_| None).collect());
        Self { capture, reader, criteria, timebase, plan, queue, cursors, started, now: 0 }
    }

    pub fn run<E: From<Error>>(
        mut self,
        mut each: impl FnMut(&Slice<'_, 'a>) -> Result<(), E>,
    ) -> Result<Ledger, E> {
        let (mut ledger, end) = (Ledger::default(), self.criteria.last_time());
        while let Some(Reverse((time, at))) = self.queue.pop() {
            let time = if time == u64::MAX { self.now } else { time };
            if time > end && self.started[at].is_none() {
                continue;
            }
            let mut started = self.started[at].take().unwrap_or_else(|| self.start(at, time));
            let until = self.queue.peek().map_or(u64::MAX, |Reverse((next, _))| *next).min(end);
            match self.advance(&mut started, until, &mut each)?.filter(|&next| next <= end) {
                Some(next) => {
                    self.queue.push(Reverse((next, at)));
                    self.started[at] = Some(started);
                }
                None => ledger.add(self.capture, self.plan[at].stream.source, started.tracker.gaps),
            }
        }
        Ok(ledger)
    }

    fn start(&mut self, at: usize, time: u64) -> Box<Started<'a>> {
        let Planned { stream, has_timestamps, .. } = self.plan[at];
        if !self.cursors.contains_key(&at) {
            let first = self.plan.partition_point(|other| other.stream.buffer < stream.buffer);
            let streams = self.plan[first..].iter().map(|other| other.stream);
            let sources: Vec<_> = (streams.take_while(|other| other.buffer == stream.buffer))
                .map(|other| other.source)
                .collect();
            self.cursors.extend((first..).zip(self.reader.open(stream.buffer, &sources)));
        }
        let cursor = self.cursors.remove(&at).expect("its buffer is open");
        Box::new(Started {
            lane: Lane::new(cursor, self.timebase, time, has_timestamps),
            tracker: Tracker::new(self.capture, stream),
        })
    }

    /// Gives `each` the entries up to the time `until`, and returns the time of the next.
    fn advance<E: From<Error>>(
        &mut self,
        Started { lane, tracker }: &mut Started<'a>,
        until: u64,
        each: &mut impl FnMut(&Slice<'_, 'a>) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        loop {
            let (known, ready) = lane.peek(&mut self.reader)?;
            let due = match known[..ready] {
                [] => return Ok(None),
                [first, ..] if first.time > until => return Ok(Some(first.time)),
                [.., last] if last.time <= until => ready,
                _ => known.iter().take_while(|entry| entry.time <= until).count(),
            };
            tracker.give(known, due, self.capture, self.criteria, each)?;
            self.now = known[due - 1].time;
            lane.take(due);
        }
    }
}

impl<'a> Tracker<'a> {
    pub fn new(capture: &Capture, stream: Stream) -> Self {
        let origin = Origin { stream, cpu: capture.source(stream.source).cpu, thread: None };
        let (running, selection, gaps) = Default::default();
        Self { origin, running, selection, is_selected: true, gaps }
    }

    /// Gives `each` the first `due` of the `known` entries, a slice for each origin.
    #[inline]
    pub fn give<E>(
        &mut self,
        known: &[Entry],
        due: usize,
        capture: &'a Capture,
        criteria: &Criteria,
        each: &mut impl FnMut(&Slice<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut from, selects_all) = (0, criteria.selects_all());
        for (at, entry) in known[..due].iter().enumerate() {
            if selects_all && matches!(entry.event, Event::Range(_)) {
                continue;
            }
            let Self { origin, is_selected, .. } = *self;
            if self.follow(entry, capture, criteria) && at != from {
                each(&Slice { origin, is_selected, known: &known[from..], len: at - from })?;
                from = at;
            }
        }
        let Self { origin, is_selected, .. } = *self;
        each(&Slice { origin, is_selected, known: &known[from..], len: due - from })
    }

    /// Whether `entry` starts a new slice.
    fn follow(&mut self, entry: &Entry, capture: &'a Capture, criteria: &Criteria) -> bool {
        let is_new = self.running.take(capture, self.origin.stream, entry.offset, &entry.event);
        self.origin.thread = self.running.thread;
        let is_selected = criteria.selects_all() || {
            let is_in_time = criteria.window().is_none_or(|window| window.contains(&entry.time));
            let thread = self.origin.thread.as_ref();
            let choice = self.selection.take(criteria, capture, thread, is_in_time, &entry.event);
            self.selection.selects(choice)
        };
        if is_selected {
            self.gaps.take(capture, entry.offset, &entry.event);
        }
        is_new | (std::mem::replace(&mut self.is_selected, is_selected) != is_selected)
    }
}
