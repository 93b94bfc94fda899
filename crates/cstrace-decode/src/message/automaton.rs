//! Counts packets without taking them one by one, for sinks that take totals.
//!
//! A loop over packets mispredicts nearly every header, or else waits for each length. An
//! [`Automaton`] takes one step a byte whatever the packets are, and so can read eight parts of a
//! block at once. Each part but the first starts from a guess, and is then put right: a wrong
//! reading soon falls into step with the true one.
//!
//! It holds no rules. A protocol makes it by asking its own grammar about every byte, and takes
//! the packets that are more than a count in the usual way.

use super::trail::{CHUNK, LONGEST, Room, Trail};
use crate::parse::WINDOW;

const LANES: usize = 8;
/// Not a power of two, at which the lanes would compete for one set of the cache.
const LONG_LANE: usize = LONGEST / LANES;
const SHORT_LANE: usize = 17 * CHUNK / LANES;
/// A lane's guess comes from reading this many bytes before it, and so is seldom wrong.
const RUN_UP: usize = 24;

/// The fewest bytes that [`Automaton::read`] takes. A packet's window may reach past them.
pub(crate) const FEWEST_BYTES: usize = LANES * SHORT_LANE + WINDOW;

/// How many of `available` bytes [`Automaton::read`] looks at.
pub(crate) fn block_len(available: usize) -> usize {
    LANES * if available >= LANES * LONG_LANE + WINDOW { LONG_LANE } else { SHORT_LANE }
}

/// The step for each state and byte. A step has the next state from bit 8 up, and marks in the
/// bits that are left. State 0 is the rest between two packets.
pub(crate) struct Automaton<P, const STATES: usize> {
    steps: Box<[[u16; 256]; STATES]>,
    /// What each state stands for.
    places: Vec<P>,
}

impl<P: Copy + Eq, const STATES: usize> Automaton<P, STATES> {
    const STATE: u16 = (STATES as u16 - 1) << 8;

    /// Tabulates `step`, which gives the next place and the marks, for all that `rest` leads to.
    /// It asks in the order of [`Self::entry`].
    pub fn explore(rest: P, mut step: impl FnMut(P, u8) -> (P, u16)) -> Self {
        let (mut places, mut rows, mut state) = (vec![rest], Vec::with_capacity(STATES), 0);
        while let Some(&place) = places.get(rows.len()) {
            rows.push(std::array::from_fn(|byte| {
                let (next, marks) = step(place, byte as u8);
                if places[state] != next {
                    state = places.iter().position(|&known| known == next).unwrap_or(places.len());
                    places.extend((state == places.len()).then_some(next));
                }
                (state as u16) << 8 | marks
            }));
        }
        assert!(rows.len() <= STATES, "a grammar has more states than its table");
        rows.resize(STATES, [0; 256]);
        Self { steps: rows.try_into().expect("it has just been resized"), places }
    }

    /// Reads from a rest to the last rest in one block of `bytes`, before any damage.
    pub fn read<'a>(&self, bytes: &[u8], room: &'a mut Room) -> Trail<'a> {
        let len = block_len(bytes.len());
        let (bytes, steps) = (&bytes[..len], &mut room.steps[..len]);
        if len == LANES * LONG_LANE {
            self.read_lanes::<LONG_LANE>(bytes, steps);
        } else {
            self.read_lanes::<SHORT_LANE>(bytes, steps);
        }
        Trail::new(room, len, Self::STATE)
    }

    /// Where `step` leads.
    #[inline(always)]
    pub fn place(&self, step: u16) -> P {
        self.places[usize::from((step & Self::STATE) >> 8)]
    }

    /// The place in the table of the step after `last` for `byte`.
    #[inline(always)]
    pub fn entry(last: u16, byte: u8) -> usize {
        usize::from(last & Self::STATE) + usize::from(byte)
    }

    #[inline(always)]
    fn step(&self, last: u16, byte: u8) -> u16 {
        // The byte is known early, so only the state is left for the load to wait for.
        self.steps.as_flattened()[byte.into()..][usize::from(last & Self::STATE)]
    }

    #[inline(never)]
    fn read_lanes<const LANE: usize>(&self, bytes: &[u8], steps: &mut [u16]) {
        let (bytes, steps) = (&bytes[..LANES * LANE], &mut steps[..LANES * LANE]);
        let mut lanes = [0; LANES];
        for at in LANE - RUN_UP..LANE {
            for (lane, last) in lanes[1..].iter_mut().enumerate() {
                *last = self.step(*last, bytes[lane * LANE + at]);
            }
        }
        let guesses = lanes;
        for at in 0..LANE {
            for (lane, last) in lanes.iter_mut().enumerate() {
                *last = self.step(*last, bytes[lane * LANE + at]);
                steps[lane * LANE + at] = *last;
            }
        }
        for (lane, mut guessed) in guesses.into_iter().enumerate().skip(1) {
            let start = lane * LANE;
            let mut last = steps[start - 1];
            for at in start..start + LANE {
                if (last ^ guessed) & Self::STATE == 0 {
                    break;
                }
                last = self.step(last, bytes[at]);
                guessed = std::mem::replace(&mut steps[at], last);
            }
        }
    }
}
