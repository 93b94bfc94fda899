//! The fast paths: loops that take many packets or elements at a time.

use super::grammar::{self, History};
use super::speculation::{Entry, Speculation};
use super::{Config, Input, Interpreter, Packet, Parser};
use crate::aligned::Reader;
use crate::flow::{Element, Pattern, Track};
use crate::parse::window;
use crate::{Atoms, BlockCache, Event, Memory, Sink};

impl Interpreter {
    /// Takes the common packets for as long as they stay on recorded edges, and Cycle Count
    /// packets too if `cycle_counts`. This is the fast path of [`Decoder`](super::Decoder), for callers that must
    /// see the other packets. Returns whether it left something for [`Self::drain`].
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
                while let Err(atoms) = match track.has_return_stack() {
                    true => replay::<S, true>(track, input, history, cycle_counts, sink),
                    false => replay::<S, false>(track, input, history, cycle_counts, sink),
                } {
                    if let Err(atoms) = track.follow_anew(atoms, input.offset - 1, sink) {
                        left = atoms;
                        break;
                    }
                }
            });
        }
        if !left.is_empty() {
            self.packet(input.offset - 1, Packet::Atoms(left));
        }
        !left.is_empty()
    }

    /// Takes a batch of sound packets. Returns whether there was one.
    pub(super) fn gather(&mut self, parser: &mut Parser, input: &mut Input<'_>) -> bool {
        let Some((config, history)) = parser.0.at_header() else { return false };
        let (Input { bytes, offset }, mut at) = (*input, 0);
        let (packets, wants_atoms) = self.appetite();
        for _ in 0..packets {
            let Some(window) = window(bytes, at) else { break };
            let (offset, mut reader) = (offset + at as u64, Reader::new(window));
            if let Some(pattern) = grammar::atoms(window[0]) {
                if !wants_atoms && at != 0 {
                    break;
                }
                self.take(offset, Packet::Atoms(pattern.atoms()));
            } else if let Some(pc) = history.address_packet(&mut reader) {
                self.take(offset, Packet::Address { pc: history.remember(pc), context: None });
            } else {
                let before = *history;
                let (packet, len) = history.packet(config, window);
                if let Packet::Damaged(_) = packet {
                    *history = before;
                    break;
                }
                self.take(offset, packet);
                reader.len = len;
            }
            at += reader.len;
        }
        input.advance(at);
        at != 0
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
#[inline(never)]
pub(super) fn replay_settled<S: Sink>(
    track: &mut Track<'_>,
    speculation: &mut Speculation,
    sink: &mut S,
) {
    track.locally(track.has_return_stack(), |track| {
        speculation.pop_while(|Entry { offset, element, .. }| match element {
            _ if sink.is_full() => false,
            Some(Element::Atoms(atoms)) => Pattern::of(*atoms).is_some_and(|pattern| {
                track.follow(pattern, *offset, sink).map_err(|left| *atoms = left).is_ok()
            }),
            Some(Element::Address(pc)) => track.arrive(*pc, sink),
            Some(Element::Note(Event::CycleCount(cycles))) => {
                sink.event(*offset, Event::CycleCount(*cycles));
                true
            }
            _ => false,
        });
    });
}
