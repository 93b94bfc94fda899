//! Makes the moves of one segment, and cuts them where the thread or the selection changes.

use std::mem::{replace, take};
use std::sync::{Arc, Mutex};

use cstrace_capture::Stream;
use cstrace_decode::{Event, Notes, Sink, Stretch};

use super::routines::Routines;
use super::threads::Piece;
use super::tracker::{Reel, Scripts, Spans, Tracker};
use super::{Cost, lock};
use crate::Gaps;
use crate::ordered::{Choice, Queue, Running, Witness};

/// A reel with room for more bytes than this is large. Only so many of those are kept for reuse.
const LARGE: usize = 32 << 10;
const MOST_LARGE: usize = 16;

/// What parts reuse: spans for what they know of the code, and the rest because fresh memory
/// costs page faults, and freeing another thread's takes its allocator's lock.
pub(super) struct Kit<'a> {
    routines: Arc<Routines<'a>>,
    makes_nests: bool,
    spare: Mutex<Spare>,
}

#[derive(Default)]
struct Spare {
    spans: Vec<Spans>,
    turns: Vec<Vec<Turn>>,
    large: Vec<Reel>,
    small: Vec<Reel>,
}

impl Spare {
    fn keep(&mut self, mut reel: Reel) {
        reel.clear();
        if reel.size().1 <= LARGE {
            self.small.push(reel);
        } else if self.large.len() < MOST_LARGE {
            self.large.push(reel);
        }
    }
}

impl<'a> Kit<'a> {
    pub fn new(routines: Arc<Routines<'a>>, makes_nests: bool) -> Self {
        Self { routines, makes_nests, spare: Mutex::default() }
    }

    /// Keeps `reel` for reuse if this is the last of its pieces.
    pub fn take_back(&self, reel: Arc<Reel>) {
        Arc::into_inner(reel).into_iter().for_each(|reel| lock(&self.spare).keep(reel));
    }
}

/// What can make the moves after it another thread's, another run's, or selected otherwise.
enum Cause {
    Event(u64, Event),
    Choice(Choice),
}

struct Turn {
    /// How many moves come before it, and their cost.
    moves: usize,
    spent: Cost,
    cause: Cause,
}

/// Takes one segment of a stream.
pub(super) struct Part<'k, 'a> {
    tracker: Tracker<'a>,
    scripts: Scripts,
    kit: &'k Kit<'a>,
    turns: Vec<Turn>,
    is_selected: bool,
    gaps: Gaps,
    pub has_ended: bool,
}

impl<'k, 'a> Part<'k, 'a> {
    pub fn new(kit: &'k Kit<'a>) -> Self {
        let mut tracker = Tracker::new(kit.routines.clone());
        let spare = &mut *lock(&kit.spare);
        tracker.spans = spare.spans.pop().unwrap_or_default();
        tracker.reel = spare.large.pop().or_else(|| spare.small.pop()).unwrap_or_default();
        let (turns, gaps) = (spare.turns.pop().unwrap_or_default(), Gaps::default());
        let scripts = Scripts::new(kit.makes_nests);
        Self { tracker, scripts, kit, turns, is_selected: true, gaps, has_ended: false }
    }

    #[inline(never)]
    fn take(&mut self, offset: u64, event: &Event) {
        match event {
            Event::Context { .. }
            | Event::Timestamp { .. }
            | Event::TimestampMarker
            | Event::CycleCount(None)
            | Event::TraceOn
            | Event::Gap(_) => self.turn(Cause::Event(offset, *event)),
            Event::TraceEnd => {
                self.close();
                self.has_ended = true;
            }
            _ => {}
        }
        if self.is_selected {
            self.gaps.take(self.kit.routines.symbols().capture(), offset, event);
        }
    }

    fn turn(&mut self, cause: Cause) {
        self.scripts.settle(&mut self.tracker);
        self.tracker.flush();
        let (moves, spent) = (self.tracker.reel.moves.len(), self.tracker.spent);
        self.turns.push(Turn { moves, spent, cause });
    }

    /// Gives back what it can. A job can have a great many small streams.
    fn close(&mut self) {
        self.tracker.flush();
        let (Tracker { spans, reel, .. }, spare) = (&mut self.tracker, &mut *lock(&self.kit.spare));
        spare.spans.push(take(spans));
        let (used, room) = reel.size();
        if room > LARGE && room > 4 * used {
            let mut roomy = replace(reel, spare.small.pop().unwrap_or_default());
            reel.take_from(&mut roomy);
            spare.keep(roomy);
        }
    }
}

impl Sink for Part<'_, '_> {
    #[inline(always)]
    fn takes_stretches(&self) -> bool {
        true
    }

    #[inline(always)]
    fn stretch(&mut self, stretch: Stretch<'_>) {
        self.scripts.play(&mut self.tracker, stretch);
    }

    #[inline(always)]
    fn try_stretch(&mut self, stretch: Stretch<'_>) -> bool {
        self.scripts.try_play(stretch).is_some()
    }

    fn swap_notes(&mut self, notes: &mut Notes) {
        self.scripts.swap(&mut self.tracker, notes);
    }

    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        self.scripts.event(&mut self.tracker, &event);
        if !matches!(event, Event::Range(_) | Event::CycleCount(Some(_))) {
            self.take(offset, &event);
        }
    }
}

impl Witness for Part<'_, '_> {
    fn choose(&mut self, choice: Choice) {
        self.is_selected = choice != Choice::No;
        self.turn(Cause::Choice(choice));
    }
}

/// What a stream is cut into.
pub(super) enum Cut<'a> {
    Piece(Arc<Reel>, Piece<'a>),
    /// Its end, with all its gaps.
    End(Gaps),
}

/// Where cuts go.
pub(super) trait Tray<'a> {
    fn push(&mut self, cut: Cut<'a>);

    /// The queue, if runs are to be put in order.
    fn queue(&mut self) -> Option<&mut Queue<Cut<'a>>>;
}

impl<'a> Tray<'a> for Vec<Cut<'a>> {
    fn push(&mut self, cut: Cut<'a>) {
        self.push(cut);
    }

    fn queue(&mut self) -> Option<&mut Queue<Cut<'a>>> {
        None
    }
}

impl<'a> Tray<'a> for Queue<Cut<'a>> {
    fn push(&mut self, cut: Cut<'a>) {
        self.push(cut);
    }

    fn queue(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}

/// Cuts the parts of one stream, in order.
#[derive(Default)]
pub(super) struct Cutter<'a> {
    running: Running<'a>,
    gaps: Gaps,
}

impl<'a> Cutter<'a> {
    pub fn cut(&mut self, stream: Stream, mut part: Part<'_, 'a>, tray: &mut dyn Tray<'a>) {
        let capture = part.kit.routines.symbols().capture();
        if !part.has_ended {
            part.close();
        }
        let reel = Arc::new(take(&mut part.tracker.reel));
        reel.catch_up();
        let (moves, spent) = (reel.moves.len(), part.tracker.spent);
        let end = Turn { moves, spent, cause: Cause::Choice(Choice::Yes) };
        let (mut choice, mut from, mut counted) = (Choice::Yes, 0, Cost::default());
        for Turn { moves, spent, cause } in part.turns.drain(..).chain([end]) {
            let piece = Piece { thread: self.running.thread, choice, moves: from..moves };
            let Cost { instructions, cycles } = spent - replace(&mut counted, spent);
            let mut queue = tray.queue();
            queue.iter_mut().for_each(|queue| queue.skip(instructions, cycles));
            let mut starts_run = false;
            match cause {
                Cause::Choice(next) => choice = next,
                Cause::Event(offset, event) => {
                    starts_run = self.running.take(capture, stream, offset, &event);
                    if let Some(queue) = queue {
                        queue.event(offset, event);
                        starts_run |= match event {
                            // The thread can have been on another CPU meanwhile.
                            Event::TraceOn | Event::Gap(_) => true,
                            Event::Timestamp { .. } => queue.is_due(),
                            _ => false,
                        };
                    }
                    let is_lone_break = event == Event::TraceOn && reel.is_idle(from..moves);
                    if !starts_run && !is_lone_break {
                        continue;
                    }
                }
            }
            if replace(&mut from, moves) != moves {
                tray.push(Cut::Piece(reel.clone(), piece));
            }
            tray.queue().filter(|_| starts_run).into_iter().for_each(Queue::start);
        }
        part.kit.take_back(reel);
        if part.turns.capacity() * size_of::<Turn>() <= LARGE {
            lock(&part.kit.spare).turns.push(part.turns);
        }
        self.gaps.extend(part.gaps);
        if part.has_ended {
            tray.push(Cut::End(take(&mut self.gaps)));
            tray.queue().into_iter().for_each(Queue::end);
        }
    }
}
