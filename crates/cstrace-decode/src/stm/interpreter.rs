//! What packets mean.

use super::grammar::Reader;
use super::{Config, Packet, Parser, TimeUpdate, census};
use crate::message::decoder::{Protocol, parsing, report_loss};
use crate::message::trail::Room;
use crate::parse::{WINDOW, from_gray};
use crate::{Cause, Event, Input, Memory, Message, Origin, Parsed, Recovery, Sink};

/// What the packets so far have selected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The current master.
    pub master: u8,
    /// Its current channel.
    pub channel: u16,
    /// The latest timestamp, as it was encoded.
    time: u64,
    gray: bool,
}

impl State {
    /// Takes the next packet, and returns its time if it has one.
    #[inline(always)]
    pub fn apply(&mut self, packet: &Packet) -> Option<u64> {
        match *packet {
            Packet::Version { gray } => (self.master, self.channel, self.gray) = (0, 0, gray),
            Packet::GlobalError(_) => (self.master, self.channel) = (0, 0),
            Packet::MasterError(_) => self.channel = 0,
            Packet::Master(master) => (self.master, self.channel) = (master, 0),
            Packet::Channel8(low) => self.channel = self.channel & 0xff00 | u16::from(low),
            Packet::Channel16(channel) => self.channel = channel,
            _ => {}
        }
        let TimeUpdate { value, nibbles } = packet.time()?;
        self.time = self.time & u64::MAX.unbounded_shl(4 * u32::from(nibbles)) | value;
        Some(if self.gray { from_gray(self.time) } else { self.time })
    }

    #[inline(always)]
    pub(super) fn report<S: Sink + ?Sized>(&mut self, offset: u64, packet: Packet, sink: &mut S) {
        let time = self.apply(&packet);
        match packet {
            Packet::Data { value, bits, marked, .. } => {
                let origin = Origin::Channel { master: self.master, channel: self.channel };
                sink.event(offset, Event::Message(Message { origin, data: value, bits, marked }));
            }
            Packet::Trigger(..) => sink.event(offset, Event::Trigger),
            Packet::Frequency(hertz @ 1..) => sink.event(offset, Event::Frequency(hertz)),
            Packet::GlobalError(_) | Packet::MasterError(_) => {
                report_loss(offset, Cause::Overflow, sink);
            }
            _ => {}
        }
        if let Some(time) = time {
            sink.event(offset, Event::Timestamp { time, cycles: None });
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stm {
    parser: Parser,
    state: State,
}

impl Protocol for Stm {
    type Config = Config;
    type Packet = Packet;

    fn new(config: &Config, recovery: Recovery) -> Self {
        Self { parser: Parser::new(config, recovery), state: State::default() }
    }

    /// Never inlined, so that the loop has the registers to itself.
    #[inline(never)]
    fn run<S: Sink>(&mut self, input: &mut Input<'_>, _: &mut dyn Memory, sink: &mut S) {
        let Some(odd) = self.parser.at_header() else { return };
        let (bytes, mut nibble, mut state) = (input.bytes, usize::from(*odd), self.state);
        while let Some(window) = bytes[nibble / 2..].first_chunk::<WINDOW>()
            && !sink.is_full()
        {
            let mut reader = Reader::new(window, nibble % 2 == 1);
            match reader.packet() {
                Packet::Async | Packet::Damaged(_) => break,
                packet => state.report(input.offset + (nibble / 2) as u64, packet, sink),
            }
            nibble = (nibble & !1) + reader.at;
        }
        (*odd, self.state) = (nibble % 2 == 1, state);
        input.advance(nibble / 2);
    }

    fn can_count(&mut self, _: &dyn Memory) -> bool {
        self.parser.at_header().is_some_and(|is_odd| !*is_odd)
    }

    fn count<S: Sink>(&mut self, input: Input<'_>, room: &mut Room, sink: &mut S) -> usize {
        census::count(&mut self.state, input, room, sink)
    }

    parsing!();

    fn apply(&mut self, parsed: &Parsed<Packet>, _: &mut dyn Memory, sink: &mut dyn Sink) {
        self.state.report(parsed.offset, parsed.packet, sink);
    }

    fn forget(&mut self, _: &mut dyn Sink) {
        self.state = State::default();
    }
}
