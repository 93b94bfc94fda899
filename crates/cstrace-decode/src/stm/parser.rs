//! Cuts a stream into packets: finds sync points, and joins packets that lie across pieces.

use super::grammar::Reader;
use super::{ASYNC, ASYNC_BYTES, Config, Damage, Packet};
use crate::parse::Partial;
use crate::{Input, Parsed, Recovery, scan};

/// An ASYNC packet is at least this many `F` nibbles, then a `0`.
pub(super) const ASYNC_FS: u64 = 2 * ASYNC.len() as u64 - 1;

/// A search takes this many bytes nibble by nibble, since it is usually in an ASYNC already.
const NEAR: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Searching(Search),
    /// The search has passed an ASYNC at this offset, which is yet to be reported.
    Found(u64),
    /// An ASYNC was too short: a damaged packet may have swallowed its start. If so, VERSION is
    /// next.
    Doubtful,
    Aligned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Search {
    start: Option<u64>,
    nibbles: u64,
    /// How many of the last nibbles were `F`.
    fs: u64,
    /// Whether any before those was not a NULL packet.
    saw_trace: bool,
    /// Whether it began at the header of an ASYNC, so that anything else is damage.
    from_header: bool,
}

impl Search {
    /// Skips whole bytes in which no ASYNC ends. Returns the offset from which to try again.
    fn leap(&mut self, input: &mut Input<'_>) -> u64 {
        let mut len = scan::leading(input.bytes, 0xff);
        let mut next = len + 1;
        self.fs += 2 * len as u64;
        if self.fs == 0 {
            next = scan::first_sync(input.bytes, ASYNC_BYTES).unwrap_or(input.bytes.len());
            // Any `F` nibbles that matter start after this.
            len = next.saturating_sub(ASYNC.len());
            self.saw_trace |= scan::leading(&input.bytes[..len], 0) != len;
        }
        self.nibbles += 2 * len as u64;
        let next = input.offset + next as u64;
        input.advance(len);
        next
    }

    fn report(&self) -> Option<Parsed<Packet>> {
        let packet = Packet::Unsynchronised { bytes: (self.nibbles - self.fs).div_ceil(2) };
        self.saw_trace.then(|| Parsed::new(packet, self.start.unwrap_or_default(), &[]))
    }
}

/// Turns bytes into [`Packet`]s. The packets do not depend on where the input is cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    phase: Phase,
    partial: Partial,
    /// Whether the first nibble of the next byte, or of the partial packet, is already used.
    odd: bool,
}

impl Parser {
    /// A parser that looks for its first ASYNC. After damage there is no other way back in step.
    pub fn new(_: &Config, _: Recovery) -> Self {
        Self { phase: Phase::Searching(Search::default()), partial: Partial::default(), odd: false }
    }

    /// Takes the next packet from `input`. `None` once all of it is used.
    pub fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed<Packet>> {
        loop {
            let parsed = match self.phase {
                Phase::Found(offset) => {
                    self.phase = Phase::Aligned;
                    Some(Parsed::new(Packet::Async, offset, &ASYNC))
                }
                _ if input.bytes.is_empty() => return None,
                Phase::Searching(search) => self.search(search, input),
                Phase::Doubtful | Phase::Aligned => self.read(input),
            };
            if parsed.is_some() {
                return parsed;
            }
        }
    }

    /// Ends the stream, and reports what was left over. The parser is then as new.
    pub fn finish(&mut self) -> Option<Parsed<Packet>> {
        let last = std::mem::replace(self, Self::new(&Config, Recovery::default()));
        match last.phase {
            Phase::Searching(search) => search.report(),
            _ => last.partial.cut_short(Packet::Damaged(Damage::CutShort)),
        }
    }

    /// If a header is next, whether it is the second nibble of its byte.
    #[inline]
    pub(super) fn at_header(&mut self) -> Option<&mut bool> {
        (self.phase == Phase::Aligned && self.partial.is_empty()).then_some(&mut self.odd)
    }

    fn search(&mut self, mut search: Search, input: &mut Input<'_>) -> Option<Parsed<Packet>> {
        let start = *search.start.get_or_insert(input.offset);
        let mut next_leap = input.offset + NEAR;
        loop {
            if input.offset >= next_leap && !self.odd {
                next_leap = search.leap(input);
            }
            let Some(&byte) = input.bytes.first() else { break };
            let nibble = if self.odd { byte >> 4 } else { byte & 0xf };
            input.advance(self.odd.into());
            self.odd = !self.odd;
            if nibble == 0 && search.fs >= ASYNC_FS {
                let before = input.offset.saturating_sub(search.fs.div_ceil(2));
                self.phase = Phase::Found(if search.from_header { start } else { before });
                return search.report();
            }
            if nibble != 0xf && search.from_header {
                let searching = Phase::Searching(Search::default());
                self.phase = if nibble == 0 { Phase::Doubtful } else { searching };
                return Some(Parsed::new(Packet::Damaged(Damage::BadPayload), start, &ASYNC[..1]));
            }
            search.saw_trace |= nibble != 0xf && (nibble != 0 || search.fs != 0);
            search.fs = if nibble == 0xf { search.fs + 1 } else { 0 };
            search.nibbles += 1;
        }
        self.phase = Phase::Searching(search);
        None
    }

    fn read(&mut self, input: &mut Input<'_>) -> Option<Parsed<Packet>> {
        let mut odd = self.odd;
        let parsed = self.partial.read(input, |window| {
            let mut reader = Reader::new(window, odd);
            let packet = reader.packet();
            odd = reader.at % 2 == 1;
            (packet, reader.at.div_ceil(2), odd)
        })?;
        self.odd = odd;
        let was_doubtful = self.phase == Phase::Doubtful;
        self.phase = match parsed.packet {
            Packet::Async => {
                let start = Some(parsed.offset);
                let from_header = !was_doubtful;
                let search = Search { start, nibbles: 2, fs: 2, saw_trace: false, from_header };
                self.phase = Phase::Searching(search);
                return None;
            }
            Packet::Version { .. } => Phase::Aligned,
            Packet::Damaged(_) => Phase::Searching(Search::default()),
            _ if was_doubtful => Phase::Searching(Search::default()),
            _ => Phase::Aligned,
        };
        (!was_doubtful || self.phase == Phase::Aligned).then_some(parsed)
    }
}
