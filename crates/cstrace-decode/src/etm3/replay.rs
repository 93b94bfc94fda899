//! The fast path: takes the common packets for as long as they stay on recorded edges.

use super::address::Sequel;
use super::atoms::{self, Header, Headers};
use super::grammar::ptm_cycles;
use super::interpreter::{EXECUTED, cycle_count};
use super::runs::{self, Runner};
use super::{Config, Target};
use crate::aligned::Reader;
use crate::flow::{Drift, Flow, Follower, Pattern};
use crate::parse::{WINDOW, window};
use crate::{Atoms, BlockCache, Input, Memory, Pc, Sink};

/// The rest of a packet that a follower began, in the order in which it applies.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub offset: u64,
    pub atoms: Atoms,
    pub cycles: u32,
    pub address: Option<Pc>,
}

/// Whether `header` starts a packet with at least one instruction or waypoint in it.
#[inline]
pub(super) fn starts_with_atom(config: &Config, header: u8) -> bool {
    config.is_ptm() && header & 1 != 0 || has_atoms(atoms::headers(config), header)
}

#[inline(always)]
pub(super) fn has_atoms(headers: &Headers, header: u8) -> bool {
    headers[usize::from(header)].is_some_and(|found| found.pattern != Pattern::EMPTY)
}

/// Follows `input`, whose first packet [`starts_with_atom`], through code and through missing code.
/// `last` is the latest address.
#[inline(always)]
pub(super) fn replay<S: Sink>(
    config: &Config,
    flow: &mut Flow,
    input: &mut Input<'_>,
    last: &mut Target,
    cache: &mut BlockCache<dyn Memory + '_>,
    sink: &mut S,
) -> Result<(), Rest> {
    let mut done = Ok(());
    loop {
        flow.on_track(cache, sink, |track, sink| {
            done = resume(config, track, done, input, last, sink);
        });
        let may_drift =
            done.is_err() || input.bytes.first().is_some_and(|&it| starts_with_atom(config, it));
        let drift =
            |drift: &mut Drift<'_, '_>| done = resume(config, drift, done, input, last, sink);
        if !(may_drift && flow.on_drift(cache, drift)) {
            return done;
        }
    }
}

/// Takes what the last follower left, and then the next packets.
#[inline(always)]
fn resume<S: Sink>(
    config: &Config,
    follower: &mut impl Runner,
    before: Result<(), Rest>,
    input: &mut Input<'_>,
    last: &mut Target,
    sink: &mut S,
) -> Result<(), Rest> {
    if let Err(Rest { offset, atoms, cycles, address }) = before {
        if !atoms.is_empty() {
            let followed = follower.follow(Pattern::of_part(atoms), offset, sink);
            followed.map_err(|atoms| Rest { offset, atoms, cycles, address })?;
        }
        finish(follower, offset, cycles, address, sink)?;
    }
    match (config.is_ptm(), config.counts_cycles()) {
        (true, true) => ptm::<S, true>(config, follower, input, last, sink),
        (true, false) => ptm::<S, false>(config, follower, input, last, sink),
        (false, _) if sink.takes_totals() => runs::replay(config, follower, input, last, sink),
        (false, true) => etm::<S, true>(config, follower, input, last, sink),
        (false, false) => etm::<S, false>(config, follower, input, last, sink),
    }
}

/// Takes what comes after the atoms of the packet at `offset`.
#[inline(always)]
fn finish<S: Sink>(
    follower: &mut impl Follower,
    offset: u64,
    cycles: u32,
    address: Option<Pc>,
    sink: &mut S,
) -> Result<(), Rest> {
    count_cycles(sink, offset, cycles);
    match address.is_none_or(|pc| follower.arrive(pc, sink)) {
        true => Ok(()),
        false => Err(Rest { offset, atoms: Atoms::NONE, cycles: 0, address }),
    }
}

/// A branch packet that holds only an address: its target, in both forms.
#[inline(always)]
pub(super) fn plain_branch(
    reader: &mut Reader<'_>,
    last: Target,
    alternative: bool,
) -> Option<(Target, Pc)> {
    let field = last.field(reader.peek_word(), alternative);
    reader.len += field.len;
    (field.sequel == Sequel::None).then_some((field.target, field.target.pc()?))
}

#[inline(always)]
pub(super) fn count_cycles<S: Sink>(sink: &mut S, offset: u64, cycles: u32) {
    if let Some(event) = cycle_count(cycles) {
        sink.event(offset, event);
    }
}

/// Never inlined: alone in its function, the loop stays in registers.
#[inline(never)]
fn ptm<S: Sink, const CYCLES: bool>(
    config: &Config,
    follower: &mut impl Follower,
    input: &mut Input<'_>,
    last: &mut Target,
    sink: &mut S,
) -> Result<(), Rest> {
    const ONE: Pattern = Pattern::of(EXECUTED).expect("every short sequence is a pattern");
    let (headers, bytes, mut at, mut rest) = (atoms::headers(config), input.bytes, 0, Ok(()));
    while let Some(window) = window(bytes, at)
        && !sink.is_full()
    {
        let (header, offset) = (window[0], input.offset + at as u64);
        let mut reader = Reader::new(window);
        reader.len = 0;
        let (pattern, branch) = if let Some(found) = headers[usize::from(header)] {
            reader.len = usize::from(!CYCLES);
            (found.pattern, None)
        } else if header & 1 != 0
            && let Some(branch) = plain_branch(&mut reader, *last, true)
        {
            (ONE, Some(branch))
        } else {
            break;
        };
        let cycles = if CYCLES { ptm_cycles(&mut reader) } else { 0 };
        if !reader.is_sound() {
            break;
        }
        at += reader.len;
        let address = branch.map(|(target, pc)| {
            *last = target;
            pc
        });
        if let Err(atoms) = follower.follow(pattern, offset, sink) {
            rest = Err(Rest { offset, atoms, cycles, address });
            break;
        }
        if let Err(left) = finish(follower, offset, cycles, address, sink) {
            rest = Err(left);
            break;
        }
    }
    input.advance(at);
    rest
}

/// Takes a P-header only when it sees the next instruction, which rules out a cancellation.
#[inline(never)]
fn etm<S: Sink, const CYCLES: bool>(
    config: &Config,
    follower: &mut impl Follower,
    input: &mut Input<'_>,
    last: &mut Target,
    sink: &mut S,
) -> Result<(), Rest> {
    let (headers, alternative) = (atoms::headers(config), config.has_alternative_branches());
    let (bytes, mut at, mut rest) = (input.bytes, 0, Ok(()));
    // The cycles of a P-header that holds nothing else.
    let wait = |header: u8| match headers[usize::from(header)] {
        Some(Header { pattern: Pattern::EMPTY, cycles }) if CYCLES => Some(u32::from(cycles)),
        _ => None,
    };
    let skip_waits = |reader: &mut Reader<'_>| {
        while reader.len < WINDOW / 2 && wait(reader.window[reader.len]).is_some() {
            reader.len += 1;
        }
    };
    while let Some(window) = window(bytes, at)
        && let Some(Header { pattern, cycles }) = headers[usize::from(window[0])]
        && !sink.is_full()
    {
        let offset = input.offset + at as u64;
        let mut reader = Reader::new(window);
        skip_waits(&mut reader);
        let (branch_start, mut branch) = (reader.len, None);
        if window[reader.len % WINDOW] & 1 != 0 {
            branch = plain_branch(&mut reader, *last, alternative);
            if branch.is_none() {
                break;
            }
        }
        let branch_end = reader.len;
        skip_waits(&mut reader);
        if !has_atoms(headers, window[reader.len % WINDOW]) {
            break;
        }
        let cycles = if CYCLES { cycles.into() } else { 0 };
        if let Err(atoms) = follower.follow(pattern, offset, sink) {
            at += 1;
            rest = Err(Rest { offset, atoms, cycles, address: None });
            break;
        }
        count_cycles(sink, offset, cycles);
        let count_waits = |sink: &mut S, waits: std::ops::Range<usize>| {
            for index in waits.filter(|_| CYCLES) {
                count_cycles(
                    sink,
                    offset + index as u64,
                    wait(window[index % WINDOW]).unwrap_or(0),
                );
            }
        };
        count_waits(sink, 1..branch_start);
        if let Some((target, pc)) = branch {
            if !follower.arrive(pc, sink) {
                at += branch_start;
                break;
            }
            *last = target;
            count_waits(sink, branch_end..reader.len);
        }
        at += reader.len;
    }
    input.advance(at);
    rest
}
