//! Counts messages and timestamps with an [`Automaton`] that is made from the grammar.

use std::sync::LazyLock;

use super::grammar::Reader;
use super::parser::ASYNC_FS;
use super::{Packet, State};
use crate::message::automaton;
use crate::message::trail::{NOTABLE, Room, STOP};
use crate::parse::{WINDOW, window};
use crate::{Census, Event, Input, Sink};

type Automaton = automaton::Automaton<Place, 64>;

/// How many opcodes of messages end in the byte.
const MESSAGES: u16 = 3 << 2;
/// One more than the size field of a timestamp.
const TIME: u16 = 0xf << 4;
/// How much of the master and channel a packet sets.
const SELECTION: u16 = 3 << 14;

/// Where in a packet the next nibble is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// After these nibbles of an opcode, the first lowest, and so many of them.
    Opcode(u16, u8),
    /// So many nibbles come before the next packet, or before the size of a timestamp.
    Payload { left: u8, is_timed: bool },
    /// After so many `F` nibbles of an ASYNC.
    Async(u8),
}

impl Place {
    const REST: Self = Self::Opcode(0, 0);

    fn payload(left: u8, is_timed: bool) -> Self {
        if left == 0 && !is_timed { Self::REST } else { Self::Payload { left, is_timed } }
    }

    /// Where a packet starts, if that is plain from being here at `nibble`.
    #[inline(always)]
    fn header(self, nibble: usize) -> Option<usize> {
        match self {
            Self::Opcode(_, len) => Some(nibble - usize::from(len)),
            Self::Payload { left: 1, is_timed: false } => Some(nibble + 1),
            _ => None,
        }
    }

    /// The place after `nibble`, and its marks.
    fn after(self, nibble: u8) -> (Self, u16) {
        /// FLAG_TS, whose timestamp follows at once.
        const TIMED: u16 = 0xe;
        match self {
            Self::Opcode(known, len) => {
                Self::opcode(known | u16::from(nibble) << (4 * len), len + 1)
            }
            Self::Payload { left: 0, .. } => match probe(TIMED | u16::from(nibble) << 4).0.time() {
                Some(time) => (Self::payload(time.nibbles, false), rank(TIME, nibble + 1)),
                None => (Self::REST, STOP),
            },
            Self::Payload { left, is_timed } => (Self::payload(left - 1, is_timed), 0),
            Self::Async(fs) if nibble == 0xf => (Self::Async((fs + 1).min(ASYNC_FS as u8)), 0),
            Self::Async(fs) if nibble == 0 && u64::from(fs) == ASYNC_FS => (Self::REST, 0),
            Self::Async(_) => (Self::REST, STOP),
        }
    }

    fn opcode(nibbles: u16, len: u8) -> (Self, u16) {
        let (packet, read) = probe(nibbles);
        let marks = match packet {
            // Zeros complete no opcode, but they are a sound payload for any.
            Packet::Damaged(_) if read > len => return (Self::Opcode(nibbles, len), 0),
            Packet::Damaged(_) => return (Self::REST, STOP),
            Packet::Async => return (Self::Async(len), 0),
            Packet::Null(_) => 0,
            Packet::Data { .. } => rank(MESSAGES, 1),
            Packet::Channel8(_) => rank(SELECTION, 1),
            Packet::Channel16(_) => rank(SELECTION, 2),
            Packet::Master(_) => rank(SELECTION, 3),
            _ => NOTABLE,
        };
        let is_timed = packet.time().is_some();
        (Self::payload(read - len - u8::from(is_timed), is_timed), marks)
    }
}

fn rank(field: u16, rank: u8) -> u16 {
    u16::from(rank) << field.trailing_zeros()
}

/// The packet that `nibbles` and then zeros make, and its length.
fn probe(nibbles: u16) -> (Packet, u8) {
    let mut window = [0; WINDOW];
    window[..2].copy_from_slice(&nibbles.to_le_bytes());
    let mut reader = Reader::new(&window, false);
    (reader.packet(), reader.at as u8)
}

/// Takes whole packets from the start of `input`, and returns how many bytes they fill.
#[inline]
pub(super) fn count<S: Sink>(
    state: &mut State,
    input: Input<'_>,
    room: &mut Room,
    sink: &mut S,
) -> usize {
    let automaton = automaton();
    let mut trail = automaton.read(input.bytes, room);
    sink.census(Census {
        messages: trail.sum::<MESSAGES>(),
        timestamps: trail.count::<TIME>(),
        ..Census::default()
    });
    trail.note_survivors(TIME);
    trail.note_survivors(SELECTION);
    let mut uncounted = |offset, event| {
        if !matches!(event, Event::Message(_) | Event::Timestamp { .. }) {
            sink.event(offset, event);
        }
    };
    // The marked packet may start in an earlier byte, and another after it. That does no harm.
    let mut nibble = 0;
    trail.each_notable(|at| {
        let header = |after: usize| automaton.place(trail.steps()[after]).header(2 * after + 2);
        nibble = nibble.max((nibble / 2..at).rev().find_map(header).unwrap_or(0));
        while nibble / 2 <= at
            && let Some(window) = window(input.bytes, nibble / 2)
        {
            let mut reader = Reader::new(window, nibble % 2 == 1);
            let packet = reader.packet();
            state.report(input.offset + (nibble / 2) as u64, packet, &mut uncounted);
            nibble = (nibble & !1) + reader.at;
            if packet == Packet::Async {
                let is_last = |&at: &usize| input.bytes[at / 2] >> (at % 2 * 4) & 0xf == 0;
                nibble = (nibble..).find(is_last).map_or(nibble, |last| last + 1);
            }
        }
    });
    trail.steps().len()
}

fn automaton() -> &'static Automaton {
    static AUTOMATON: LazyLock<Automaton> = LazyLock::new(|| {
        Automaton::explore(Place::REST, |place, byte| {
            let (place, first) = place.after(byte & 0xf);
            let (place, second) = place.after(byte >> 4);
            (place, (first | second) + (first & second & MESSAGES))
        })
    });
    &AUTOMATON
}
