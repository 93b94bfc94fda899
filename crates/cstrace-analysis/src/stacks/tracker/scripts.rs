//! The tracker's fast path: works out once what a stretch does, and from then on only cues that.
//!
//! The decoder's loop only leaves a trail of stretches, as it has no registers to spare for more.
//! No predictor can tell which of them change the stack, so a second loop writes a cue for each,
//! and keeps it only if the stretch might.

use std::mem::{replace, swap, take};
use std::sync::Arc;

use cstrace_decode::isa::Location;
use cstrace_decode::{Event, Notes, Stretch};

use super::nests::Bench;
use super::reel::{Cue, Label, Leg, Meter, Series, Shelf};
use super::{Bounds, Cost, Step, Tracker, Way};
use crate::lock;

/// Bounds the scripts of one cache to about 200 MB. Further stretches go range by range.
const MOST_LEGS: usize = 1 << 21;

/// So many stretches wait to be cued.
const TRAIL: usize = 1024;

/// No position in the trail, which sends the first stretch of a series the slow way.
const CLOSED: usize = usize::MAX;

/// One end of a script. A stretch makes no move if its entry has the family of the exit before.
#[derive(Clone, Copy, Default)]
struct Door {
    leg: Label,
    family: u32,
}

impl Door {
    /// No place has these families.
    const ODD_ENTRY: u32 = 1 << 30;
    const ODD_EXIT: u32 = 1 << 31;
}

/// What cueing needs to know of a stretch's legs.
#[derive(Clone, Copy, Default)]
struct Script {
    entry: Door,
    exit: Door,
    instructions: u32,
}

/// What a cache keeps.
#[derive(Default)]
struct Kept {
    /// By the number of their stretch.
    scripts: Vec<Script>,
    /// Each entry is the number of a stretch, plus a meter of the series' cycles before it.
    trail: Vec<u64>,
    library: Option<Box<Library>>,
}

#[derive(Default)]
struct Library {
    legs: Vec<Leg>,
    shelf: Arc<Shelf>,
    bench: Option<Box<Bench>>,
}

/// Stands between a tracker and the decoder.
pub(in crate::stacks) struct Scripts {
    /// The cache's, while it lends them.
    kept: Kept,
    /// How long the trail is, or [`CLOSED`] between series.
    trodden: usize,
    /// Stretches with lower numbers can join the series.
    admitted: usize,
    /// The cycles of the series, and the same as a meter.
    cycles: u64,
    stamp: Meter,
    /// The position of the next cue in the reel, and what came before the trail.
    next: usize,
    latest: Door,
    instructions: u64,
    makes_nests: bool,
}

impl Scripts {
    pub fn new(makes_nests: bool) -> Self {
        let (kept, admitted, cycles, stamp, next, latest, instructions) = Default::default();
        Self {
            kept,
            trodden: CLOSED,
            admitted,
            cycles,
            stamp,
            next,
            latest,
            instructions,
            makes_nests,
        }
    }

    /// Changes places with the scripts in `notes`.
    pub fn swap(&mut self, tracker: &mut Tracker<'_>, notes: &mut Notes) {
        self.settle(tracker);
        let kept = notes.get_or_insert_with(|| Box::<Kept>::default());
        kept.downcast_mut().into_iter().for_each(|kept| swap(&mut self.kept, kept));
    }

    /// Gives `tracker` an event from among the stretches.
    #[inline(always)]
    pub fn event(&mut self, tracker: &mut Tracker<'_>, event: &Event) {
        // A cycle count makes no call, which would slow the decoder's loop.
        if let Event::CycleCount(Some(cycles)) = *event
            && self.trodden != CLOSED
        {
            self.cycles += u64::from(cycles);
            match Meter::of_cycles(self.cycles) {
                Some(stamp) => self.stamp = stamp,
                None => self.admitted = 0,
            }
        } else {
            self.settle(tracker);
            tracker.event(event);
        }
    }

    /// Does the same as giving `tracker` each range of `stretch`, once it is settled.
    #[inline(always)]
    pub fn play(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) {
        if self.try_play(stretch).is_none() {
            self.improvise(tracker, stretch);
        }
    }

    /// Does nothing if the stretch lacks a script, a series, or room in the trail.
    #[inline(always)]
    pub fn try_play(&mut self, stretch: Stretch<'_>) -> Option<()> {
        let number = Some(stretch.number()).filter(|&number| (number as usize) < self.admitted)?;
        *self.kept.trail.get_mut(self.trodden)? = self.stamp.0 + u64::from(number);
        self.trodden += 1;
        Some(())
    }

    /// Ends any series, and so brings `tracker` up to date.
    #[inline(always)]
    pub fn settle(&mut self, tracker: &mut Tracker<'_>) {
        if self.trodden != CLOSED {
            self.end_series(tracker);
        }
    }

    #[cold]
    #[inline(never)]
    fn improvise(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) {
        if Meter::of_cycles(self.cycles).is_none() {
            self.settle(tracker);
        }
        // The first stretch of a series has no leg before it, and so cannot be cued.
        let can_be_played = |(_, leg): &(Door, Leg)| self.trodden != CLOSED || !leg.goes_on;
        let Some(first) = self.kept.first_leg(tracker, stretch).filter(can_be_played) else {
            self.settle(tracker);
            return stretch.ranges().for_each(|range| tracker.range(&range));
        };
        if self.trodden == CLOSED {
            let (entry, Leg { start, place, .. }) = first;
            tracker.push(tracker.way.arrival(tracker.end, place, start));
            (self.next, self.latest, self.instructions) = (tracker.reel.cued(), entry, 0);
            (self.trodden, self.cycles, self.stamp) = Default::default();
            self.kept.trail.resize(TRAIL, 0);
        } else if self.trodden == TRAIL {
            self.cue_trail(&mut tracker.reel.cues);
        }
        self.admitted = self.kept.scripts.len();
        self.try_play(stretch).expect("it has a script, a series and room");
    }

    #[inline(never)]
    fn cue_trail(&mut self, cues: &mut Vec<Cue>) {
        let (scripts, trail) =
            (&self.kept.scripts[..], &self.kept.trail[..take(&mut self.trodden)]);
        cues.resize(cues.len().max(self.next + trail.len()), Cue::default());
        let Self { mut next, mut latest, mut instructions, .. } = *self;
        let cues = &mut cues[..];
        for &entry in trail {
            let number = u64::from(entry as u32);
            let (script, meter) = (&scripts[number as usize], Meter(entry - number + instructions));
            cues[next] = Cue { from: latest.leg, to: script.entry.leg, meter };
            next += usize::from(script.entry.family != latest.family);
            (latest, instructions) = (script.exit, instructions + u64::from(script.instructions));
        }
        (self.next, self.latest, self.instructions) = (next, latest, instructions);
    }

    #[inline(never)]
    fn end_series(&mut self, tracker: &mut Tracker<'_>) {
        self.cue_trail(&mut tracker.reel.cues);
        self.trodden = CLOSED;
        let Library { legs, shelf, bench } =
            &mut **self.kept.library.as_mut().expect("a series is under way");
        let reel = &mut tracker.reel;
        let (cues, nests) = (reel.cued()..self.next, reel.nests.len());
        let cued = Meter::after(&reel.cues[cues.clone()], legs);
        if !cues.is_empty() {
            if self.makes_nests {
                let bench = bench.get_or_insert_with(Bench::new);
                reel.nests.find(&reel.cues[cues.clone()], legs, bench);
            }
            if !reel.shelves.last().is_some_and(|latest| Arc::ptr_eq(latest, shelf)) {
                reel.shelves.push(shelf.clone());
            }
            let (after, shelf) = (reel.moves.len() - 1, reel.shelves.len() - 1);
            reel.series.push(Series { after, shelf, cues, nests: nests..reel.nests.len() });
        }
        tracker.spent += cued.into();
        tracker.cost = Cost { instructions: self.instructions, cycles: self.cycles } - cued.into();
        let Leg { way, end, .. } = legs[self.latest.leg.position()];
        (tracker.bounds, tracker.way, tracker.end) = (Bounds::default(), way, end);
    }
}

impl Kept {
    /// The entry of `stretch` and its first leg, unless there are too many scripts.
    fn first_leg(
        &mut self,
        tracker: &mut Tracker<'_>,
        stretch: Stretch<'_>,
    ) -> Option<(Door, Leg)> {
        let library = self.library.get_or_insert_default();
        for stretch in stretch.since(self.scripts.len() as u32) {
            if library.legs.len() >= MOST_LEGS {
                return None;
            }
            let Tracker { bounds, way, end, cost, spent, .. } = *tracker;
            self.scripts.push(library.rehearse(tracker, stretch).unwrap_or_default());
            (tracker.bounds, tracker.way, tracker.end) = (bounds, way, end);
            (tracker.cost, tracker.spent) = (cost, spent);
        }
        let entry = self.scripts[stretch.number() as usize].entry;
        Some((entry, library.legs[entry.leg.position()]))
    }
}

impl Library {
    /// Writes a script of what `tracker` does once it has arrived at `stretch`, if that has ranges.
    fn rehearse(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) -> Option<Script> {
        let opening = stretch.ranges().next()?;
        let mut leg = Leg::new(opening.start, tracker.enter(opening.start, opening.image));
        let (first, earlier, mut instructions) = (self.legs.len(), tracker.reel.moves.len(), 0);
        tracker.cost = Default::default();
        for (range, position) in stretch.ranges().zip(0..) {
            let bounds = tracker.bounds;
            if position == 0 {
                let start = Location { address: range.start, isa: range.isa };
                tracker.run(start, range.end, range.instructions);
                (tracker.way, tracker.end) = (Way::after(&range), range.end);
            } else {
                tracker.range(&range);
            }
            instructions += range.instructions;
            for next in tracker.reel.moves.drain(earlier..) {
                let Step::Arrive { way, at, address } = next.step else { continue };
                let start = if way == Way::Call { range.start } else { address };
                let ended = replace(&mut leg, Leg::new(start, at)).ending(way, address, bounds);
                self.legs.push(Leg { instructions: next.instructions, goes_on: true, ..ended });
            }
        }
        self.legs.push(leg.ending(tracker.way, tracker.end, tracker.bounds));
        let (last, legs) = (self.legs.len() - 1, &self.legs[first..]);
        lock(&self.shelf.new).extend_from_slice(legs);
        let entry = if first == last { legs[0].place.family() } else { Door::ODD_ENTRY };
        let exit = if tracker.way.leaves() { Door::ODD_EXIT } else { leg.place.family() };
        Some(Script {
            entry: Door { leg: Label::first(first, legs), family: entry },
            exit: Door { leg: Label::last(last, &legs[last - first]), family: exit },
            instructions,
        })
    }
}
