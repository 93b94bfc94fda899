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

/// What the [`NOTABLE`] packets are whose opcodes end in a byte. Triggers and errors can be
/// frequent, and what they report does not depend on their payload, so they are not read again.
type Note = u8;
const TRIGGER: Note = 1;
const ERROR: Note = 2;
/// That trigger or error starts in the byte before.
const EARLIER: Note = 4;
const OTHER: Note = 8;

struct Tables {
    automaton: Automaton,
    /// For each [entry](Automaton::entry).
    notes: Vec<Note>,
}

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

    /// The note for `nibble`, which has `marks` and is this `half` of its byte.
    fn note(self, nibble: u8, marks: u16, half: u8) -> Note {
        let (Self::Opcode(known, len), NOTABLE) = (self, marks & NOTABLE) else { return 0 };
        let start = if len > half { EARLIER } else { 0 };
        match probe(known | u16::from(nibble) << (4 * len)).0 {
            Packet::Trigger(..) => TRIGGER | start,
            Packet::GlobalError(_) | Packet::MasterError(_) => ERROR | start,
            _ => OTHER,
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
            Packet::MasterError(_) => NOTABLE | rank(SELECTION, 2),
            Packet::GlobalError(_) => NOTABLE | rank(SELECTION, 3),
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
    let Tables { automaton, notes } = tables();
    let mut trail = automaton.read(input.bytes, room);
    sink.census(Census {
        messages: trail.sum::<MESSAGES>(),
        timestamps: trail.count::<TIME>(),
        ..Census::default()
    });
    trail.note_survivors(TIME);
    trail.note_survivors(SELECTION);
    // The marked packet may start in an earlier byte, and another after it. That does no harm.
    let mut nibble = 0;
    trail.each_notable(|at| {
        let last = at.checked_sub(1).map_or(0, |before| trail.steps()[before]);
        let note = notes[Automaton::entry(last, input.bytes[at])];
        let start = input.offset + at as u64 - u64::from(note & EARLIER != 0);
        if note & ERROR != 0 {
            State::default().report(start, Packet::GlobalError(0), sink);
        } else if note & TRIGGER != 0 {
            State::default().report(start, Packet::Trigger(0, None), sink);
        }
        if note & OTHER == 0 && !trail.is_survivor(at) {
            return;
        }
        let mut unreported = |offset, event| match event {
            Event::Message(_) | Event::Timestamp { .. } => {}
            Event::Trigger | Event::Gap(_) | Event::GapEnd { .. } => {}
            _ => sink.event(offset, event),
        };
        let header = |after: usize| automaton.place(trail.steps()[after]).header(2 * after + 2);
        nibble = nibble.max((nibble / 2..at).rev().find_map(header).unwrap_or(0));
        while nibble / 2 <= at
            && let Some(window) = window(input.bytes, nibble / 2)
        {
            let mut reader = Reader::new(window, nibble % 2 == 1);
            let packet = reader.packet();
            state.report(input.offset + (nibble / 2) as u64, packet, &mut unreported);
            nibble = (nibble & !1) + reader.at;
            if packet == Packet::Async {
                let is_last = |&at: &usize| input.bytes[at / 2] >> (at % 2 * 4) & 0xf == 0;
                nibble = (nibble..).find(is_last).map_or(nibble, |last| last + 1);
            }
        }
    });
    trail.steps().len()
}

fn tables() -> &'static Tables {
    static TABLES: LazyLock<Tables> = LazyLock::new(|| {
        let mut notes = Vec::new();
        let automaton = Automaton::explore(Place::REST, |place, byte| {
            let (middle, first) = place.after(byte & 0xf);
            let (last, second) = middle.after(byte >> 4);
            notes.push(place.note(byte & 0xf, first, 0) | middle.note(byte >> 4, second, 1));
            (last, (first | second) + (first & second & MESSAGES))
        });
        Tables { automaton, notes }
    });
    &TABLES
}
