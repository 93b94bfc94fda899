//! What packets mean.

use super::packet::source;
use super::{Config, Packet, Parser, census, grammar};
use crate::message::decoder::{Protocol, parsing, report_loss};
use crate::message::trail::Room;
use crate::{
    Cause, Context, Counters, Event, HandlerStep, ImageId, Input, LowBytes, Memory, Message,
    Moment, Origin, Parsed, Recovery, Sample, Sink, Vector, Watchpoint,
};

/// The bits of a global timestamp that GTS1 carries.
const LOW_BITS: u8 = 26;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Itm {
    parser: Parser,
    state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    prescaler: u32,
    page: u8,
    global_low: Option<u32>,
    global_high: Option<u64>,
    /// A match whose next packet may say more of it, and its offset.
    pub watchpoint: Option<(u64, Watchpoint)>,
}

impl State {
    #[inline(always)]
    pub fn report<S: Sink + ?Sized>(
        &mut self,
        offset: u64,
        packet: Packet,
        images: &mut Images<'_>,
        sink: &mut S,
    ) {
        if let Packet::Hardware { source, payload } = packet
            && (source::FIRST_ADDRESS..source::FIRST_RESERVED).contains(&source)
        {
            return self.comparator(offset, source, payload, images, sink);
        }
        self.release(sink);
        let event = match packet {
            Packet::Software { port, payload } => Event::Message(Message {
                origin: Origin::Port(self.page << 5 | port),
                data: payload.value.into(),
                bits: 8 * payload.size,
                marked: false,
            }),
            Packet::Hardware { source, payload: LowBytes { value, size } } => match source {
                source::SAMPLE if size == 4 => {
                    Event::Sample(Sample::At { address: value.into(), image: images.find(value) })
                }
                source::SAMPLE if value == 0 => Event::Sample(Sample::Asleep),
                source::SAMPLE => Event::Sample(Sample::Prohibited),
                source::COUNTERS => Event::CounterWrap(Counters::Dwt(value as u8)),
                source::PMU => Event::CounterWrap(Counters::Pmu(value as u8)),
                source::EXCEPTION => Event::Handler {
                    vector: Vector::M(value as u16 & 0x1ff),
                    step: match value >> 12 & 3 {
                        1 => HandlerStep::Entered,
                        2 => HandlerStep::Exited,
                        _ => HandlerStep::Resumed,
                    },
                },
                _ => return,
            },
            Packet::LocalTimestamp { ticks, delay } => Event::LocalTimestamp {
                cycles: u64::from(ticks) * u64::from(self.prescaler),
                delay,
            },
            Packet::GlobalLow { value, bits, wrapped, .. } => {
                let before = self.global_low.or((bits == LOW_BITS).then_some(0));
                self.global_low = before.map(|before| before >> bits << bits | value);
                self.global_high = self.global_high.filter(|_| !wrapped);
                return self.report_global_time(offset, sink);
            }
            Packet::GlobalHigh(high) => {
                // GTS2 that only restates the high bits dates nothing new.
                if self.global_high.replace(high) != Some(high) {
                    self.report_global_time(offset, sink);
                }
                return;
            }
            Packet::Page(page) => return self.page = page,
            Packet::Sync => return self.page = 0,
            Packet::Overflow => return report_loss(offset, Cause::Overflow, sink),
            Packet::Unsynchronised { .. } | Packet::Damaged(_) | Packet::Extension { .. } => return,
        };
        sink.event(offset, event);
    }

    #[inline(always)]
    fn report_global_time<S: Sink + ?Sized>(&self, offset: u64, sink: &mut S) {
        if let (Some(high), Some(low)) = (self.global_high, self.global_low) {
            let time = high << LOW_BITS | u64::from(low);
            sink.event(offset, Event::Timestamp { time, cycles: None });
        }
    }

    /// One match gives up to three packets: the PC, the data's address, and its value.
    #[inline(always)]
    fn comparator<S: Sink + ?Sized>(
        &mut self,
        offset: u64,
        source: u8,
        payload: LowBytes,
        images: &mut Images<'_>,
        sink: &mut S,
    ) {
        let (comparator, is_odd) = (source >> 1 & 3, source & 1 != 0);
        let is_value = source >= source::FIRST_VALUE;
        let continues = self.watchpoint.is_some_and(|(_, held)| {
            held.comparator == comparator && (is_value || is_odd && held.address.is_none())
        });
        if !continues {
            self.release(sink);
        }
        let new = (offset, Watchpoint { comparator, ..Watchpoint::default() });
        let (offset, mut hit) = self.watchpoint.take().unwrap_or(new);
        if is_value {
            (hit.value, hit.is_write) = (Some(payload), is_odd);
        } else if is_odd {
            hit.address = Some(payload);
        } else if payload != (LowBytes { value: 1, size: 1 }) {
            // That one, which no PC can be, says only that there was a match.
            hit.pc = Some(payload);
            hit.image = if payload.size == 4 { images.find(payload.value) } else { None };
        }
        if is_value || hit.pc.or(hit.address).is_none() {
            sink.event(offset, Event::Watchpoint(hit));
        } else {
            self.watchpoint = Some((offset, hit));
        }
    }

    #[inline(always)]
    fn release<S: Sink + ?Sized>(&mut self, sink: &mut S) {
        if let Some((offset, hit)) = self.watchpoint {
            self.watchpoint = None;
            sink.event(offset, Event::Watchpoint(hit));
        }
    }
}

/// Finds the image at an address, and remembers the last answer.
pub(super) struct Images<'a> {
    memory: &'a mut dyn Memory,
    known: std::ops::Range<u64>,
    image: Option<ImageId>,
}

impl<'a> Images<'a> {
    pub fn new(memory: &'a mut dyn Memory) -> Self {
        let known = 0..if memory.is_empty() { u64::MAX } else { 0 };
        Self { memory, known, image: None }
    }

    #[inline(always)]
    fn find(&mut self, address: u32) -> Option<ImageId> {
        if !self.known.contains(&address.into()) {
            self.ask(address.into());
        }
        self.image
    }

    #[cold]
    fn ask(&mut self, address: u64) {
        let view = self.memory.view(&Context::default(), Moment::default());
        let code = self.memory.code(view, address);
        (self.known, self.image) = (address..address + code.bytes.len().max(1) as u64, code.image);
    }
}

impl Protocol for Itm {
    type Config = Config;
    type Packet = Packet;

    fn new(config: &Config, recovery: Recovery) -> Self {
        let state = State { prescaler: config.prescaler(), ..State::default() };
        Self { parser: Parser::new(config, recovery), state }
    }

    /// Never inlined, so that the loop has the registers to itself.
    #[inline(never)]
    fn run<S: Sink>(&mut self, input: &mut Input<'_>, memory: &mut dyn Memory, sink: &mut S) {
        if !self.parser.is_at_header() {
            return;
        }
        let (mut rest, mut state, mut images) = (*input, self.state, Images::new(memory));
        while let Some(&word) = rest.bytes.first_chunk()
            && !sink.is_full()
        {
            let (packet, len) = grammar::packet(u64::from_le_bytes(word));
            if !packet.is_defined() {
                break;
            }
            state.report(rest.offset, packet, &mut images, sink);
            rest.advance(len);
        }
        (*input, self.state) = (rest, state);
    }

    /// With images, each sample has to be looked up.
    fn can_count(&mut self, memory: &dyn Memory) -> bool {
        self.parser.is_at_header() && self.state.watchpoint.is_none() && memory.is_empty()
    }

    fn count<S: Sink>(&mut self, input: Input<'_>, room: &mut Room, sink: &mut S) -> usize {
        census::count(&mut self.state, input, room, sink)
    }

    parsing!();

    fn apply(&mut self, parsed: &Parsed<Packet>, memory: &mut dyn Memory, sink: &mut dyn Sink) {
        if parsed.packet.is_defined() {
            self.state.report(parsed.offset, parsed.packet, &mut Images::new(memory), sink);
        }
    }

    fn forget(&mut self, sink: &mut dyn Sink) {
        self.state.release(sink);
        self.state = State { prescaler: self.state.prescaler, ..State::default() };
    }
}
