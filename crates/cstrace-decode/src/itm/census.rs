//! Counts events with an [`Automaton`] that is made from the grammar and the interpreter.

use std::sync::LazyLock;

use super::interpreter::{Images, State};
use super::packet::source;
use super::{Packet, SYNC, grammar};
use crate::message::automaton;
use crate::message::trail::{LONGEST, NOTABLE, Room, STOP};
use crate::{Census, Event, HandlerStep, Input, LowBytes, Regions, Sink, Watchpoint};

type Automaton = automaton::Automaton<Place, 128>;

const MESSAGE: u16 = 1 << 2;
const LOCAL_TIMESTAMP: u16 = 1 << 3;
const SAMPLE: u16 = 1 << 4;
const HANDLER_ENTRY: u16 = 1 << 5;
/// The first packet of a match.
const WATCHPOINT: u16 = 1 << 6;
const COUNTER_WRAP: u16 = 1 << 7;
/// Sets the page.
const PAGE: u16 = 1 << 15;

/// All that matters of a match that may go on: its comparator, and whether it has its address.
type Held = Option<(u8, bool)>;

/// Where in a packet the next byte is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// So many bytes that make no difference come before the next header.
    Payload(u8, Held),
    /// After this header and so many more bytes, of a packet whose last byte matters.
    Undecided(u8, u8),
}

impl Place {
    const REST: Self = Self::Payload(0, None);

    /// The place after `byte`, and its marks.
    fn after(self, byte: u8) -> (Self, u16) {
        match self {
            Self::Payload(0, held) => Self::header(byte, held),
            Self::Payload(left, held) => (Self::Payload(left - 1, held), 0),
            Self::Undecided(header, seen) => {
                // Only these would have brought the packet this far, if it has no fixed length.
                let mut bytes = [if header == SYNC[0] { 0 } else { 0x80 }; 8];
                let len = usize::from(seen) + 2;
                (bytes[0], bytes[len - 1]) = (header, byte);
                match grammar::packet_in(&bytes[..len]) {
                    (_, whole) if whole > len => (Self::Undecided(header, seen + 1), 0),
                    (packet, _) => Self::decided(packet, 0, None),
                }
            }
        }
    }

    fn header(header: u8, held: Held) -> (Self, u16) {
        let (packet, len) = grammar::packet_in(&[header]);
        let (is_decided, marks) = match packet {
            Packet::Hardware { source: ..=source::SAMPLE, payload } => (payload.size == 4, 0),
            Packet::Hardware { source: source @ ..source::FIRST_VALUE, payload } => {
                (payload.size > 1 || source & 1 != 0, 0)
            }
            Packet::LocalTimestamp { .. } => (len == 1, 0),
            Packet::GlobalLow { .. } | Packet::GlobalHigh(_) => (false, NOTABLE),
            Packet::Overflow => (true, NOTABLE),
            Packet::Page(_) => (true, PAGE),
            _ if header == SYNC[0] => (false, PAGE),
            _ => (true, 0),
        };
        if !is_decided {
            return (Self::Undecided(header, 0), marks);
        }
        let (place, more) = Self::decided(packet, len as u8 - 1, held);
        (place, marks | more)
    }

    /// Asks the interpreter what `packet` does, of which `left` bytes are to come.
    fn decided(packet: Packet, left: u8, held: Held) -> (Self, u16) {
        if !packet.is_defined() {
            return (Self::REST, STOP);
        }
        let mut state = State::default();
        state.watchpoint = held.map(|(comparator, has_address)| {
            let address = has_address.then_some(LowBytes { value: 0, size: 1 });
            (0, Watchpoint { comparator, address, ..Watchpoint::default() })
        });
        let (mut marks, mut matches) = (0, 0);
        state.report(0, packet, &mut Images::new(&mut Regions::default()), &mut |_, event| {
            matches += usize::from(matches!(event, Event::Watchpoint(_)));
            marks |= match event {
                Event::Message(_) => MESSAGE,
                Event::LocalTimestamp { .. } => LOCAL_TIMESTAMP,
                Event::Sample(_) => SAMPLE,
                Event::Handler { step: HandlerStep::Entered, .. } => HANDLER_ENTRY,
                Event::CounterWrap(_) => COUNTER_WRAP,
                _ => 0,
            };
        });
        let holds = state.watchpoint.map(|(_, hit)| (hit.comparator, hit.address.is_some()));
        let is_new = matches + usize::from(holds.is_some()) > usize::from(held.is_some());
        (Self::Payload(left, holds), marks | if is_new { WATCHPOINT } else { 0 })
    }
}

/// Takes whole packets from the start of `input`, and returns how many bytes they fill.
#[inline]
pub(super) fn count<S: Sink>(
    state: &mut State,
    input: Input<'_>,
    room: &mut Room,
    sink: &mut S,
) -> usize {
    let mut trail = automaton().read(input.bytes, room);
    sink.census(Census {
        messages: trail.count::<MESSAGE>(),
        timestamps: trail.count::<LOCAL_TIMESTAMP>(),
        samples: trail.count::<SAMPLE>(),
        handler_entries: trail.count::<HANDLER_ENTRY>(),
        watchpoints: trail.count::<WATCHPOINT>(),
        counter_wraps: trail.count::<COUNTER_WRAP>(),
    });
    trail.note_survivors(PAGE);
    let no_code = &mut Regions::default();
    let images = &mut Images::new(no_code);
    // Overflows have no bearing on the others, and apart the two are easier to predict.
    let (mut overflows, mut others, mut all) = (0, 0, [0u16; LONGEST + 1]);
    trail.each_notable(|at| {
        let is_overflow = input.bytes[at] == grammar::OVERFLOW;
        (all[others], all[LONGEST - overflows]) = (at as u16, at as u16);
        overflows += usize::from(is_overflow);
        others += usize::from(!is_overflow);
    });
    for &at in all.iter().rev().take(overflows) {
        state.report(input.offset + u64::from(at), Packet::Overflow, images, sink);
    }
    for &at in &all[..others] {
        let word = input.bytes[at.into()..].first_chunk().copied().unwrap_or_default();
        let (packet, _) = grammar::packet(u64::from_le_bytes(word));
        state.report(input.offset + u64::from(at), packet, images, sink);
    }
    trail.steps().len()
}

fn automaton() -> &'static Automaton {
    static AUTOMATON: LazyLock<Automaton> =
        LazyLock::new(|| Automaton::explore(Place::REST, Place::after));
    &AUTOMATON
}
