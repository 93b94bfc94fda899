//! The fast path of ETMv3 for sinks that take totals: all the P-headers up to a branch at once.
//!
//! A trace unit cuts its atoms into headers wherever its timing falls, and a cycle-accurate one
//! gets about two into each. Here only the distances between N atoms are kept. They are the same
//! whenever the same path runs, and so make the key of a leap.

use super::atoms::{self, Header, Headers};
use super::replay::{Rest, count_cycles, has_atoms, plain_branch};
use super::{Config, Target};
use crate::aligned::Reader;
use crate::flow::{Follower, Track};
use crate::parse::{Window, window};
use crate::{Atoms, Input, Sink};

/// Consecutive P-headers.
#[derive(Clone, Copy)]
struct Run {
    /// A byte for each N, the oldest highest: how many atoms there are from the N before through
    /// it. The lowest byte counts the E atoms after the last.
    key: u64,
    /// Three counts, each of which starts so that it carries into [`Self::FULL`] in time.
    counts: u32,
}

impl Run {
    const CYCLE: u32 = 1;
    const FAILURE: u32 = 1 << 16;
    const ATOM: u32 = 1 << 20;
    const FULL: u32 = 0x8000 * Self::CYCLE + 8 * Self::FAILURE + 0x100 * Self::ATOM;
    /// Leaves room in the key for one more header: 2 N atoms, or 16 in all.
    const EMPTY: Self = Self { key: 0, counts: 2 * Self::FAILURE + 16 * Self::ATOM };

    /// The P-headers at the start of `bytes`, as far as they fit, and how many they are.
    #[inline(always)]
    fn read(terms: &Terms, bytes: &[u8]) -> (Self, usize) {
        let (mut run, mut len) = (Self::EMPTY, 0);
        while let Some(&byte) = bytes.get(len)
            && let Term { shift, key, counts: counts @ 1.. } = terms[usize::from(byte)]
            && run.counts & Self::FULL == 0
        {
            run = Self { key: (run.key << shift) + u64::from(key), counts: run.counts + counts };
            len += 1;
        }
        (run, len)
    }

    #[inline(always)]
    fn cycles(self) -> u32 {
        self.counts % Self::FAILURE
    }
}

/// What a header does to a [`Run`].
#[derive(Clone, Copy)]
struct Term {
    key: u32,
    counts: u32,
    shift: u8,
}

/// By header. Those of other packets count nothing.
type Terms = [Term; 256];

const fn terms(headers: &Headers) -> Terms {
    let (mut terms, mut byte) = ([Term { key: 0, counts: 0, shift: 0 }; 256], 0);
    while byte < 256 {
        if let Some(Header { pattern, cycles }) = headers[byte] {
            let (term, mut atoms) = (&mut terms[byte], pattern.atoms().bits());
            term.counts = cycles as u32 * Run::CYCLE;
            while atoms > 1 {
                (term.key, term.counts) = (term.key + 1, term.counts + Run::ATOM);
                if atoms & 1 == 0 {
                    (term.key, term.shift) = (term.key << 8, term.shift + 8);
                    term.counts += Run::FAILURE;
                }
                atoms >>= 1;
            }
        }
        byte += 1;
    }
    terms
}

/// Follows `input`, whose first packet has atoms. It takes a P-header only when it sees the next
/// instruction, which rules out a cancellation.
#[inline(never)]
pub(super) fn replay<S: Sink>(
    config: &Config,
    track: &mut Track<'_>,
    input: &mut Input<'_>,
    last: &mut Target,
    sink: &mut S,
) -> Option<Rest> {
    static TERMS: [Terms; 2] = [terms(&atoms::TABLES[0]), terms(&atoms::TABLES[1])];
    let (headers, terms) = (atoms::headers(config), &TERMS[usize::from(config.counts_cycles())]);
    let (alternative, offset) = (config.has_alternative_branches(), input.offset);
    let (mut bytes, mut target, mut cycles) = (input.bytes, *last, 0);
    let followed = track.locally(false, |track| {
        while cycles < u32::MAX / 2 && !sink.is_full() {
            let (run, len) = Run::read(terms, bytes);
            let Some(window) = window(bytes, len) else { break };
            let mut reader = Reader::new(window);
            reader.len = 0;
            let mut branch = None;
            if window[0] & 1 != 0 {
                let Some(found) = plain_branch(&mut reader, target, alternative) else { break };
                branch = Some(found);
            }
            if !instruction_is_next(terms, window, reader.len) {
                break;
            }
            follow(run, track, sink)?;
            (bytes, cycles) = (&bytes[len..], cycles + run.cycles());
            if let Some((next, pc)) = branch {
                if !track.arrive(pc, sink) {
                    break;
                }
                (bytes, target) = (&bytes[reader.len..], next);
            }
        }
        // The last instruction of this run is left to the interpreter.
        let run = &bytes[..Run::read(terms, bytes).1];
        let len = run.iter().rposition(|&byte| has_atoms(headers, byte)).unwrap_or(0);
        let (run, _) = Run::read(terms, &run[..len]);
        follow(run, track, sink)?;
        (bytes, cycles) = (&bytes[len..], cycles + run.cycles());
        Ok(())
    });
    count_cycles(sink, offset, cycles);
    *last = target;
    input.advance(input.bytes.len() - bytes.len());
    followed.err().map(|done| stop_after(done, headers, input, sink))
}

/// Whether the P-headers from `at` on come to an atom within `window`.
#[inline(always)]
fn instruction_is_next(terms: &Terms, window: &Window, at: usize) -> bool {
    let counts = |&byte: &u8| terms[usize::from(byte)].counts;
    let is_wait = |counts: &u32| (1..Run::ATOM).contains(counts);
    counts(&window[at % window.len()]) >= Run::ATOM
        || window.iter().skip(at).map(counts).find(|it| !is_wait(it)).is_some_and(|it| it != 0)
}

/// If it cannot follow all the atoms of `run`, returns how many it followed.
#[inline(always)]
fn follow<S: Sink>(run: Run, track: &mut Track<'_>, sink: &mut S) -> Result<(), u32> {
    if track.leap(run.key, sink) {
        return Ok(());
    }
    track.locally(false, |track| follow_anew(run.key, track, sink))
}

#[cold]
#[inline(never)]
fn follow_anew<S: Sink>(key: u64, track: &mut Track<'_>, sink: &mut S) -> Result<(), u32> {
    const MOST_ATOMS: u32 = 30;
    let stretches = key.to_be_bytes().into_iter().zip(1..).flat_map(|(len, place)| {
        let (len, fails) = (u32::from(len), place < size_of_val(&key));
        (0..len).step_by(MOST_ATOMS as usize).map(move |done| {
            let count = (len - done).min(MOST_ATOMS);
            Atoms::new(count, !(u32::from(fails && done + count == len) << (count - 1)))
        })
    });
    track.leap_anew(key, stretches, sink)
}

/// Advances `input` through the header that holds the atom after the first `done`.
#[cold]
fn stop_after<S: Sink>(
    mut done: u32,
    headers: &Headers,
    input: &mut Input<'_>,
    sink: &mut S,
) -> Rest {
    loop {
        let offset = input.offset;
        let header = headers[usize::from(input.bytes[0])].expect("a run holds only P-headers");
        let (atoms, cycles) = (header.pattern.atoms(), header.cycles.into());
        input.advance(1);
        match done.checked_sub(atoms.len()) {
            Some(left) => done = left,
            None => {
                return Rest { offset, atoms: atoms.split_at(done).1, cycles, address: None };
            }
        }
        count_cycles(sink, offset, cycles);
    }
}
