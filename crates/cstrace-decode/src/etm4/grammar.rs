//! The encoding of each packet, and the state that compresses them.

use std::hint::select_unpredictable;

use super::address::Layout;
use super::{Config, Damage, Packet};
use crate::aligned::Reader;
use crate::flow::Pattern;
use crate::parse::Window;
use crate::{Atoms, Context, Pc, Profile, Security};

/// The ETE exception types that have no return address.
const RESET: u16 = 0;
const TRANSACTION_FAILURE: u16 = 0x18;

/// The atoms in each header from 0xc0 up.
static ATOMS: [Pattern; 64] = {
    let mut table = [Pattern::EMPTY; 64];
    let mut low = 0;
    while low < 64 {
        let atoms = match 0xc0 + low {
            0xf6..=0xf7 => Atoms::new(1, low),
            0xd8..=0xdb => Atoms::new(2, low),
            0xf8..=0xff => Atoms::new(3, low),
            0xdc..=0xdf => Atoms::new(4, [0b1110, 0b0000, 0b1010, 0b0101][low as usize & 3]),
            0xd5..=0xd7 => Atoms::new(5, [0, 0b00000, 0b01010, 0b10101][low as usize & 3]),
            0xf5 => Atoms::new(5, 0b11110),
            // Format 6: a run of E, then one more atom, which is N if bit 5 is set.
            _ => Atoms::new((low & 0x1f) + 4, !((low >> 5) << ((low & 0x1f) + 3))),
        };
        table[low as usize] = Pattern::of(atoms).expect("patterns cover every packet");
        low += 1;
    }
    table
};

/// The atoms in an Atom packet. `None` for any other header.
#[inline(always)]
pub(super) const fn atoms(header: u8) -> Option<Pattern> {
    match (header as usize).wrapping_sub(0xc0) {
        low @ ..64 => Some(ATOMS[low]),
        _ => None,
    }
}

/// The length of an Atom or plain Address packet that starts with these bytes, and else zero. It
/// has neither a branch nor a look-up, so a loop of it becomes vector code.
#[inline(always)]
pub(super) fn plain_length(header: u8, first: u8) -> u8 {
    let length =
        |form: u8, more| Layout::new(form.into(), more).map_or(0, |it| it.packet_len as u8);
    let address = |form| {
        let length = select_unpredictable(first >= 0x80, length(form, true), length(form, false));
        select_unpredictable(header == 0x90 | form, length, 0)
    };
    (0..16).map(address).fold(u8::from(atoms(header).is_some()), |a, b| a | b)
}

/// What packets are compressed against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct History {
    /// The last three, newest first.
    addresses: [Pc; 3],
    time: u64,
    cycle_threshold: u32,
    /// In AArch32 the upper half of an address is zero, whatever came before.
    beyond_width: u64,
}

impl History {
    #[inline(always)]
    pub fn remember(&mut self, pc: Pc) -> Pc {
        (self.addresses[2], self.addresses[1]) = (self.addresses[1], self.addresses[0]);
        self.addresses[0] = pc;
        pc
    }

    #[inline(always)]
    fn address(&self, layout: &Layout, reader: &mut Reader<'_>) -> Pc {
        let field = reader.peek_word();
        reader.len += layout.packet_len as usize - 1;
        layout.expand(field, &self.addresses, !self.beyond_width)
    }

    /// Reads a plain Address packet, without remembering it. `None` for any other header.
    #[inline(always)]
    pub fn address_packet(&self, reader: &mut Reader<'_>) -> Option<Pc> {
        // Most are one of three layouts. Once a branch has predicted which, the next packet need
        // not wait for the length of this one.
        Some(match (reader.window[0], reader.window[1]) {
            (0x9a, _) => self.address(&const { Layout::new(0xa, false).unwrap() }, reader),
            (0x95, 0x80..) => self.address(&const { Layout::new(5, true).unwrap() }, reader),
            (0x95, _) => self.address(&const { Layout::new(5, false).unwrap() }, reader),
            (header, first) => self.address(Layout::of(header ^ 0x90, first)?, reader),
        })
    }

    #[inline(always)]
    pub fn take_address(&mut self, form: u8, reader: &mut Reader<'_>) -> Option<Pc> {
        let layout = Layout::of(form, reader.peek_word() as u8)?;
        Some(self.remember(self.address(layout, reader)))
    }

    /// Reads a Cycle Count packet as (commit, cycles). `None` for any other header.
    #[inline(always)]
    pub fn cycle_count(
        &self,
        config: &Config,
        header: u8,
        reader: &mut Reader<'_>,
    ) -> Option<(u32, Option<u32>)> {
        let commits = config.cycle_counts_commit();
        let (commit, count) = match header {
            0x0c | 0x0d => {
                let payload = u32::from(reader.byte());
                let commit = match header {
                    0x0c => (payload >> 4) + 1,
                    _ => config.max_speculation().saturating_add(payload >> 4).saturating_sub(15),
                };
                (commit, Some(payload & 0xf))
            }
            0x0e | 0x0f => {
                let commit = if commits { reader.number(5) } else { 0 };
                (commit, (header == 0x0e).then(|| reader.number(3)))
            }
            0x10..=0x1f => (u32::from(header >> 2 & 3) + 1, Some(u32::from(header & 3))),
            _ => return None,
        };
        let cycles = count.map(|count| count.saturating_add(self.cycle_threshold));
        Some((if commits { commit } else { 0 }, cycles))
    }

    /// Reads the packet at the start of `window`, and gives its length.
    #[inline(always)]
    pub fn packet(&mut self, config: &Config, window: &Window) -> (Packet, usize) {
        let mut reader = Reader::new(window);
        let packet = self.payload(config, window[0], &mut reader);
        (if reader.is_sound() { packet } else { Packet::Damaged(Damage::BadPayload) }, reader.len)
    }

    #[inline(always)]
    fn payload(&mut self, config: &Config, header: u8, reader: &mut Reader<'_>) -> Packet {
        const RESERVED: Packet = Packet::Damaged(Damage::ReservedHeader);
        if let Some(pattern) = atoms(header) {
            return Packet::Atoms(pattern.atoms());
        }
        if let Some((commit, cycles)) = self.cycle_count(config, header, reader) {
            return Packet::CycleCount { commit, cycles };
        }
        if let Some(packet) = resolution(header, reader) {
            return packet;
        }
        let (version, ete) = (config.version(), config.is_ete());
        match header {
            0x00 => extension(reader),
            0x01 => self.trace_info(reader),
            0x02 | 0x03 => self.timestamp(header, reader),
            0x04 => Packet::TraceOn,
            0x05 if config.profile() == Profile::M && version >= (4, 2) => Packet::FunctionReturn,
            0x06 => self.exception(ete, reader),
            0x07 if !ete => Packet::ExceptionReturn,
            0x09 if version >= (5, 3) => {
                Packet::Instrumentation { level: reader.byte(), value: reader.little_endian(8) }
            }
            0x0a if ete => Packet::TransactionStart,
            0x0b if ete => Packet::TransactionCommit,
            // Exception Return, and the packets of data and conditional instruction tracing.
            0x07
            | 0x20..=0x2c
            | 0x40..=0x46
            | 0x48..=0x4a
            | 0x4c..=0x4e
            | 0x50..=0x5f
            | 0x68..=0x6f => Packet::Damaged(Damage::DisabledHeader),
            0x70 if version >= (4, 3) => Packet::Ignore,
            0x71..=0x7f => Packet::Event(header & 0xf),
            0x80 | 0x81 => Packet::Context {
                update: (header == 0x81).then(|| self.context(config, reader)),
                thumb: self.addresses[0].is_thumb(),
            },
            0x82 | 0x83 | 0x85 | 0x86 => Layout::of(header - 0x82 + 0xa, 0)
                .map_or(RESERVED, |layout| self.address_with_context(config, layout, reader)),
            0x88 if version >= (4, 6) => Packet::TimestampMarker,
            0x90..=0x9f => self
                .take_address(header & 0xf, reader)
                .map_or(RESERVED, |pc| Packet::Address { pc, context: None }),
            0xa0..=0xa2 | 0xa5 | 0xa6 | 0xaa..=0xac | 0xaf if config.has_q_elements() => {
                let next = self.take_address(header & 0xf, reader);
                Packet::Q { instructions: (header != 0xaf).then(|| reader.number(5)), next }
            }
            0xb0..=0xb9 if ete => {
                let form = [0, 1, 2, 3, 5, 6, 0xa, 0xb, 0xd, 0xe][usize::from(header & 0xf)];
                self.take_address(form, reader).map_or(RESERVED, Packet::SourceAddress)
            }
            _ => RESERVED,
        }
    }

    fn trace_info(&mut self, reader: &mut Reader<'_>) -> Packet {
        let present = reader.number(5);
        let [info, _key, speculation, cycle_threshold, _window] =
            std::array::from_fn(
                |section| {
                    if present >> section & 1 != 0 { reader.number(5) } else { 0 }
                },
            );
        *self = Self { cycle_threshold, ..Self::default() };
        Packet::TraceInfo {
            speculation,
            cycle_threshold: (info & 1 != 0).then_some(cycle_threshold),
            in_transaction: info & 0x40 != 0,
        }
    }

    fn timestamp(&mut self, header: u8, reader: &mut Reader<'_>) -> Packet {
        for shift in (0..=56).step_by(7) {
            let byte = u64::from(reader.byte());
            let field = if shift == 56 { 0xff } else { 0x7f };
            self.time = self.time & !(field << shift) | (byte & field) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Packet::Timestamp { time: self.time, cycles: (header == 0x03).then(|| reader.number(3)) }
    }

    fn exception(&mut self, ete: bool, reader: &mut Reader<'_>) -> Packet {
        let info = reader.byte();
        let mut number = u16::from(info >> 1 & 0x1f);
        if ete && matches!(number, RESET | TRANSACTION_FAILURE) {
            // One byte stands for the unknown address.
            reader.byte();
            self.remember(Pc(0));
            return if number == RESET { Packet::Reset } else { Packet::TransactionFailure };
        }
        if info & 0x80 != 0 {
            number |= u16::from(reader.byte() & 0x1f) << 5;
        }
        Packet::Exception { number, at_branch_target: info & 0x41 == 0x40 }
    }

    fn context(&mut self, config: &Config, reader: &mut Reader<'_>) -> Context {
        let info = reader.byte();
        let mut identifier = |flag: u8, bytes: usize| {
            (info & flag != 0 && bytes != 0).then(|| reader.little_endian(bytes) as u32)
        };
        let vmid = identifier(0x40, config.vmid_bytes());
        let context_id = identifier(0x80, config.context_id_bytes());
        let security = match info & 0x28 {
            0x00 => Security::Secure,
            0x20 => Security::NonSecure,
            0x08 => Security::Root,
            _ => Security::Realm,
        };
        let aarch64 = info & 0x10 != 0;
        self.beyond_width = if aarch64 { 0 } else { u64::MAX << 32 };
        Context { level: Some(info & 3), security, aarch64, context_id, vmid }
    }

    fn address_with_context(
        &mut self,
        config: &Config,
        layout: &Layout,
        reader: &mut Reader<'_>,
    ) -> Packet {
        // The context comes second, yet decides what the address means.
        let mut address_field = Reader::new(reader.window);
        reader.len += layout.packet_len as usize - 1;
        let context = Some(self.context(config, reader));
        let pc = self.address(layout, &mut address_field);
        Packet::Address { pc: self.remember(pc), context }
    }
}

fn extension(reader: &mut Reader<'_>) -> Packet {
    let mut last = reader.byte();
    while last == 0 && reader.len < super::ASYNC.len() {
        last = reader.byte();
    }
    match (reader.len, last) {
        (2, 0x03) => Packet::Discard,
        (2, 0x05) => Packet::Overflow,
        (12, 0x80) => Packet::Async,
        _ => Packet::Damaged(Damage::BadPayload),
    }
}

/// Reads a Commit, Cancel or Mispredict packet. `None` for any other header.
#[inline(always)]
pub(super) fn resolution(header: u8, reader: &mut Reader<'_>) -> Option<Packet> {
    /// The atoms that each header from 0x2e up adds, and how many it cancels besides any count.
    static CORRECTIONS: [(Atoms, u32); 18] = {
        let prefixes = [Atoms::NONE, Atoms::new(1, 0b1), Atoms::new(2, 0b11), Atoms::new(1, 0b0)];
        let mut table = [(Atoms::NONE, 0); 18];
        let mut low = 0;
        while low < 16 {
            table[low + 2] = match low {
                ..8 => (prefixes[low & 3], low as u32 >> 2),
                _ => (prefixes[low & 1], (low as u32 >> 1 & 3) + 2),
            };
            low += 1;
        }
        table
    };
    let Some(&(atoms, cancel)) = CORRECTIONS.get(usize::from(header).wrapping_sub(0x2e)) else {
        return (header == 0x2d).then(|| Packet::Commit(reader.number(5)));
    };
    let cancel = cancel + reader.number_if(header < 0x30, 5);
    Some(Packet::Correction { atoms, cancel, mispredict: header != 0x2e })
}
