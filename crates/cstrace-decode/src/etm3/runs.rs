//! The fast path of ETMv3 for sinks that take totals: all the P-headers up to a branch at once.
//!
//! A trace unit cuts its atoms into headers wherever its timing falls, and a cycle-accurate one
//! gets about two into each. Here only the distances between N atoms are kept. They are the same
//! whenever the same path runs, and so make the key of a leap.

use super::atoms::{self, Header, Headers};
use super::replay::{Rest, count_cycles, has_atoms, plain_branch};
use super::{Config, Target};
use crate::aligned::Reader;
use crate::flow::{Drift, Follower, Track};
use crate::parse::{Window, window};
use crate::{Atoms, Input, Sink};

/// Consecutive P-headers.
#[derive(Clone, Copy)]
pub(super) struct Run {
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
    fn has_atoms(self) -> bool {
        self.counts >= Self::EMPTY.counts + Self::ATOM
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

/// A follower that can take a whole [`Run`].
pub(super) trait Runner: Follower {
    /// Lets [`take_runs`] advance a copy, which the compiler can keep in registers.
    fn take_runs<S: Sink>(&mut self, runs: &mut Runs<'_>, sink: &mut S) -> Result<(), u32>;

    /// Takes `run`, which is next in `runs`. If it cannot, returns how many atoms it followed.
    fn take_run<S: Sink>(&mut self, run: Run, runs: &Runs<'_>, sink: &mut S) -> Result<(), u32>;
}

impl Runner for Track<'_> {
    #[inline(always)]
    fn take_runs<S: Sink>(&mut self, runs: &mut Runs<'_>, sink: &mut S) -> Result<(), u32> {
        self.locally(false, |track| take_runs(track, runs, sink))
    }

    #[inline(always)]
    fn take_run<S: Sink>(&mut self, run: Run, _: &Runs<'_>, sink: &mut S) -> Result<(), u32> {
        if self.leap(run.key, sink) {
            return Ok(());
        }
        self.locally(false, |track| follow_anew(run.key, track, sink))
    }
}

impl Runner for Drift<'_, '_> {
    #[inline(always)]
    fn take_runs<S: Sink>(&mut self, runs: &mut Runs<'_>, sink: &mut S) -> Result<(), u32> {
        self.locally(|drift| take_runs(drift, runs, sink))
    }

    /// Only the first atoms matter, since they start a gap or lie in one.
    #[inline(always)]
    fn take_run<S: Sink>(&mut self, run: Run, runs: &Runs<'_>, sink: &mut S) -> Result<(), u32> {
        if !run.has_atoms() {
            return Ok(());
        }
        let at = runs.bytes.iter().position(|&byte| has_atoms(runs.headers, byte));
        let rest = &runs.bytes[at.expect("the run has atoms")..];
        let header = runs.headers[usize::from(rest[0])].expect("a run holds only P-headers");
        self.follow(header.pattern, runs.end - rest.len() as u64, sink).map_err(|_| 0)
    }
}

/// The packets that come next, and what has been read of them.
pub(super) struct Runs<'a> {
    headers: &'static Headers,
    terms: &'static Terms,
    alternative: bool,
    bytes: &'a [u8],
    /// The offset after `bytes`.
    end: u64,
    target: Target,
    cycles: u32,
}

/// Follows `input`. It takes a P-header only when it sees the next instruction, which rules out a
/// cancellation.
#[inline(never)]
pub(super) fn replay<S: Sink>(
    config: &Config,
    runner: &mut impl Runner,
    input: &mut Input<'_>,
    last: &mut Target,
    sink: &mut S,
) -> Result<(), Rest> {
    static TERMS: [Terms; 2] = [terms(&atoms::TABLES[0]), terms(&atoms::TABLES[1])];
    let mut runs = Runs {
        headers: atoms::headers(config),
        terms: &TERMS[usize::from(config.counts_cycles())],
        alternative: config.has_alternative_branches(),
        bytes: input.bytes,
        end: input.offset + input.bytes.len() as u64,
        target: *last,
        cycles: 0,
    };
    let followed = runner.take_runs(&mut runs, sink);
    count_cycles(sink, input.offset, runs.cycles);
    *last = runs.target;
    input.advance(input.bytes.len() - runs.bytes.len());
    match followed {
        Ok(()) | Err(0) => Ok(()),
        Err(done) => Err(stop_after(done, runs.headers, input, sink)),
    }
}

#[inline(always)]
fn take_runs<S: Sink>(
    runner: &mut impl Runner,
    runs: &mut Runs<'_>,
    sink: &mut S,
) -> Result<(), u32> {
    let Runs { headers, terms, alternative, .. } = *runs;
    while runs.cycles < u32::MAX / 2 && !sink.is_full() {
        let (run, len) = Run::read(terms, runs.bytes);
        let Some(window) = window(runs.bytes, len) else { break };
        let mut reader = Reader::new(window);
        reader.len = 0;
        let mut branch = None;
        if window[0] & 1 != 0 {
            let Some(found) = plain_branch(&mut reader, runs.target, alternative) else { break };
            branch = Some(found);
        }
        if !instruction_is_next(terms, window, reader.len) {
            break;
        }
        runner.take_run(run, runs, sink)?;
        (runs.bytes, runs.cycles) = (&runs.bytes[len..], runs.cycles + run.cycles());
        if let Some((next, pc)) = branch {
            if !runner.arrive(pc, sink) {
                break;
            }
            (runs.bytes, runs.target) = (&runs.bytes[reader.len..], next);
        }
    }
    // The last instruction of this run is left to the interpreter.
    let run = &runs.bytes[..Run::read(terms, runs.bytes).1];
    let len = run.iter().rposition(|&byte| has_atoms(headers, byte)).unwrap_or(0);
    let (run, _) = Run::read(terms, &run[..len]);
    runner.take_run(run, runs, sink)?;
    (runs.bytes, runs.cycles) = (&runs.bytes[len..], runs.cycles + run.cycles());
    Ok(())
}

/// Whether the P-headers from `at` on come to an atom within `window`.
#[inline(always)]
fn instruction_is_next(terms: &Terms, window: &Window, at: usize) -> bool {
    let counts = |&byte: &u8| terms[usize::from(byte)].counts;
    let is_wait = |counts: &u32| (1..Run::ATOM).contains(counts);
    counts(&window[at % window.len()]) >= Run::ATOM
        || window.iter().skip(at).map(counts).find(|it| !is_wait(it)).is_some_and(|it| it != 0)
}

#[cold]
#[inline(never)]
fn follow_anew<S: Sink>(key: u64, track: &mut Track<'_>, sink: &mut S) -> Result<(), u32> {
    const MOST_ATOMS: u32 = 30;
    let (mut left, mut places) = (key, u64::BITS / 8 - key.leading_zeros() / 8);
    let stretches = std::iter::from_fn(|| {
        let place = places.checked_sub(1)?;
        let len = u32::from((left >> (8 * place)) as u8);
        let count = len.min(MOST_ATOMS);
        left -= u64::from(count) << (8 * place);
        places -= u32::from(count == len);
        Some(Atoms::new(count, !(u32::from(place != 0 && count == len) << count >> 1)))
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
