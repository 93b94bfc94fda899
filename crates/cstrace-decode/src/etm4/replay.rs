//! The fast paths that give a track or a drift many packets or elements at a time.

use super::grammar::{self, History};
use super::speculation::{Content, Entry, Speculation};
use super::{Config, Input, Interpreter, Packet, Parser};
use crate::aligned::Reader;
use crate::flow::{ByEdges, Drift, Element, Follower, Pattern, Track};
use crate::parse::window;
use crate::{Atoms, BlockCache, Event, Memory, Sink};

impl Interpreter {
    /// Takes the common packets for as long as they stay on recorded edges, and Cycle Count
    /// packets too if `cycle_counts`. This is the fast path of [`Decoder`](super::Decoder), for
    /// callers that must see the other packets. Returns whether it left something for [`Self::drain`].
    pub fn replay<S: Sink>(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        cycle_counts: bool,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> bool {
        self.replay_through::<S, false>(parser, input, cycle_counts, cache, sink)
    }

    /// [`Self::replay`], which with `GAPS` goes on through missing code. `sink` then gets gaps too.
    #[inline]
    pub(super) fn replay_through<S: Sink, const GAPS: bool>(
        &mut self,
        parser: &mut Parser,
        input: &mut Input<'_>,
        cycle_counts: bool,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> bool {
        let mut left = Atoms::NONE;
        if let Some((config, history)) = parser.0.at_header()
            && let Some(flow) = self.bypass()
        {
            let cycle_counts = cycle_counts.then_some(config);
            let packets = &mut Packets { input, history, cycle_counts };
            loop {
                flow.on_track(cache, sink, |track, sink| {
                    left = replay_known(track, left, packets, sink).err().unwrap_or(Atoms::NONE);
                });
                let may_drift = GAPS && (flow.is_in_gap() || !left.is_empty());
                let drift = |drift: &mut Drift<'_, '_>| {
                    left = replay_absent(drift, left, packets, sink).err().unwrap_or(Atoms::NONE);
                };
                if !(may_drift && flow.on_drift(cache, drift)) {
                    break;
                }
            }
        }
        if !left.is_empty() {
            self.packet(input.offset - 1, Packet::Atoms(left));
        }
        !left.is_empty()
    }
}

/// The packets that come next.
struct Packets<'a, 'i> {
    input: &'a mut Input<'i>,
    history: &'a mut History,
    /// Without it, Cycle Count packets are left.
    cycle_counts: Option<&'a Config>,
}

/// Replays what is `left` of the last packet and those after it, and records the strides that are
/// missing, until that is no longer worth it.
#[inline(always)]
fn replay_known<S: Sink>(
    track: &mut Track<'_>,
    mut left: Atoms,
    Packets { input, history, cycle_counts }: &mut Packets<'_, '_>,
    sink: &mut S,
) -> Result<(), Atoms> {
    let mut is_scattered = false;
    loop {
        if !left.is_empty() {
            track.follow_anew(left, input.offset - 1, sink)?;
        }
        if is_scattered {
            return Ok(());
        }
        let start = input.offset;
        let followed = match track.has_return_stack() {
            true => replay::<S, true>(track, input, history, *cycle_counts, sink),
            false => replay::<S, false>(track, input, history, *cycle_counts, sink),
        };
        is_scattered = track.note_run(input.offset - start, followed.is_err());
        let Err(atoms) = followed else { return Ok(()) };
        left = atoms;
    }
}

/// Never inlined: alone in its function and with no calls, the loop stays in registers.
#[inline(never)]
fn replay<S: Sink, const RETURN_STACK: bool>(
    track: &mut Track<'_>,
    input: &mut Input<'_>,
    history: &mut History,
    cycle_counts: Option<&Config>,
    sink: &mut S,
) -> Result<(), Atoms> {
    track.locally(RETURN_STACK, |track| take_packets(track, input, history, cycle_counts, sink))
}

/// [`replay_known`], in a gap.
#[inline(never)]
fn replay_absent<S: Sink>(
    drift: &mut Drift<'_, '_>,
    left: Atoms,
    Packets { input, history, cycle_counts }: &mut Packets<'_, '_>,
    sink: &mut S,
) -> Result<(), Atoms> {
    drift.locally(|drift| {
        drift.pass(left, input.offset.wrapping_sub(1), sink)?;
        take_packets(drift, input, history, *cycle_counts, sink)
    })
}

#[inline(always)]
fn take_packets<S: Sink>(
    follower: &mut impl Follower,
    input: &mut Input<'_>,
    history: &mut History,
    cycle_counts: Option<&Config>,
    sink: &mut S,
) -> Result<(), Atoms> {
    let (mut bytes, mut followed) = (input.bytes, Ok(()));
    let end = input.offset + bytes.len() as u64;
    while let Some(window) = window(bytes, 0)
        && !sink.is_full()
    {
        let (header, offset) = (window[0], end - bytes.len() as u64);
        let mut reader = Reader::new(window);
        if let Some(pattern) = grammar::atoms(header) {
            bytes = &bytes[1..];
            followed = follower.try_follow(pattern, offset, sink);
            if followed.is_err() {
                break;
            }
            continue;
        } else if let Some(pc) = history.address_packet(&mut reader) {
            if !follower.arrive(pc, sink) {
                break;
            }
            history.remember(pc);
        } else if let Some(config) = cycle_counts
            && let Some((_, cycles @ Some(_))) = history.cycle_count(config, header, &mut reader)
            && reader.is_sound()
        {
            sink.event(offset, Event::CycleCount(cycles));
        } else {
            break;
        }
        // None of these packets is that long, and saying so saves a bounds check.
        bytes = &bytes[reader.len % 16..];
    }
    input.advance(input.bytes.len() - bytes.len());
    followed
}

/// Gives `track` the elements that are certain, until it declines one.
#[inline(always)]
pub(super) fn replay_settled<S: Sink>(
    track: &mut Track<'_>,
    speculation: &mut Speculation,
    is_scattered: bool,
    sink: &mut S,
) {
    loop {
        let (entries, others) = speculation.settled();
        let by_strides = sink.takes_summaries() && !is_scattered;
        let taken = match (track.has_return_stack(), is_scattered) {
            (true, true) => replay_entries::<S, true, true>(track, entries, others, sink),
            (false, true) => replay_entries::<S, false, true>(track, entries, others, sink),
            (true, false) => replay_entries::<S, true, false>(track, entries, others, sink),
            (false, false) => replay_entries::<S, false, false>(track, entries, others, sink),
        };
        let mut goes_on = false;
        if let Some(entry) = entries.get_mut(taken).filter(|_| by_strides && !sink.is_full())
            && let Content::Atoms(pattern) = entry.content()
        {
            match track.follow_anew(pattern.atoms(), entry.offset, sink) {
                Ok(()) => goes_on = true,
                Err(left) => entry.change_atoms(|_| Pattern::of_part(left)),
            }
        }
        speculation.pop(taken + usize::from(goes_on));
        if !goes_on {
            return;
        }
    }
}

/// The same for a drift.
#[inline(never)]
pub(super) fn pass_settled<S: Sink>(
    drift: &mut Drift<'_, '_>,
    speculation: &mut Speculation,
    sink: &mut S,
) {
    let (entries, others) = speculation.settled();
    let taken = drift.locally(|drift| take_entries(drift, entries, others, sink));
    speculation.pop(taken);
}

/// As with [`replay`], it has no calls.
#[inline(never)]
fn replay_entries<S: Sink, const RETURN_STACK: bool, const SCATTERED: bool>(
    track: &mut Track<'_>,
    entries: &mut [Entry],
    others: &[Option<Element>],
    sink: &mut S,
) -> usize {
    track.locally(RETURN_STACK, |track| match SCATTERED {
        true => take_entries(&mut ByEdges(track), entries, others, sink),
        false => take_entries(track, entries, others, sink),
    })
}

/// Returns how many it took whole.
#[inline(always)]
fn take_entries<S: Sink>(
    follower: &mut impl Follower,
    entries: &mut [Entry],
    others: &[Option<Element>],
    sink: &mut S,
) -> usize {
    let (all, mut rest) = (entries.len(), entries);
    while let [entry, ..] = rest
        && !sink.is_full()
    {
        let (offset, content) = (entry.offset, entry.content());
        if let Content::Atoms(pattern) = content {
            if let Err(left) = follower.try_follow(pattern, offset, sink) {
                entry.change_atoms(|_| Pattern::of_part(left));
                break;
            }
        } else if let Content::Address(pc) = content {
            if !follower.arrive(pc, sink) {
                break;
            }
        } else {
            let Content::Other(at) = content else { break };
            let Some(&Some(Element::Note(Event::CycleCount(cycles @ Some(_))))) = others.get(at)
            else {
                break;
            };
            sink.event(offset, Event::CycleCount(cycles));
        }
        rest = &mut std::mem::take(&mut rest)[1..];
    }
    all - rest.len()
}
