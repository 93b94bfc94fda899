//! What a tracker makes: moves, and between them series of cues that each stand for a script's.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Cost, Move, Place, Step, Way};
use crate::lock;

/// Whatever follows moves.
pub(in crate::stacks) trait Audience {
    fn spend(&mut self, cost: Cost);
    fn step(&mut self, step: &Step);
}

/// What a stretch does to a tracker that is in the function of its first instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Script {
    pub start: u64,
    pub place: Place,
    /// The numbers of the functions that it starts and ends in.
    pub entry: u32,
    pub exit: u32,
    /// The position of its own moves, and how many there are.
    pub detour: u32,
    pub moves: u32,
    /// The instructions in those moves.
    pub spent: u16,
    pub way: Way,
    pub end: u64,
}

/// Scripts, and their moves.
#[derive(Default)]
pub(super) struct Book {
    pub scripts: Vec<Script>,
    pub detours: Vec<Move>,
}

/// The scripts of one cache. Its thread adds to them while another can be playing them.
#[derive(Default)]
pub(super) struct Shelf {
    pub new: Mutex<Book>,
    known: Mutex<Book>,
}

/// The position of a script, above its instructions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Label(pub u32);

impl Label {
    pub const INSTRUCTION_BITS: u32 = 12;

    #[inline(always)]
    pub fn script(self) -> usize {
        (self.0 >> Self::INSTRUCTION_BITS) as usize
    }

    #[inline(always)]
    pub fn instructions(self) -> u32 {
        self.0 % (1 << Self::INSTRUCTION_BITS)
    }
}

/// Cycles above instructions, each in 32 bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter(pub u64);

impl Meter {
    #[inline(always)]
    pub fn since(self, earlier: Self) -> Cost {
        let both = self.0 - earlier.0;
        Cost { instructions: both & u64::from(u32::MAX), cycles: both >> 32 }
    }
}

/// A stretch that can make moves.
#[derive(Clone, Copy, Default)]
pub(super) struct Cue {
    /// The stretch before, or the default for the first of a series.
    pub before: Label,
    pub label: Label,
    /// What the series had run by then.
    pub meter: Meter,
}

pub(super) struct Series {
    /// The position of the move that it follows, and that of its shelf.
    pub after: usize,
    pub shelf: usize,
    pub cues: Range<usize>,
}

#[derive(Default)]
pub(in crate::stacks) struct Reel {
    pub moves: Vec<Move>,
    pub(super) series: Vec<Series>,
    /// Those after the last series are only room.
    pub(super) cues: Vec<Cue>,
    pub(super) shelves: Vec<Arc<Shelf>>,
}

impl Reel {
    #[inline]
    pub fn clear(&mut self) {
        self.moves.clear();
        self.series.clear();
        self.shelves.clear();
    }

    /// The bytes that it uses, and those that it has room for.
    pub fn size(&self) -> (usize, usize) {
        let size = |moves, cues| moves * size_of::<Move>() + cues * size_of::<Cue>();
        (size(self.moves.len(), self.cued()), size(self.moves.capacity(), self.cues.len()))
    }

    /// Takes all that `other` has, but not its room.
    pub fn take_from(&mut self, other: &mut Self) {
        self.cues.clear();
        self.cues.extend_from_slice(&other.cues[..other.cued()]);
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
            let (known, new) = (&mut *lock(&shelf.known), &mut *lock(&shelf.new));
            known.scripts.append(&mut new.scripts);
            known.detours.append(&mut new.detours);
        }
    }

    /// Plays some of its `moves`, and the series that follow them.
    pub fn play(&self, moves: Range<usize>, audience: &mut impl Audience) {
        let first = self.series.partition_point(|series| series.after < moves.start);
        let mut series = self.series[first..].iter().peekable();
        for at in moves {
            self.moves[at].play(audience);
            if let Some(Series { shelf, cues, .. }) = series.next_if(|series| series.after == at) {
                lock(&self.shelves[*shelf].known).play(&self.cues[cues.clone()], audience);
            }
        }
    }
}

impl Book {
    #[inline(never)]
    fn play(&self, cues: &[Cue], audience: &mut impl Audience) {
        let (scripts, detours, mut meter) =
            (&self.scripts[..], &self.detours[..], Meter::default());
        for cue in cues {
            let (before, script) = (&scripts[cue.before.script()], &scripts[cue.label.script()]);
            audience.spend(cue.meter.since(meter));
            meter = Meter(cue.meter.0 + u64::from(script.spent));
            let arrival = |way: Way| way.arrival(before.end, script.place, script.start);
            if before.way == Way::Return {
                audience.step(&arrival(Way::Return));
            } else if before.way == Way::Call && before.end != script.start {
                audience.step(&arrival(Way::Call));
            } else if before.way.leaves() || before.exit != script.entry && cue.before.0 != 0 {
                audience.step(&arrival(before.way));
            }
            if script.moves != 0 {
                let moves = &detours[script.detour as usize..][..script.moves as usize];
                for next in moves {
                    // Adding both halves of a cost at once here would stall on the stores above.
                    audience.spend(Cost { instructions: next.instructions.into(), cycles: 0 });
                    audience.step(&next.step);
                }
            }
        }
    }
}
