//! Turns a window of time into places in each stream, so that any thread can tell what is in it.

use std::ops::RangeInclusive;

use cstrace_capture::{Capture, Cursor, DecodeOptions, Error, Reader};
use cstrace_decode::Event;

use super::estimate::Survey;
use super::lane::Lane;
use super::{Planned, Timebase, latest_first};

/// A search skips ahead by at least this many timestamps and instructions at a time.
const SKIPPED_ANCHORS: usize = 8;
const SKIPPED_INSTRUCTIONS: u64 = 1 << 17;

/// The place of an event in its stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    /// One more than the offset of the latest timestamp, or zero.
    pub timestamp: u64,
    /// Its number among the events since.
    events: u64,
}

impl Position {
    const START: Self = Self { timestamp: 0, events: 0 };
    const NEVER: Self = Self { timestamp: u64::MAX, events: u64::MAX };

    /// Moves on to `event`.
    #[inline]
    pub fn take(&mut self, offset: u64, event: &Event) {
        *self = match event {
            Event::Timestamp { .. } => Self { timestamp: offset + 1, events: 0 },
            _ => Self { events: self.events + 1, ..*self },
        }
    }
}

/// The part of a stream that is in the window: from one event to just before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Clip {
    pub from: Position,
    pub to: Position,
}

impl Clip {
    pub const WHOLE: Self = Self { from: Position::START, to: Position::NEVER };
    /// Of a stream that ends before the window, and of one that starts after it.
    pub const EARLY: Self = Self { from: Position::NEVER, to: Position::NEVER };
    pub const LATE: Self = Self { from: Position::START, to: Position::START };

    /// Whether selection can depend on the position.
    pub fn has_edge(self) -> bool {
        ![Self::WHOLE, Self::EARLY, Self::LATE].contains(&self)
    }

    /// Whether the events from `position` to the next timestamp must be counted.
    pub fn has_edge_near(self, position: Position) -> bool {
        [self.from, self.to]
            .iter()
            .any(|edge| edge.timestamp == position.timestamp && *edge > position)
    }
}

/// The clip of each stream of `plan`. Only those that an edge of `window` can cross are read.
pub(super) fn clips(
    capture: &Capture,
    options: &DecodeOptions,
    timebase: Timebase,
    plan: &[Planned],
    window: &RangeInclusive<u64>,
) -> Result<Vec<Clip>, Error> {
    let (mut clips, mut crossed) = (vec![Clip::WHOLE; plan.len()], Vec::new());
    // A source makes one stream at a time.
    let mut next_starts = vec![u64::MAX; capture.sources().len()];
    for at in latest_first(plan) {
        let Planned { stream, start, has_timestamps } = plan[at];
        let end = match has_timestamps {
            true => std::mem::replace(&mut next_starts[stream.source.0], start),
            false => start,
        };
        if start > *window.end() {
            clips[at] = Clip::LATE;
        } else if end < *window.start() {
            clips[at] = Clip::EARLY;
        } else if start < *window.start() || end > *window.end() {
            crossed.push(at);
        }
    }
    let found = Reader::in_parallel(capture, options, crossed.len(), |reader, number| {
        let Planned { stream, start, .. } = plan[crossed[number]];
        let cursor = reader.open(stream.buffer, &[stream.source]).remove(0);
        let mut search = Search { reader, timebase, cursor, time: start };
        let from =
            if start < *window.start() { search.find(*window.start())? } else { Position::START };
        let after = window.end().checked_add(1).filter(|_| from != Position::NEVER);
        Ok(Clip { from, to: after.map_or(Ok(Position::NEVER), |after| search.find(after))? })
    })?;
    crossed.into_iter().zip(found).for_each(|(at, clip)| clips[at] = clip);

    // A stream that nothing dates comes after all others, at the time that they have reached.
    let is_undated = |at: &usize| plan[*at].start == u64::MAX;
    let is_reached = *window.start() == 0
        || (0..plan.len()).any(|at| !is_undated(&at) && clips[at].from < clips[at].to);
    for at in (0..plan.len()).filter(is_undated) {
        clips[at] = if is_reached { Clip::WHOLE } else { Clip::EARLY };
    }
    Ok(clips)
}

struct Search<'r, 'a> {
    reader: &'r mut Reader<'a>,
    timebase: Timebase,
    /// At the stream's start, or so far before the latest edge that estimates are exact by then.
    cursor: Cursor<'a>,
    time: u64,
}

impl Search<'_, '_> {
    /// The first event at or after `time`.
    fn find(&mut self, time: u64) -> Result<Position, Error> {
        self.approach(time)?;
        let mut lane = Lane::new(self.cursor.clone(), self.timebase, self.time, true);
        let mut position = Position::START;
        while let (entries, ready @ 1..) = lane.peek(self.reader)? {
            for entry in &entries[..ready] {
                position.take(entry.offset, &entry.event);
                if entry.time >= time {
                    return Ok(position);
                }
            }
            lane.take(ready);
        }
        Ok(Position::NEVER)
    }

    /// Skips from timestamp to timestamp, which is several times faster than dating each event.
    fn approach(&mut self, time: u64) -> Result<(), Error> {
        let (mut scout, mut now) = (self.cursor.clone(), self.time);
        loop {
            let (before, mut survey) = ((scout.clone(), now), Survey::default());
            let mut anchors = 0;
            while anchors < SKIPPED_ANCHORS || survey.progress.instructions < SKIPPED_INSTRUCTIONS {
                self.reader.read(&mut scout, &mut survey)?;
                anchors += survey.anchors.len();
                let times = survey.anchors.drain(..).map(|it| self.timebase.time(it.counter));
                now = times.fold(now, u64::max);
                if now >= time || scout.has_ended() {
                    return Ok(());
                }
            }
            (self.cursor, self.time) = before;
        }
    }
}
