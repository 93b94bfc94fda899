//! What a tracker makes: moves, and between them series of cues that stand for more.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::nests::{Nest, Nests, Pairing};
use super::{Bounds, Cost, Move, Place, Step, Way};
use crate::lock;

/// Whatever follows moves.
pub(in crate::stacks) trait Audience {
    fn spend(&mut self, cost: Cost);
    fn step(&mut self, step: &Step);

    /// Follows many moves at once, or does nothing and returns false.
    fn nest(&mut self, nest: Nest<'_>) -> bool {
        let _ = nest;
        false
    }
}

/// A part of a stretch that stays in one function.
#[derive(Clone, Copy)]
pub(super) struct Leg {
    pub start: u64,
    pub place: Place,
    /// How it ends, and the address after it if that is a call.
    pub way: Way,
    pub end: u64,
    /// Whether the next leg is of the same stretch, and if so how long this one is.
    pub goes_on: bool,
    pub instructions: u32,
    pub pairing: Pairing,
}

impl Leg {
    pub fn new(start: u64, place: Place) -> Self {
        Self {
            start,
            place,
            way: Way::Direct,
            end: start,
            goes_on: false,
            instructions: 0,
            pairing: Pairing::Never,
        }
    }

    /// `bounds` are those of its function.
    pub fn ending(self, way: Way, end: u64, bounds: Bounds) -> Self {
        Self { way, end, pairing: Pairing::of(way, bounds.holds(end)), ..self }
    }

    #[inline(always)]
    fn play_move(&self, to: &Self, audience: &mut impl Audience) {
        let arrival = |way: Way| way.arrival(self.end, to.place, to.start);
        // With the way a constant, most of the step is decided here.
        match self.way {
            Way::Return => audience.step(&arrival(Way::Return)),
            Way::Call if self.end != to.start => audience.step(&arrival(Way::Call)),
            way if way.leaves() || !self.place.adjoins(to.place) => audience.step(&arrival(way)),
            _ => {}
        }
    }
}

/// The position of a leg, above the bits of it that pairing branches on. A branch that waited for
/// the leg itself would cost twice as much when it is mispredicted.
#[derive(Clone, Copy, Default)]
pub(super) struct Label(u32);

impl Label {
    const GOES_ON: u32 = 1;
    const IS_ODD: u32 = 2;

    /// For the first of a stretch's `legs`.
    pub fn first(position: usize, legs: &[Leg]) -> Self {
        let odd = if Pairing::can_pass(legs) { 0 } else { Self::IS_ODD };
        Self((position as u32) << 4 | odd | u32::from(legs[0].goes_on))
    }

    /// For its last.
    pub fn last(position: usize, leg: &Leg) -> Self {
        Self((position as u32) << 4 | leg.pairing as u32)
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        (self.0 >> 4) as usize
    }

    /// Whether no nest can have the stretch that it starts.
    #[inline(always)]
    pub fn is_odd(self) -> bool {
        self.0 & Self::IS_ODD != 0
    }

    #[inline(always)]
    pub fn goes_on(self) -> bool {
        self.0 & Self::GOES_ON != 0
    }

    /// Whether a last leg has that pairing, other than [`Pairing::Never`].
    #[inline(always)]
    pub fn ends_with(self, pairing: Pairing) -> bool {
        self.0 & pairing as u32 != 0
    }
}

/// The legs of one cache. Its thread adds to them while another can be playing them.
#[derive(Default)]
pub(super) struct Shelf {
    pub new: Mutex<Vec<Leg>>,
    known: Mutex<Vec<Leg>>,
}

/// Cycles above instructions. No segment has so many instructions that they overflow.
#[derive(Clone, Copy, Default)]
pub(in crate::stacks) struct Meter(pub(super) u64);

impl From<Meter> for Cost {
    #[inline(always)]
    fn from(Meter(both): Meter) -> Self {
        Self { instructions: both % Meter::CYCLE, cycles: both / Meter::CYCLE }
    }
}

impl Meter {
    const CYCLE: u64 = 1 << 40;

    #[inline(always)]
    pub(super) fn of_cycles(cycles: u64) -> Option<Self> {
        cycles.checked_mul(Self::CYCLE).map(Self)
    }

    #[inline(always)]
    pub(super) fn since(self, earlier: Self) -> Cost {
        Self(self.0 - earlier.0).into()
    }

    /// Its reading at the last move of `cues`, which start a series.
    pub(super) fn after(cues: &[Cue], legs: &[Leg]) -> Self {
        let Some(cue) = cues.last() else { return Self::default() };
        let passed = legs[cue.to.position()..].iter().take_while(|leg| leg.goes_on);
        Self(cue.meter.0 + passed.map(|leg| u64::from(leg.instructions)).sum::<u64>())
    }
}

/// A stretch that can make moves.
#[derive(Clone, Copy, Default)]
pub(super) struct Cue {
    /// The leg before it, and its own first leg.
    pub from: Label,
    pub to: Label,
    /// What the series had run by then.
    pub meter: Meter,
}

pub(super) struct Series {
    /// The position of the move that it follows, and that of its shelf.
    pub after: usize,
    pub shelf: usize,
    pub cues: Range<usize>,
    pub nests: Range<usize>,
}

#[derive(Default)]
pub(in crate::stacks) struct Reel {
    pub moves: Vec<Move>,
    pub(super) series: Vec<Series>,
    /// Those after the last series are only room.
    pub(super) cues: Vec<Cue>,
    pub(super) nests: Nests,
    pub(super) shelves: Vec<Arc<Shelf>>,
}

impl Reel {
    #[inline]
    pub fn clear(&mut self) {
        self.moves.clear();
        self.series.clear();
        self.nests.clear();
        self.shelves.clear();
    }

    /// The bytes that it uses, and those that it has room for. Nests take no more than their cues.
    pub fn size(&self) -> (usize, usize) {
        let size = |moves, cues| moves * size_of::<Move>() + cues * size_of::<Cue>();
        (size(self.moves.len(), self.cued()), size(self.moves.capacity(), self.cues.len()))
    }

    /// Takes all that `other` has, but not its room.
    pub fn take_from(&mut self, other: &mut Self) {
        self.cues.clear();
        self.cues.extend_from_slice(&other.cues[..other.cued()]);
        self.nests.take_from(&mut other.nests);
        self.moves.append(&mut other.moves);
        self.series.append(&mut other.series);
        self.shelves.append(&mut other.shelves);
    }

    /// How many cues its series have.
    pub(super) fn cued(&self) -> usize {
        self.series.last().map_or(0, |series| series.cues.end)
    }

    /// Whether some of its `moves` tell of nothing that ran.
    pub fn is_idle(&self, moves: Range<usize>) -> bool {
        // The first series after a pause follows an arrival.
        self.moves[moves].iter().all(|next| {
            (next.instructions, next.cycles) == (0, 0)
                && matches!(next.step, Step::Stay | Step::Skip)
        })
    }

    /// Must come before it is played.
    pub fn catch_up(&self) {
        for shelf in &self.shelves {
            lock(&shelf.known).append(&mut lock(&shelf.new));
        }
    }

    /// Plays some of its `moves`, and the series that follow them.
    pub fn play(&self, moves: Range<usize>, audience: &mut impl Audience) {
        let first = self.series.partition_point(|series| series.after < moves.start);
        let mut series = self.series[first..].iter().peekable();
        for at in moves {
            self.moves[at].play(audience);
            if let Some(series) = series.next_if(|series| series.after == at) {
                self.play_series(series, audience);
            }
        }
    }

    fn play_series(&self, series: &Series, audience: &mut impl Audience) {
        let (legs, cues) =
            (&lock(&self.shelves[series.shelf].known), &self.cues[series.cues.clone()]);
        let mut played = 0;
        for (covered, nest) in series.nests.clone().map(|at| self.nests.get(at)) {
            let (meter, opening) =
                (play_cues(&cues[..covered.start], played, legs, audience), &cues[covered.start]);
            opening.play_arrival(meter, legs, audience);
            played = covered.end;
            if !audience.nest(nest) {
                opening.play_rest(legs, audience);
                played = covered.start + 1;
            }
        }
        play_cues(cues, played, legs, audience);
    }
}

/// Plays those from position `first` on, and gives the reading at their last move.
#[inline(never)]
fn play_cues(cues: &[Cue], first: usize, legs: &[Leg], audience: &mut impl Audience) -> Meter {
    cues[first..].iter().fold(Meter::after(&cues[..first], legs), |meter, cue| {
        cue.play_arrival(meter, legs, audience);
        cue.play_rest(legs, audience)
    })
}

impl Cue {
    /// Plays the move to its first leg. The move before that was at the reading `meter`.
    #[inline(always)]
    fn play_arrival(&self, meter: Meter, legs: &[Leg], audience: &mut impl Audience) {
        audience.spend(self.meter.since(meter));
        legs[self.from.position()].play_move(&legs[self.to.position()], audience);
    }

    /// Plays the moves among its legs, and gives the reading at its last move.
    #[inline(always)]
    fn play_rest(&self, legs: &[Leg], audience: &mut impl Audience) -> Meter {
        let (mut meter, mut at, mut goes_on) = (self.meter, self.to.position(), self.to.goes_on());
        while goes_on {
            let (from, to) = (&legs[at], &legs[at + 1]);
            audience.spend(Cost { instructions: from.instructions.into(), cycles: 0 });
            from.play_move(to, audience);
            (meter, at, goes_on) =
                (Meter(meter.0 + u64::from(from.instructions)), at + 1, to.goes_on);
        }
        meter
    }
}
