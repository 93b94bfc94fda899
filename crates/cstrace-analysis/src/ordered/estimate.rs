//! Gives each event of a stream a time, between the timestamps on either side of it.

use std::collections::VecDeque;

use cstrace_decode::{Event, Sink, Summary};

use super::{Entry, Timebase};

/// How far a stream has come, by each measure that tells something about time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub instructions: u64,
    cycles: u64,
    unknown_cycle_counts: u64,
    /// How often tracing has resumed. Any amount of time can pass while it is off.
    pauses: u64,
    gaps: u64,
}

impl Progress {
    /// Whether cycle counts cover all the time from here to `later`.
    fn counts_cycles_to(&self, later: &Self) -> bool {
        (later.pauses, later.unknown_cycle_counts) == (self.pauses, self.unknown_cycle_counts)
            && later.cycles > self.cycles
    }

    #[inline(always)]
    fn add(&mut self, event: &Event) {
        match event {
            Event::Range(range) => self.instructions += u64::from(range.instructions),
            Event::CycleCount(Some(cycles)) => self.cycles += u64::from(*cycles),
            Event::CycleCount(None) => self.unknown_cycle_counts += 1,
            Event::TraceOn => self.pauses += 1,
            Event::Gap(_) => self.gaps += 1,
            _ => {}
        }
    }
}

/// A place whose time was measured.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Anchor {
    /// The offset of the timestamp, or of its marker.
    offset: u64,
    pub counter: u64,
    progress: Progress,
}

impl Anchor {
    fn is(&self, entry: &Entry) -> bool {
        entry.offset == self.offset
            && matches!(entry.event, Event::Timestamp { .. } | Event::TimestampMarker)
    }
}

/// A sink that finds anchors, and is full once it has one.
#[derive(Clone, Debug, Default)]
pub(super) struct Survey {
    pub progress: Progress,
    marker: Option<Anchor>,
    pub anchors: VecDeque<Anchor>,
    is_needless: bool,
}

impl Survey {
    /// Unless it `is_needed`, it is full from the start.
    pub fn new(is_needed: bool) -> Self {
        Self { is_needless: !is_needed, ..Self::default() }
    }

    /// Counts instructions and cycles whose events it did not get.
    pub fn skip(&mut self, instructions: u64, cycles: u64) {
        self.progress.instructions += instructions;
        self.progress.cycles += cycles;
    }

    fn here(&self, offset: u64) -> Anchor {
        Anchor { offset, counter: 0, progress: self.progress }
    }

    #[inline(never)]
    fn timestamp(&mut self, offset: u64, counter: u64, cycles: Option<u32>) {
        let mut anchor = self.marker.take().unwrap_or_else(|| self.here(offset));
        anchor.progress.cycles += u64::from(cycles.unwrap_or(0));
        // Zero is what a trace unit gives when it has no counter to read.
        if counter != 0 {
            self.anchors.push_back(Anchor { counter, ..anchor });
        }
    }
}

impl Sink for Survey {
    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::TimestampMarker => self.marker = Some(self.here(offset)),
            Event::Timestamp { time, cycles } => self.timestamp(offset, time, cycles),
            _ => self.progress.add(&event),
        }
    }

    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        true
    }

    #[inline(always)]
    fn summary(&mut self, summary: Summary) {
        self.progress.instructions += u64::from(summary.instructions);
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.is_needless || !self.anchors.is_empty()
    }
}

/// Time as a straight line over some measure of progress.
#[derive(Clone, Copy)]
struct Line {
    from: (u64, u64),
    to: (u64, u64),
    slope: f64,
}

impl Line {
    /// Through two (progress, time) points.
    fn new(from: (u64, u64), to: (u64, u64)) -> Self {
        let slope = (to.1 - from.1) as f64 / to.0.saturating_sub(from.0).max(1) as f64;
        Self { from, to, slope }
    }

    #[inline(always)]
    fn time(&self, progress: u64) -> u64 {
        if progress >= self.to.0 {
            return self.to.1;
        }
        // Signed conversions are single instructions.
        let elapsed = (progress.saturating_sub(self.from.0) as i64 as f64 * self.slope) as i64;
        self.from.1.saturating_add(elapsed as u64).min(self.to.1)
    }
}

/// Works through one stream's entries in order.
pub(super) struct Estimator {
    timebase: Timebase,
    progress: Progress,
    /// The latest anchor passed, and its time.
    last: Option<Anchor>,
    last_time: u64,
    now: u64,
}

impl Estimator {
    /// Everything up to the first anchor has the time `start`.
    pub fn new(timebase: Timebase, start: u64) -> Self {
        Self { timebase, progress: Progress::default(), last: None, last_time: start, now: start }
    }

    /// The next anchor, which a look ahead can have found before the stream itself did.
    pub fn next_anchor(&self, anchors: &mut VecDeque<Anchor>) -> Option<Anchor> {
        let is_past = |anchor: &Anchor| self.last.is_some_and(|last| anchor.offset <= last.offset);
        while anchors.front().is_some_and(is_past) {
            anchors.pop_front();
        }
        anchors.front().copied()
    }

    /// The time of the latest anchor.
    pub fn last_time(&self) -> u64 {
        self.last_time
    }

    /// The time of one point before `next`. It can differ from that of its entry by as much as
    /// lies between two cycle counts.
    pub fn time_of(&self, point: &Progress, next: &Anchor) -> u64 {
        let (from, to) = (self.last.map_or(next.progress, |last| last.progress), next.progress);
        let next_time = self.time_of_anchor(next);
        let line = |from, to| Line::new((from, self.last_time), (to, next_time));
        if from.pauses != to.pauses {
            if point.pauses == from.pauses { self.last_time } else { next_time }
        } else if from.counts_cycles_to(&to) {
            line(from.cycles, to.cycles).time(point.cycles)
        } else {
            line(from.instructions, to.instructions).time(point.instructions)
        }
    }

    fn time_of_anchor(&self, next: &Anchor) -> u64 {
        self.timebase.time(next.counter).max(self.last_time)
    }

    /// Moves on to `next`.
    pub fn pass(&mut self, next: &Anchor) {
        (self.last, self.last_time) = (Some(*next), self.time_of_anchor(next));
    }

    /// Dates entries that no anchor follows.
    pub fn hold(&self, entries: &mut [Entry]) {
        entries.iter_mut().for_each(|entry| entry.time = self.now);
    }

    /// Dates some of the first `entries`, no further than `next`, and returns how many.
    ///
    /// That is none if they wait for a cycle count, unless they `cannot_wait`.
    pub fn date(&mut self, entries: &mut [Entry], next: &Anchor, cannot_wait: bool) -> usize {
        let (from, to) = (self.last.map_or(next.progress, |last| last.progress), next.progress);
        let next_time = self.time_of_anchor(next);
        let (paused, by_cycles) = (from.pauses != to.pauses, from.counts_cycles_to(&to));
        let ends = |entry: &Entry| {
            next.is(entry) || by_cycles && matches!(entry.event, Event::CycleCount(_))
        };
        let entries = match entries.iter().position(ends) {
            Some(end) => &mut entries[..=end],
            None if by_cycles && !cannot_wait => return 0,
            None => entries,
        };
        let arrives = entries.last().is_some_and(|entry| next.is(entry));
        let line = if by_cycles {
            let mut end = self.progress;
            entries.iter().for_each(|entry| end.add(&entry.event));
            let cycles = Line::new((from.cycles, self.last_time), (to.cycles, next_time));
            let time = if arrives { next_time } else { cycles.time(end.cycles) };
            Line::new((self.progress.instructions, self.now), (end.instructions, time))
        } else {
            Line::new((from.instructions, self.last_time), (to.instructions, next_time))
        };
        let mut progress = self.progress;
        for entry in entries.iter_mut() {
            progress.add(&entry.event);
            // Spreading code across a pause could put it after what ran on another CPU meanwhile.
            entry.time = match (paused, progress.pauses == from.pauses) {
                (false, _) => line.time(progress.instructions),
                (true, true) => self.last_time,
                (true, false) => next_time,
            };
            if progress.instructions == to.instructions {
                entry.is_measured = (progress.pauses, progress.gaps) == (to.pauses, to.gaps)
                    && (next.is(entry) || is_execution(&entry.event));
            }
        }
        self.progress = progress;
        self.now = entries.last().map_or(self.now, |entry| entry.time);
        if arrives {
            self.pass(next);
        }
        entries.len()
    }
}

fn is_execution(event: &Event) -> bool {
    matches!(event, Event::Range(_) | Event::Exception(_) | Event::ExceptionReturn)
}
