//! Pairs calls with their returns on the thread that decodes, which knows nothing of the stack.
//!
//! A nest stands for cues that need nothing from below the frame that they start in: calls, returns
//! to where those were made, and plain tail calls. Any other cue ends it. The stack is left with
//! that cue's first move, and the next nest starts right after it.

use std::ops::Range;

use super::reel::{Cue, Leg, Meter};
use super::{Place, Way};
use crate::stacks::RoutineId;

/// A nest with fewer cues, besides calls that it leaves open, would save nothing.
const FEWEST_CUES: usize = 32;

/// After so many series in a row whose nests have under half of their cues, as where returns match
/// no calls, only one series in so many is searched.
const PATIENCE: usize = 8;

/// The most that a stretch in a nest can have.
const MOST_LEGS: usize = 32;

/// The time that one function spent in one frame.
#[derive(Clone, Copy, Default)]
pub(in crate::stacks) struct Activation {
    pub routine: RoutineId,
    /// The position of the activation below it.
    pub caller: u16,
    pub is_call: bool,
    pub own: Meter,
}

/// A frame that a nest leaves on the stack.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct OpenFrame {
    pub activation: usize,
    pub place: Place,
    /// The function that was called, and the return address. The first frame has neither.
    pub origin: RoutineId,
    pub link: u64,
}

#[derive(Clone, Copy)]
pub(in crate::stacks) struct Nest<'a> {
    /// Where the innermost frame must be.
    pub start: Place,
    /// In the order that they began. The first two were there before: the caller of that frame,
    /// and the frame itself.
    pub activations: &'a [Activation],
    /// That frame, and those above it.
    pub frames: &'a [OpenFrame],
}

impl Nest<'_> {
    /// The position of the activation that it starts in.
    pub const BASE: usize = 1;
    /// It has fewer activations than this, and so stays in the nearest cache.
    pub const LARGEST: usize = 1024;
}

/// What a nest makes of the way that a leg ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pairing {
    Call = 1,
    Return = 2,
    /// A tail call, if it leads to another function.
    Direct = 4,
    /// The same, but only to that function's entry.
    Indirect = 8,
    Never = 0,
}

impl Pairing {
    /// `has_sequel` is whether the address after the leg is in the same function.
    pub fn of(way: Way, has_sequel: bool) -> Self {
        match way {
            Way::Call if has_sequel => Self::Call,
            Way::Return => Self::Return,
            Way::Direct => Self::Direct,
            Way::Indirect => Self::Indirect,
            Way::Call | Way::CallOfNext | Way::ExceptionReturn => Self::Never,
        }
    }

    /// Whether a nest can have the moves among the `legs` of a stretch.
    pub fn can_pass(legs: &[Leg]) -> bool {
        let is_plain = |leg: &Leg| !leg.goes_on || matches!(leg.pairing, Self::Call | Self::Direct);
        legs.len() <= MOST_LEGS && legs.iter().all(is_plain)
    }
}

/// A call that has not returned.
#[derive(Clone, Copy, Default)]
struct Call {
    link: u64,
    /// The positions of the leg that made it, of that leg's activation, and of the one it began.
    site: u32,
    caller: u16,
    origin: u16,
}

/// Where nests are made.
pub(super) struct Bench {
    activations: [Activation; Nest::LARGEST],
    /// By the depth of their frames. The first made the frame that the nest starts in.
    calls: [Call; Nest::LARGEST],
    poor_series: usize,
}

/// How far pairing has got. The positions are less than [`Nest::LARGEST`].
#[derive(Clone, Copy)]
struct Progress {
    depth: usize,
    current: usize,
    activations: usize,
}

impl Bench {
    pub fn new() -> Box<Self> {
        // No instruction is at an odd address, so nothing returns from the first frame.
        let calls = [Call { link: 1, ..Call::default() }; Nest::LARGEST];
        Box::new(Self {
            activations: [Activation::default(); Nest::LARGEST],
            calls,
            poor_series: 0,
        })
    }

    /// Goes on from the first move of `cues`, and returns how many of them it took.
    #[inline(never)]
    fn pair(&mut self, cues: &[Cue], legs: &[Leg]) -> (usize, Progress) {
        let mut now = Progress { depth: 0, current: Nest::BASE, activations: Nest::BASE + 1 };
        self.activations[Nest::BASE] = Activation::default();
        let mut rest = cues.iter();
        let Some(opening) = rest.next().filter(|cue| !cue.to.is_odd()) else { return (0, now) };
        let mut meter = self.pass(&mut now, opening, legs);
        let is_stuck = loop {
            let Some(cue) = rest.next() else { break false };
            let (from, to) = (&legs[cue.from.position()], &legs[cue.to.position()]);
            if now.activations >= Nest::LARGEST - MOST_LEGS || cue.to.is_odd() {
                break true;
            }
            let before = now.current;
            if cue.from.ends_with(Pairing::Return) {
                let call = &self.calls[now.depth % Nest::LARGEST];
                if call.link != to.start {
                    break true;
                }
                (now.depth, now.current) = (now.depth - 1, call.caller.into());
            } else if cue.from.ends_with(Pairing::Call) && from.end != to.start {
                self.call(&mut now, cue.from.position(), from, to);
            } else if cue.from.ends_with(Pairing::Direct)
                || cue.from.ends_with(Pairing::Indirect)
                    && (from.place.adjoins(to.place) || to.place.is_entry)
            {
                self.jump(&mut now, from, to);
            } else {
                break true;
            }
            self.activations[before % Nest::LARGEST].own.0 += cue.meter.0 - meter;
            meter = self.pass(&mut now, cue, legs);
        };
        (cues.len() - rest.len() - usize::from(is_stuck), now)
    }

    /// Takes the moves among the legs of `cue`, and gives the reading at its last move.
    #[inline(always)]
    fn pass(&mut self, now: &mut Progress, cue: &Cue, legs: &[Leg]) -> u64 {
        let (mut meter, mut at, mut goes_on) = (cue.meter.0, cue.to.position(), cue.to.goes_on());
        while goes_on {
            let (from, to) = (&legs[at], &legs[at + 1]);
            self.activations[now.current % Nest::LARGEST].own.0 += u64::from(from.instructions);
            match from.pairing {
                Pairing::Call => self.call(now, at, from, to),
                _ => self.jump(now, from, to),
            }
            (meter, at, goes_on) = (meter + u64::from(from.instructions), at + 1, to.goes_on);
        }
        meter
    }

    #[inline(always)]
    fn call(&mut self, now: &mut Progress, site: usize, from: &Leg, to: &Leg) {
        let (caller, origin) = (now.current as u16, now.activations as u16);
        now.depth += 1;
        self.calls[now.depth % Nest::LARGEST] =
            Call { link: from.end, site: site as u32, caller, origin };
        self.begin(now, to, caller, true);
    }

    #[inline(always)]
    fn jump(&mut self, now: &mut Progress, from: &Leg, to: &Leg) {
        if !from.place.adjoins(to.place) {
            self.begin(
                now,
                to,
                self.calls[now.depth % Nest::LARGEST].caller,
                to.place.may_be_entry(),
            );
        }
    }

    #[inline(always)]
    fn begin(&mut self, now: &mut Progress, leg: &Leg, caller: u16, is_call: bool) {
        let (routine, own) = (leg.place.routine, Meter::default());
        self.activations[now.activations % Nest::LARGEST] =
            Activation { routine, caller, is_call, own };
        (now.current, now.activations) = (now.activations, now.activations + 1);
    }

    /// The frames of a nest that ends `now`, in the leg `last`.
    fn frames(&self, now: Progress, last: &Leg, legs: &[Leg]) -> impl Iterator<Item = OpenFrame> {
        (0..now.depth + 1).map(move |depth| {
            let (leg, activation) = match self.calls[..=now.depth].get(depth + 1) {
                Some(call) => (&legs[call.site as usize], call.caller.into()),
                None => (last, now.current),
            };
            let Call { link, origin, .. } = self.calls[depth];
            let place = Place { routine: self.activations[activation].routine, ..leg.place };
            OpenFrame {
                activation,
                place,
                origin: self.activations[usize::from(origin)].routine,
                link,
            }
        })
    }
}

struct Entry {
    /// Their positions in the series. The first move is not part of it.
    cues: Range<usize>,
    start: Place,
    activations: Range<usize>,
    frames: Range<usize>,
}

/// The nests of a reel.
#[derive(Default)]
pub(super) struct Nests {
    entries: Vec<Entry>,
    activations: Vec<Activation>,
    frames: Vec<OpenFrame>,
}

impl Nests {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// A nest, with the positions of its cues in their series.
    pub fn get(&self, at: usize) -> (Range<usize>, Nest<'_>) {
        let Entry { cues, start, activations, frames } = &self.entries[at];
        let (activations, frames) =
            (&self.activations[activations.clone()], &self.frames[frames.clone()]);
        (cues.clone(), Nest { start: *start, activations, frames })
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.activations.clear();
        self.frames.clear();
    }

    pub fn take_from(&mut self, other: &mut Self) {
        self.entries.append(&mut other.entries);
        self.activations.append(&mut other.activations);
        self.frames.append(&mut other.frames);
    }

    /// Adds the nests among the `cues` of a series.
    pub fn find(&mut self, cues: &[Cue], legs: &[Leg], bench: &mut Bench) {
        if cues.len() < 2 * FEWEST_CUES {
            return;
        }
        bench.poor_series += 1;
        if bench.poor_series > PATIENCE && !bench.poor_series.is_multiple_of(PATIENCE) {
            return;
        }
        let (mut first, mut nested) = (0, 0);
        while first + FEWEST_CUES <= cues.len() {
            let (taken, end) = bench.pair(&cues[first..], legs);
            if taken >= FEWEST_CUES + end.depth {
                nested += taken;
                let closing = &legs[cues[first + taken - 1].to.position()..];
                let last = closing.iter().find(|leg| !leg.goes_on).expect("a stretch ends");
                let (activations, frames) = (self.activations.len(), self.frames.len());
                self.activations.extend_from_slice(&bench.activations[..end.activations]);
                self.frames.extend(bench.frames(end, last, legs));
                self.entries.push(Entry {
                    cues: first..first + taken,
                    start: legs[cues[first].to.position()].place,
                    activations: activations..self.activations.len(),
                    frames: frames..self.frames.len(),
                });
            }
            first += taken.max(1);
        }
        if 2 * nested > cues.len() {
            bench.poor_series = 0;
        }
    }
}
