//! The parser and the interpreter in one loop.

use super::{Config, Input, Interpreter, Parser};
use crate::{BlockCache, Event, Memory, Policy, Sink};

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

    crate::fused::stream_methods!();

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
        let (parser, interpreter) = (&mut self.parser, &mut self.interpreter);
        let cycles = !self.report_with_p0;
        while interpreter.drain_quickly(cache, sink) {
            if !cache.is_scattered()
                && interpreter.replay_through::<S, true>(parser, &mut input, cycles, cache, sink)
            {
                continue;
            }
            if !interpreter.gather(parser, &mut input, cache.next_targets()) {
                let Some(parsed) = parser.next(&mut input) else { break };
                interpreter.packet(parsed.offset, parsed.packet);
            }
        }
        self.offset = input.offset;
        bytes.len() - input.bytes.len()
    }
}
