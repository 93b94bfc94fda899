//! Finds where packets start: at a sync packet, or from the bytes themselves.
//!
//! Any byte could be a header or lie anywhere in a payload. [`Readings`] follows all of these
//! readings at once. They soon die or fall into step, and where only one is left a packet must
//! start, provided that the bytes are ITM at all. A [`Trial`] then waits for evidence of that.

use std::sync::LazyLock;

use super::grammar::packet_in;
use super::{Packet, SYNC};
use crate::{Input, Parsed, scan};

/// Real trace uses few headers, and noise seldom repeats one before it breaks the grammar.
const REPEATS: u8 = 6;
/// Noise does not keep to the grammar for this long.
const LONGEST_TRIAL: usize = 160;

/// That of a global timestamp.
const LONGEST_PAYLOAD: usize = 6;

/// The header of a character on port 0, where CMSIS prints.
const CONSOLE: u8 = 0x01;

/// How a search ended.
pub(super) enum Found {
    Sync,
    /// These bytes, the last that it saw, are whole packets.
    Packets(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Search {
    start: Option<u64>,
    skipped: u64,
    /// How many of the last bytes were zero.
    zeros: u64,
    /// `None` if only a sync packet will do.
    readings: Option<Readings>,
    trial: Option<Trial>,
}

impl Search {
    pub fn new(needs_sync: bool) -> Self {
        let readings = (!needs_sync).then_some(Readings::ANY);
        Self { start: None, skipped: 0, zeros: 0, readings, trial: None }
    }

    /// A search from the first byte of a stream, which is more likely a header than not.
    pub fn from_start(needs_sync: bool) -> Self {
        let trial = (!needs_sync).then(|| Trial { is_first: true, ..Trial::default() });
        Self { trial, ..Self::new(needs_sync) }
    }

    /// Takes bytes until it has found something, or else all of `input`.
    pub fn run(&mut self, input: &mut Input<'_>) -> Option<Found> {
        while let Some(&byte) = input.bytes.first() {
            let before = self.trial.is_none().then_some(self.readings);
            let found = self.byte(input.offset, byte);
            input.advance(1);
            if found.is_some() {
                return found;
            }
            // A byte that changes nothing does no more when it is repeated.
            if input.bytes.first() == Some(&byte)
                && before == Some(self.readings)
                && self.readings != Some(Readings::HEADER)
                && self.trial.is_none()
            {
                let len = scan::leading(input.bytes, byte);
                self.skipped += len as u64;
                self.zeros += if byte == 0 { len as u64 } else { 0 };
                input.advance(len);
            }
        }
        None
    }

    #[inline]
    pub fn byte(&mut self, offset: u64, byte: u8) -> Option<Found> {
        self.start.get_or_insert(offset);
        if byte == 0x80 && self.zeros >= SYNC.len() as u64 - 1 {
            self.skipped -= std::mem::take(&mut self.zeros);
            return Some(Found::Sync);
        }
        self.skipped += 1;
        self.zeros = if byte == 0 { self.zeros + 1 } else { 0 };
        let readings = self.readings.as_mut()?;
        let was_proved = *readings == Readings::HEADER;
        *readings = readings.after(byte);
        if was_proved {
            let trial = self.trial.get_or_insert_default();
            trial.proved.get_or_insert(trial.bytes.len());
        }
        let has_passed = self.trial.as_mut()?.push(byte)?;
        let trial = self.trial.take()?;
        if !has_passed {
            // The proof took the bytes for sound.
            *readings = if trial.proved.is_some() { Readings::ANY } else { *readings };
            return None;
        }
        let packets = trial.bytes[trial.trusted()..].to_vec();
        (self.skipped, self.zeros) = (self.skipped - packets.len() as u64, 0);
        Some(Found::Packets(packets))
    }

    /// What it skipped, unless that is nothing or only padding.
    pub fn report(&self) -> Option<Parsed<Packet>> {
        let packet = Packet::Unsynchronised { bytes: self.skipped };
        (self.skipped > self.zeros).then(|| Parsed::new(packet, self.start.unwrap_or(0), &[]))
    }
}

/// What the next byte can be. Bit `n`, up to 4, says that `n` bytes of a payload are to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Readings(u8);

impl Readings {
    const HEADER: Self = Self(1);
    const IN_PAYLOAD: u8 = 0b1_1110;
    const IN_TIMESTAMP: u8 = 1 << 5;
    const IN_SYNC: u8 = 1 << 6;
    const ANY: Self = Self(0x7f);

    /// Noise is unpredictable, so this has few branches.
    fn after(self, byte: u8) -> Self {
        static AFTER_HEADER: LazyLock<[u8; 256]> =
            LazyLock::new(|| std::array::from_fn(|byte| Readings::after_header(byte as u8)));
        let when = |is_so: bool, readings: u8| u8::from(is_so) * readings;
        let has = |readings: u8| self.0 & readings != 0;
        let after_number = if byte & 0x80 == 0 { Self::HEADER.0 } else { Self::IN_TIMESTAMP };
        let after_zeros = when(byte == 0, Self::IN_SYNC) | when(byte == 0x80, Self::HEADER.0);
        let next = (self.0 & Self::IN_PAYLOAD) >> 1
            | when(has(Self::IN_TIMESTAMP), after_number)
            | when(has(Self::IN_SYNC), after_zeros)
            | when(has(Self::HEADER.0), AFTER_HEADER[usize::from(byte)]);
        if next == 0 { Self::ANY } else { Self(next) }
    }

    fn after_header(header: u8) -> u8 {
        match packet_in(&[header]) {
            _ if header == 0 => Self::IN_SYNC,
            (packet, len) if is_source(packet) => 1 << (len - 1),
            (packet, _) if !packet.is_defined() => 0,
            (_, 1) => Self::HEADER.0,
            _ => Self::IN_TIMESTAMP,
        }
    }
}

/// Packets that are held back until they are seen to be real.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Trial {
    bytes: Vec<u8>,
    /// Where each whole packet starts.
    starts: Vec<usize>,
    /// Where the unfinished packet starts.
    next: usize,
    /// Where it ends, if its header says.
    wanted: usize,
    /// The first packet that is proved to be in step.
    proved: Option<usize>,
    /// How many source packets have had the header of an earlier one.
    repeats: u8,
    /// Whether it began with the stream, where one repeat is enough: a probe that has sent only
    /// a word may have no more to send.
    is_first: bool,
}

impl Trial {
    /// Whether it has passed or failed, once that is known.
    fn push(&mut self, byte: u8) -> Option<bool> {
        self.bytes.push(byte);
        if self.bytes.len() < self.wanted {
            return None;
        }
        let (packet, len) = packet_in(&self.bytes[self.next..]);
        if self.next + len > self.bytes.len() {
            self.wanted = if is_source(packet) { self.next + len } else { 0 };
            return None;
        }
        if !packet.is_defined() {
            return Some(false);
        }
        self.repeats += u8::from(is_source(packet) && self.count(self.bytes[self.next]) != 0);
        self.starts.push(self.next);
        self.next += len;
        let is_console = matches!(self.bytes[..], [CONSOLE, _, CONSOLE, _]);
        let is_whole = is_console || self.proved.is_some() && self.repeats != 0 && self.is_usual();
        let is_over = self.repeats >= REPEATS || self.next >= LONGEST_TRIAL;
        (self.is_first && is_whole || is_over).then(|| self.trusted() < self.next)
    }

    /// How many of its packets have `header`.
    fn count(&self, header: u8) -> usize {
        self.starts.iter().filter(|&&start| self.bytes[start] == header).count()
    }

    fn unproved_len(&self) -> usize {
        self.proved.unwrap_or(self.next)
    }

    /// Whether the header of each packet before the proved ones recurs.
    fn is_usual(&self) -> bool {
        let mut unproved = self.starts.iter().take_while(|&&start| start < self.unproved_len());
        unproved.all(|&start| self.count(self.bytes[start]) > 1)
    }

    /// Where the packets start that are proved. Those before count too if they are usual, from
    /// where no other usual reading differs: one in which the first bytes end an earlier packet.
    fn trusted(&self) -> usize {
        if !self.is_usual() {
            return self.unproved_len();
        }
        let rivals = (1..=LONGEST_PAYLOAD).filter(|&len| self.could_end_a_packet(len));
        rivals
            .filter_map(|start| self.joins_from(start))
            .max()
            .unwrap_or(0)
            .min(self.unproved_len())
    }

    /// Whether the first `len` bytes could end a packet like one of its own.
    fn could_end_a_packet(&self, len: usize) -> bool {
        let Some([before @ .., last]) = self.bytes.get(..len) else { return false };
        let ends_a_number = *last < 0x80 && before.iter().all(|&byte| byte >= 0x80);
        let mut packets = self.starts.iter().map(|&start| packet_in(&self.bytes[start..]));
        packets.any(
            |(packet, whole)| {
                if is_source(packet) { whole > len } else { whole > 1 && ends_a_number }
            },
        )
    }

    /// Where a reading from `start` falls into step, unless it meets an unusual header first.
    fn joins_from(&self, mut start: usize) -> Option<usize> {
        while start < self.next && !self.starts.contains(&start) {
            (self.count(self.bytes[start]) != 0).then_some(())?;
            start += packet_in(&self.bytes[start..]).1;
        }
        Some(start)
    }
}

fn is_source(packet: Packet) -> bool {
    matches!(packet, Packet::Software { .. } | Packet::Hardware { .. })
}
