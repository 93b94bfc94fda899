//! The parser and the interpreter in one loop.

use super::interpreter::cycle_count;
use super::replay::{self, Rest};
use super::{Config, Interpreter, Parser};
use crate::flow::Element;
use crate::{BlockCache, Event, Input, Memory, Policy, Sink};

/// Turns one source's bytes into [`Event`]s. They do not depend on where the input is cut.
///
/// Its methods are those of [`crate::Decoder`], and it is plain state in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoder {
    parser: Parser,
    interpreter: Interpreter,
    offset: u64,
}

impl Decoder {
    /// A decoder at offset 0 that looks for its first sync point.
    pub fn new(config: &Config, policy: Policy) -> Self {
        let parser = Parser::new(config, policy.recovery);
        Self { parser, interpreter: Interpreter::new(config, policy), offset: 0 }
    }

    crate::fused::stream_methods!();

    /// Decodes the next piece of the stream, and returns how many bytes it used: all of them,
    /// unless [`Sink::is_full`] says stop.
    pub fn decode<S: Sink>(
        &mut self,
        bytes: &[u8],
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> usize {
        let mut input = Input { bytes, offset: self.offset };
        while self.interpreter.drain(cache, sink) {
            if let Some(rest) = self.replay(&mut input, cache, sink) {
                self.queue(rest);
            } else if sink.is_full() {
                break;
            } else if let Some(parsed) = self.parser.next(&mut input) {
                self.interpreter.packet(parsed.offset, parsed.packet);
            } else {
                break;
            }
        }
        self.offset = input.offset;
        bytes.len() - input.bytes.len()
    }

    fn replay<S: Sink>(
        &mut self,
        input: &mut Input<'_>,
        cache: &mut BlockCache<dyn Memory + '_>,
        sink: &mut S,
    ) -> Option<Rest> {
        let (config, history) = self.parser.0.at_header()?;
        input.bytes.first().filter(|&&header| replay::starts_with_atom(config, header))?;
        self.interpreter.expect_atoms();
        let is_ready = self.interpreter.drain(cache, sink);
        let flow = self.interpreter.flow().filter(|_| is_ready)?;
        replay::replay(config, flow, input, &mut history.target, cache, sink).err()
    }

    fn queue(&mut self, Rest { offset, atoms, cycles, address }: Rest) {
        let elements = [
            (!atoms.is_empty()).then_some(Element::Atoms(atoms)),
            cycle_count(cycles).map(Element::Note),
            address.map(Element::Address),
        ];
        elements.into_iter().flatten().for_each(|element| self.interpreter.push(offset, element));
    }
}
