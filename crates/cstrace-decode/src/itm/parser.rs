//! Cuts a stream into packets, and joins those that lie across pieces.

use super::grammar::packet_in;
use super::search::{Found, Search};
use super::{Config, Damage, Packet, SYNC};
use crate::parse::Partial;
use crate::{Input, Parsed, Recovery, scan};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Searching(Search),
    /// The search has passed these whole packets, which start at this offset.
    Found(Vec<u8>, u64),
    Aligned(Partial),
}

/// Turns bytes into [`Packet`]s. The packets do not depend on where the input is cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    phase: Phase,
    needs_sync: bool,
}

impl Parser {
    /// A parser at the start of a stream.
    pub fn new(config: &Config, recovery: Recovery) -> Self {
        let needs_sync = recovery == Recovery::NextSyncPacket;
        let phase = if config.starts_aligned {
            Phase::Aligned(Partial::default())
        } else {
            Phase::Searching(Search::from_start(needs_sync))
        };
        Self { phase, needs_sync }
    }

    /// Takes the next packet from `input`. `None` once all of it is used.
    pub fn next(&mut self, input: &mut Input<'_>) -> Option<Parsed<Packet>> {
        loop {
            let parsed = match &mut self.phase {
                Phase::Found(bytes, offset) => {
                    let (packet, len) = packet_in(bytes);
                    let parsed = Parsed::new(packet, *offset, &bytes[..len]);
                    bytes.drain(..len);
                    *offset += len as u64;
                    if bytes.is_empty() {
                        self.phase = Phase::Aligned(Partial::default());
                    }
                    Some(parsed)
                }
                _ if input.bytes.is_empty() => return None,
                Phase::Searching(search) => {
                    let bytes = match search.run(input) {
                        None => continue,
                        Some(Found::Sync) => SYNC.to_vec(),
                        Some(Found::Packets(bytes)) => bytes,
                    };
                    let skipped = search.report();
                    let offset = input.offset.saturating_sub(bytes.len() as u64);
                    self.phase = Phase::Found(bytes, offset);
                    skipped
                }
                Phase::Aligned(partial) => {
                    let parsed = partial.read(input, |window| {
                        let (packet, len) = packet_in(window);
                        (packet, len, false)
                    });
                    parsed.and_then(|parsed| self.admit(parsed))
                }
            };
            if parsed.is_some() {
                return parsed;
            }
        }
    }

    /// Ends the stream, and reports what was left over. The parser is then out of step.
    pub fn finish(&mut self) -> Option<Parsed<Packet>> {
        match std::mem::replace(&mut self.phase, Phase::Searching(Search::new(self.needs_sync))) {
            Phase::Searching(search) => search.report(),
            Phase::Found(..) => None,
            Phase::Aligned(partial) => partial.cut_short(Packet::Damaged(Damage::CutShort)),
        }
    }

    #[inline]
    pub(super) fn is_at_header(&self) -> bool {
        matches!(&self.phase, Phase::Aligned(partial) if partial.is_empty())
    }

    /// Starts a search if `parsed` is damaged, or begins a run of zeros.
    fn admit(&mut self, parsed: Parsed<Packet>) -> Option<Parsed<Packet>> {
        let mut search = Search::new(self.needs_sync);
        let damage = match parsed.packet {
            Packet::Unsynchronised { .. } => None,
            Packet::Damaged(damage) => Some(damage),
            packet if self.needs_sync || packet.is_defined() => return Some(parsed),
            _ => Some(Damage::ReservedHeader),
        };
        // Zeros at its end can be the start of a sync packet.
        let zeros = scan::trailing(parsed.bytes(), 0);
        for at in parsed.len - zeros..parsed.len {
            search.byte(parsed.offset + at as u64, 0);
        }
        self.phase = Phase::Searching(search);
        damage.map(|damage| parsed.map(|_| Packet::Damaged(damage)))
    }
}
