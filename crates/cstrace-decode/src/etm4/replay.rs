//! The fast paths that give a track many packets or elements at a time.

use super::grammar::{self, History};
use super::speculation::{Content, Entry, Speculation};
use super::{Config, Input, Interpreter, Packet, Parser};
use crate::aligned::Reader;
use crate::flow::{Element, Pattern, Track};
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
        let mut left = Atoms::NONE;
        if let Some((config, history)) = parser.0.at_header()
            && let Some(flow) = self.bypass()
        {
            let cycle_counts = cycle_counts.then_some(config);
            flow.on_track(cache, sink, |track, sink| {
                left =
                    replay_known(track, input, history, cycle_counts, sink).err().unwrap_or(left);
            });
        }
        if !left.is_empty() {
            self.packet(input.offset - 1, Packet::Atoms(left));
        }
        !left.is_empty()
    }
}

/// Replays, and records the strides that are missing, until that is no longer worth it.
#[inline(always)]
fn replay_known<S: Sink>(
    track: &mut Track<'_>,
    input: &mut Input<'_>,
    history: &mut History,
    cycle_counts: Option<&Config>,
    sink: &mut S,
) -> Result<(), Atoms> {
    loop {
        let start = input.offset;
        let followed = match track.has_return_stack() {
            true => replay::<S, true>(track, input, history, cycle_counts, sink),
            false => replay::<S, false>(track, input, history, cycle_counts, sink),
        };
        let is_scattered = track.note_run(input.offset - start, followed.is_err());
        let Err(atoms) = followed else { return Ok(()) };
        track.follow_anew(atoms, input.offset - 1, sink)?;
        if is_scattered {
            return Ok(());
        }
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
    let mut bytes = input.bytes;
    let end = input.offset + bytes.len() as u64;
    let followed = track.locally(RETURN_STACK, |track| {
        while let Some(window) = window(bytes, 0)
            && !sink.is_full()
        {
            let (header, offset) = (window[0], end - bytes.len() as u64);
            let mut reader = Reader::new(window);
            if let Some(pattern) = grammar::atoms(header) {
                bytes = &bytes[1..];
                track.try_follow(pattern, offset, sink)?;
                continue;
            } else if let Some(pc) = history.address_packet(&mut reader) {
                if !track.arrive(pc, sink) {
                    break;
                }
                history.remember(pc);
            } else if let Some(config) = cycle_counts
                && let Some((_, cycles @ Some(_))) =
                    history.cycle_count(config, header, &mut reader)
                && reader.is_sound()
            {
                sink.event(offset, Event::CycleCount(cycles));
            } else {
                break;
            }
            // None of these packets is that long, and saying so saves a bounds check.
            bytes = &bytes[reader.len % 16..];
        }
        Ok(())
    });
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
    if is_scattered {
        track.start_fetching();
    }
    loop {
        let (entries, others) = speculation.settled();
        let by_strides = sink.takes_summaries() && !is_scattered;
        let taken = match (track.has_return_stack(), by_strides) {
            (true, true) => replay_entries::<S, true, true>(track, entries, others, sink),
            (false, true) => replay_entries::<S, false, true>(track, entries, others, sink),
            (true, false) => replay_entries::<S, true, false>(track, entries, others, sink),
            (false, false) => replay_entries::<S, false, false>(track, entries, others, sink),
        };
        let goes_on = match entries.get_mut(taken) {
            Some(Entry { offset, content: Content::Atoms(pattern), .. })
                if by_strides && !sink.is_full() =>
            {
                let followed = track.follow_anew(pattern.atoms(), *offset, sink);
                followed.map_err(|left| *pattern = Pattern::of_part(left)).is_ok()
            }
            _ => false,
        };
        speculation.pop(taken + usize::from(goes_on));
        if !goes_on {
            return;
        }
    }
}

/// Returns how many it took whole. As with [`replay`], it has no calls.
#[inline(never)]
fn replay_entries<S: Sink, const RETURN_STACK: bool, const STRIDES: bool>(
    track: &mut Track<'_>,
    entries: &mut [Entry],
    others: &[Option<Element>],
    sink: &mut S,
) -> usize {
    let (all, mut rest) = (entries.len(), entries);
    let left = track.locally(RETURN_STACK, |track| {
        while let [Entry { offset, content, .. }, ..] = rest
            && !sink.is_full()
        {
            if let Content::Atoms(pattern) = *content {
                let followed = match STRIDES {
                    true => track.try_follow(pattern, *offset, sink),
                    false => track.follow_edges(pattern.atoms(), *offset, sink),
                };
                if let Err(left) = followed {
                    *content = Content::Atoms(Pattern::of_part(left));
                    break;
                }
            } else if let Content::Address(pc) = *content {
                if !STRIDES {
                    track.fetch();
                }
                if !track.arrive(pc, sink) {
                    break;
                }
            } else {
                let Content::Other(at) = *content else { break };
                let Some(&Some(Element::Note(Event::CycleCount(cycles @ Some(_))))) =
                    others.get(at)
                else {
                    break;
                };
                sink.event(*offset, Event::CycleCount(cycles));
            }
            rest = &mut std::mem::take(&mut rest)[1..];
        }
        rest.len()
    });
    all - left
}
