//! The first pass.

use cstrace_capture::Error;
use rustc_hash::FxHashMap;

use super::{Axis, Instant};
use crate::stacks::Cost;
use crate::stacks::routines::RoutineId;
use crate::stacks::stack::Change;
use crate::stacks::threads::{Client, Track};

const MEASURES: [Axis; 3] = [Axis::Ticks, Axis::Cycles, Axis::Instructions];

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub tracks: Vec<Track<'a>>,
    /// The callers, innermost first, of a stack that has been forgotten so many times.
    pub revealed: FxHashMap<(usize, u64), Vec<RoutineId>>,
    stacks: Vec<Surveyed>,
    /// For each measure, how many calls have a duration of so many bits.
    durations: FxHashMap<u32, [u64; MEASURES.len()]>,
    now: Instant,
    /// The instructions so far when time first advanced, and when it last did.
    dated: Option<(u64, u64)>,
    is_selected: bool,
}

#[derive(Default)]
struct Surveyed {
    forgotten: u64,
    starts: Vec<Instant>,
}

impl Survey<'_> {
    pub fn total(&self) -> Cost {
        self.now.cost
    }

    /// Outside its first and last timestamp, no call would have a duration.
    pub fn is_mostly_dated(&self) -> bool {
        self.dated.is_some_and(|(first, last)| last - first >= self.total().instructions / 2)
    }

    pub fn shortest_to_leave(&self, axis: Axis, calls: u64) -> u64 {
        let measure = MEASURES.iter().position(|&measure| measure == axis).unwrap_or(0);
        let mut longer = 0;
        let too_many = (0..u64::BITS).rev().find(|bits| {
            longer += self.durations.get(bits).map_or(0, |counts| counts[measure]);
            longer > calls
        });
        too_many.map_or(0, |bits| 1 << bits)
    }

    fn count(&mut self, start: Instant) {
        for (measure, axis) in MEASURES.into_iter().enumerate() {
            let duration = self.now.on(axis).saturating_sub(start.on(axis));
            self.durations.entry(u64::BITS - duration.leading_zeros()).or_default()[measure] += 1;
        }
    }
}

impl<'a> Client<'a> for Survey<'a> {
    type Observer = Vec<Change>;
    type Error = Error;

    fn new_observer(&mut self) -> Vec<Change> {
        self.stacks.push(Surveyed::default());
        Vec::new()
    }

    fn before(&mut self, stack: usize, _: &mut Vec<Change>, track: Track<'a>, is_selected: bool) {
        match self.tracks.get_mut(stack) {
            Some(known) => *known = track,
            None => self.tracks.push(track),
        }
        self.is_selected = is_selected;
    }

    fn after(&mut self, stack: usize, changes: &mut Vec<Change>, time: u64) -> Result<(), Error> {
        let (before, was) = (self.now.cost.instructions, self.now.time);
        self.now.time = time;
        for change in changes.drain(..) {
            let surveyed = &mut self.stacks[stack];
            match change {
                Change::Spend(cost) if self.is_selected => self.now.cost += cost,
                Change::Enter { .. } => surveyed.starts.push(self.now),
                Change::Reveal(routine) => {
                    surveyed.starts.push(self.now);
                    self.revealed.entry((stack, surveyed.forgotten)).or_default().push(routine);
                }
                Change::Leave => {
                    if let Some(start) = surveyed.starts.pop().filter(|_| self.is_selected) {
                        self.count(start);
                    }
                }
                Change::Forget => surveyed.forgotten += 1,
                Change::Spend(_) | Change::Gap(_) | Change::GapEnd => {}
            }
        }
        changes.shrink_to(64);
        if time != was && was != 0 {
            self.dated.get_or_insert((before, before)).1 = self.now.cost.instructions;
        }
        Ok(())
    }
}
