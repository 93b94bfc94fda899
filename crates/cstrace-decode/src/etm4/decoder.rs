//! The parser and the interpreter in one loop.

use super::grammar::{self, History};
use super::{Config, Input, Interpreter, Packet, Parser};
use crate::aligned::Reader;
use crate::flow::Track;
use crate::parse::window;
use crate::{Atoms, BlockCache, Cause, Event, Memory, Policy, Sink};

/// Turns one source's bytes into [`Event`]s. They do not depend on where the input is cut.
///
/// A decoder is plain state. If two are equal, they give equal events from then on, which is
/// how a decoder started in mid-stream is shown to agree with one that saw everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoder {
    parser: Parser,
    interpreter: Interpreter,
    offset: u64,
    report_with_p0: bool,
}

impl Decoder {
    /// A decoder at offset 0 that looks for its first sync point.
    pub fn new(config: &Config, policy: Policy) -> Self {
        Self {
            parser: Parser::new(config, policy.recovery),
            interpreter: Interpreter::new(config, policy),
            offset: 0,
            report_with_p0: policy.report_with_p0,
        }
    }

    /// Sets the offset of the next byte, which events are numbered by.
    pub fn set_offset(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// Decodes the next piece of the stream, and returns how many bytes it used.
    ///
    /// That is all of them unless [`Sink::is_full`] says stop. In that case make room and call
    /// again with the rest, even if the rest is empty.
    pub fn decode<S: Sink>(
        &mut self,
        bytes: &[u8],
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> usize {
        let mut input = Input { bytes, offset: self.offset };
        while self.interpreter.drain_quickly(cache, sink) {
            let cycle_counts = !self.report_with_p0;
            if !self.interpreter.replay(&mut self.parser, &mut input, cycle_counts, cache, sink)
                && !self.gather(&mut input)
            {
                let Some(parsed) = self.parser.next(&mut input) else { break };
                self.interpreter.packet(parsed.offset, parsed.packet);
            }
        }
        self.offset = input.offset;
        bytes.len() - input.bytes.len()
    }

    /// Takes sound packets for as long as the interpreter wants more. Returns whether it took any.
    fn gather(&mut self, input: &mut Input<'_>) -> bool {
        let Some((config, history)) = self.parser.0.at_header() else { return false };
        let (interpreter, mut at) = (&mut self.interpreter, 0);
        while let Some(window) = window(input.bytes, at) {
            let (offset, atoms) = (input.offset + at as u64, grammar::atoms(window[0]));
            if at != 0 && !interpreter.wants_more(atoms.is_some()) {
                break;
            }
            let mut reader = Reader::new(window);
            if let Some(pattern) = atoms {
                interpreter.take(offset, Packet::Atoms(pattern.atoms()));
            } else if let Some(pc) = history.address_packet(&mut reader) {
                history.remember(pc);
                interpreter.take(offset, Packet::Address { pc, context: None });
            } else {
                let before = *history;
                let (packet, len) = history.packet(config, window);
                if let Packet::Damaged(_) = packet {
                    *history = before;
                    break;
                }
                interpreter.take(offset, packet);
                reader.len = len;
            }
            at += reader.len;
        }
        input.advance(at);
        at != 0
    }

    /// Reports that trace is missing here. Decoding resumes at the next sync point.
    pub fn lose(
        &mut self,
        cause: Cause,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) {
        if let Some(parsed) = self.parser.finish()
            && matches!(parsed.packet, Packet::Unsynchronised { .. })
        {
            self.interpreter.packet(parsed.offset, parsed.packet);
        }
        self.interpreter.lose(self.offset, cause);
        self.interpreter.drain(cache, sink);
    }

    /// Reports an event from outside the stream, such as a trigger, at the current offset.
    pub fn insert(
        &mut self,
        event: Event,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut dyn Sink,
    ) {
        self.interpreter.insert(self.offset, event);
        self.interpreter.drain(cache, sink);
    }

    /// Ends the stream with [`Event::TraceEnd`]. The decoder can then take another.
    pub fn finish(&mut self, cache: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) {
        if let Some(parsed) = self.parser.finish() {
            self.interpreter.packet(parsed.offset, parsed.packet);
        }
        self.interpreter.finish(self.offset);
        self.interpreter.drain(cache, sink);
    }
}

impl Interpreter {
    /// Takes the common packets for as long as they stay on recorded edges, and Cycle Count
    /// packets too if `cycle_counts`. This is the fast path of [`Decoder`], for callers that must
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
                && let Some((_, cycles)) = history.cycle_count(config, header, &mut reader)
                && reader.is_sound()
            {
                sink.event(offset, Event::CycleCount(cycles));
            } else {
                break;
            }
            bytes = &bytes[reader.len % 16..];
        }
        Ok(())
    });
    input.advance(input.bytes.len() - bytes.len());
    followed
}
