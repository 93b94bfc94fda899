//! The tracker's fast path: works out once what a stretch does, and from then on only cues that.
//!
//! No predictor can tell which stretches change the stack, so the decoder's loop does not branch
//! on that. It writes a cue for each stretch, and keeps it only if the stretch might.

use std::mem::swap;
use std::sync::Arc;

use cstrace_decode::isa::Location;
use cstrace_decode::{Event, Notes, Stretch};
use rustc_hash::FxHashMap;

use super::reel::{Cue, Label, Meter, Script, Series, Shelf};
use super::{Bounds, Step, Tracker, Way};
use crate::lock;

/// Bounds the scripts of one cache to about 150 MB. Further stretches go range by range.
const MOST_SCRIPTS: usize = 1 << (32 - Label::INSTRUCTION_BITS);

/// No position of a cue, which sends the first stretch of a series the slow way.
const CLOSED: usize = usize::MAX;

/// A series ends once its meter has this bit, before instructions overflow into cycles.
const FULL: u64 = 1 << 31;

/// An entry and an exit that match nothing.
const ODD_ENTRY: u16 = u16::MAX;
const ODD_EXIT: u16 = u16::MAX - 1;

/// The little of a script that the decoder's loop needs.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Note {
    label: Label,
    /// A stretch makes no move if its entry is the exit of the one before.
    entry: u16,
    exit: u16,
}

impl Note {
    /// Stands for a stretch with no script, and for whatever came before a series.
    const NONE: Self = Self { label: Label(0), entry: ODD_ENTRY, exit: ODD_EXIT };
}

/// What a cache keeps: the notes by a stretch's key, and the rest.
struct Kept(Vec<Vec<Note>>, Option<Box<Library>>);

struct Library {
    /// The first is a stand-in.
    scripts: Vec<Script>,
    /// How many moves the scripts have.
    detours: usize,
    functions: Vec<Bounds>,
    numbers: FxHashMap<Bounds, u32>,
    shelf: Arc<Shelf>,
}

/// Stands between a tracker and the decoder.
pub(in crate::stacks) struct Scripts {
    /// The cache's, while it lends them.
    kept: Kept,
    /// The position of the next cue in the reel, or [`CLOSED`] between series.
    next: usize,
    latest: Note,
    meter: Meter,
}

impl Default for Scripts {
    fn default() -> Self {
        let (kept, meter) = (Kept(Vec::new(), None), Meter::default());
        Self { kept, next: CLOSED, latest: Note::NONE, meter }
    }
}

impl Scripts {
    /// Changes places with the scripts in `notes`.
    pub fn swap(&mut self, tracker: &mut Tracker<'_>, notes: &mut Notes) {
        self.settle(tracker);
        let kept = notes.get_or_insert_with(|| Box::new(Kept(Vec::new(), None)));
        kept.downcast_mut().into_iter().for_each(|kept| swap(&mut self.kept, kept));
    }

    /// Gives `tracker` an event from among the stretches.
    #[inline(always)]
    pub fn event(&mut self, tracker: &mut Tracker<'_>, event: &Event) {
        if let Event::CycleCount(Some(cycles)) = *event
            && self.next != CLOSED
            && let (meter, false) = self.meter.0.overflowing_add(u64::from(cycles) << 32)
        {
            self.meter.0 = meter;
        } else {
            self.settle(tracker);
            tracker.event(event);
        }
    }

    /// Does the same as giving `tracker` each range of `stretch`, once it is settled.
    #[inline(always)]
    pub fn play(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) {
        if self.try_play(tracker, stretch).is_none() {
            self.improvise(tracker, stretch);
        }
    }

    /// Does nothing if the stretch lacks a script, a series, or room for its cue.
    #[inline(always)]
    pub fn try_play(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) -> Option<()> {
        let Self { next, latest, meter, .. } = *self;
        let (column, row) = stretch.key();
        let note = *self.kept.0.get(column)?.get(row)?;
        if note.label == Note::NONE.label || meter.0 & FULL != 0 {
            return None;
        }
        *tracker.reel.cues.get_mut(next)? = Cue { before: latest.label, label: note.label, meter };
        self.next = next + usize::from(note.entry != latest.exit);
        (self.latest, self.meter) = (note, Meter(meter.0 + u64::from(note.label.instructions())));
        Some(())
    }

    /// Ends any series, and so brings `tracker` up to date.
    #[inline(always)]
    pub fn settle(&mut self, tracker: &mut Tracker<'_>) {
        if self.next != CLOSED {
            self.end_series(tracker);
        }
    }

    #[cold]
    #[inline(never)]
    fn end_series(&mut self, tracker: &mut Tracker<'_>) {
        let end = std::mem::replace(&mut self.next, CLOSED);
        let (Some(library), Some(series)) = (&self.kept.1, tracker.reel.series.last_mut()) else {
            unreachable!("a series is under way")
        };
        series.cues.end = end;
        let last = &tracker.reel.cues[end - 1];
        let played = Meter(last.meter.0 + u64::from(library.scripts[last.label.script()].spent));
        tracker.spent += played.since(Meter::default());
        tracker.cost = self.meter.since(played);
        let Script { exit, way, end, .. } = library.scripts[self.latest.label.script()];
        (tracker.bounds, tracker.way, tracker.end) = (library.functions[exit as usize], way, end);
    }

    #[cold]
    #[inline(never)]
    fn improvise(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) {
        let Some(note) = self.kept.note(tracker, stretch) else {
            self.settle(tracker);
            return stretch.ranges().for_each(|range| tracker.range(&range));
        };
        if self.next == CLOSED || self.meter.0 & FULL != 0 {
            self.settle(tracker);
            self.start_series(tracker, note);
        }
        if tracker.reel.cues.len() <= self.next {
            tracker.reel.cues.resize(self.next + 256, Cue::default());
        }
        self.play(tracker, stretch);
    }

    fn start_series(&mut self, tracker: &mut Tracker<'_>, first: Note) {
        let library = self.kept.1.as_ref().expect("it made the note");
        let Script { start, place, entry, .. } = library.scripts[first.label.script()];
        let arrives = tracker.way.leaves() || tracker.bounds != library.functions[entry as usize];
        tracker.push(if arrives {
            tracker.way.arrival(tracker.end, place, start)
        } else {
            Step::Stay
        });
        let reel = &mut tracker.reel;
        if !reel.shelves.last().is_some_and(|shelf| Arc::ptr_eq(shelf, &library.shelf)) {
            reel.shelves.push(library.shelf.clone());
        }
        let (after, shelf, next) = (reel.moves.len() - 1, reel.shelves.len() - 1, reel.cued());
        reel.series.push(Series { after, shelf, cues: next..next });
        (self.next, self.latest, self.meter) = (next, Note::NONE, Meter::default());
    }
}

impl Kept {
    /// The note of `stretch`, unless it is very long, or there are too many scripts.
    fn note(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) -> Option<Note> {
        let (column, row) = stretch.key();
        if self.0.len() <= column {
            self.0.resize(column + 1, Vec::new());
        }
        let notes = &mut self.0[column];
        if let Some(&note) = notes.get(row).filter(|note| note.label != Note::NONE.label) {
            return Some(note);
        }
        let Tracker { bounds, way, end, cost, spent, .. } = *tracker;
        let note = self.1.get_or_insert_with(Library::new).rehearse(tracker, stretch)?;
        (tracker.bounds, tracker.way, tracker.end) = (bounds, way, end);
        (tracker.cost, tracker.spent) = (cost, spent);
        // Memory that is reserved and not touched is free, and moving a column is not.
        if row >= notes.capacity() {
            notes.reserve_exact(4 * row + 64 - notes.len());
        }
        notes.resize(notes.len().max(row + 1), Note::NONE);
        notes[row] = note;
        Some(note)
    }
}

impl Library {
    fn new() -> Box<Self> {
        let (scripts, functions, numbers, shelf) = Default::default();
        let mut library = Box::new(Self { scripts, detours: 0, functions, numbers, shelf });
        library.scripts.push(Script::default());
        lock(&library.shelf.new).scripts.push(Script::default());
        library
    }

    /// Writes a script of what `tracker` does once it has arrived at `stretch`.
    fn rehearse(&mut self, tracker: &mut Tracker<'_>, stretch: Stretch<'_>) -> Option<Note> {
        let instructions: u32 = stretch.ranges().map(|range| range.instructions).sum();
        let fits =
            instructions >> Label::INSTRUCTION_BITS == 0 && self.scripts.len() < MOST_SCRIPTS;
        let mut ranges = stretch.ranges();
        let first = ranges.next().filter(|_| fits)?;
        let place = tracker.enter(first.start, first.image);
        let (entry, earlier) = (self.number(tracker.bounds), tracker.reel.moves.len());
        (tracker.cost, tracker.spent) = Default::default();
        tracker.run(
            Location { address: first.start, isa: first.isa },
            first.end,
            first.instructions,
        );
        (tracker.way, tracker.end) = (Way::after(&first), first.end);
        ranges.for_each(|range| tracker.range(&range));
        let (detour, moves) = (self.detours as u32, (tracker.reel.moves.len() - earlier) as u32);
        let exit = if moves == 0 { entry } else { self.number(tracker.bounds) };
        let (start, way, end) = (first.start, tracker.way, tracker.end);
        let script = Script {
            start,
            place,
            entry,
            exit,
            detour,
            moves,
            spent: tracker.spent.instructions as u16,
            way,
            end,
        };
        let position = (self.scripts.len() as u32) << Label::INSTRUCTION_BITS;
        self.scripts.push(script);
        self.detours += moves as usize;
        let book = &mut *lock(&self.shelf.new);
        book.scripts.push(script);
        book.detours.extend(tracker.reel.moves.drain(earlier..));
        let short = |number: u32| u16::try_from(number).ok().filter(|&number| number < ODD_EXIT);
        Some(Note {
            label: Label(position | instructions),
            entry: short(entry).filter(|_| moves == 0).unwrap_or(ODD_ENTRY),
            exit: short(exit).filter(|_| !way.leaves()).unwrap_or(ODD_EXIT),
        })
    }

    fn number(&mut self, function: Bounds) -> u32 {
        *self.numbers.entry(function).or_insert_with(|| {
            self.functions.push(function);
            self.functions.len() as u32 - 1
        })
    }
}
