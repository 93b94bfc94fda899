//! The encoding of each packet, and the state that compresses them.

use super::address::Sequel;
use super::{
    ASYNC, Config, Damage, DataAddress, ExceptionInfo, InstructionSet, Packet, Reason, State, Sync,
    Target, atoms,
};
use crate::Profile;
use crate::aligned::Reader;
use crate::parse::{WINDOW, Window};

/// What earlier packets have set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct History {
    pub target: Target,
    state: State,
    time: u64,
    has_whole_time: bool,
    data_address: Option<u32>,
    big_endian: bool,
}

impl History {
    /// The packet at the start of `window`, and its length.
    pub fn packet(&mut self, config: &Config, window: &Window) -> (Packet, usize) {
        let mut reader = Reader::new(window);
        let packet = self.read(config, window[0], &mut reader);
        (if reader.is_sound() { packet } else { Packet::Damaged(Damage::BadPayload) }, reader.len)
    }

    fn read(&mut self, config: &Config, header: u8, reader: &mut Reader<'_>) -> Packet {
        if let Some(found) = atoms::headers(config)[usize::from(header)] {
            let cycles = if config.is_ptm() {
                reader.len = usize::from(!config.counts_cycles());
                trailing_cycles(config, reader)
            } else {
                config.counts_cycles().then_some(found.cycles.into())
            };
            return Packet::Atoms { atoms: found.pattern.atoms(), cycles };
        }
        match header {
            _ if header & 1 != 0 => self.branch(config, reader),
            0x00 => alignment(reader),
            0x0c => Packet::Trigger,
            0x3c => Packet::Vmid(reader.byte()),
            0x42 | 0x46 => self.timestamp(config, reader),
            0x66 => Packet::Ignore,
            0x6e => context_id(config, reader)
                .map_or(Packet::Damaged(Damage::DisabledHeader), Packet::ContextId),
            0x76 => Packet::ExceptionReturn,
            0x08 if config.is_ptm() => self.ptm_sync(config, reader),
            0x72 if config.is_ptm() => self.waypoint_update(reader),
            _ if config.is_ptm() => Packet::Damaged(Damage::ReservedHeader),
            0x04 => Packet::CycleCount(reader.number(5)),
            0x08 | 0x70 => self.etm_sync(config, header, reader),
            0x7e => Packet::ExceptionEntry,
            _ => match self.data(config, header, reader) {
                Some(packet) if config.traces_data() => packet,
                found => {
                    reader.len = 1;
                    Packet::Damaged(
                        found.map_or(Damage::ReservedHeader, |_| Damage::DisabledHeader),
                    )
                }
            },
        }
    }

    fn address(&mut self, alternative: bool, reader: &mut Reader<'_>) -> Sequel {
        let field = self.target.field(reader.peek_word(), alternative);
        self.target = field.target;
        reader.len += field.len;
        field.sequel
    }

    fn branch(&mut self, config: &Config, reader: &mut Reader<'_>) -> Packet {
        // The header is the first address byte.
        reader.len = 0;
        let exception = match self.address(config.has_alternative_branches(), reader) {
            Sequel::None => None,
            Sequel::Information => Some(self.exception(config, reader)),
            Sequel::Exception if !config.is_ptm() => Some(self.old_exception(reader.window[4])),
            Sequel::Exception | Sequel::Reserved => return Packet::Damaged(Damage::BadPayload),
        };
        Packet::Branch { target: self.target, exception, cycles: trailing_cycles(config, reader) }
    }

    fn exception(&mut self, config: &Config, reader: &mut Reader<'_>) -> ExceptionInfo {
        let first = reader.byte();
        let mut number = u16::from(first >> 1 & 0xf);
        self.state.non_secure = first & 1 != 0;
        self.target.set = self.target.set.amended(first & 0x40 != 0 && config.has_thumb_ee());
        if first & 0x80 != 0 {
            let second = reader.byte();
            // With bit 6 it is the last byte, which only says where an instruction resumes.
            if config.is_ptm() || second & 0x40 == 0 {
                number |= u16::from(second & 0x1f) << 4;
                self.state.hyp = second & 0x20 != 0 && config.profile() != Profile::M;
                reader.len += usize::from(second & 0x80 != 0 && !config.is_ptm());
            }
        }
        ExceptionInfo { number, cancels: first & 0x20 != 0 && !config.is_ptm(), state: self.state }
    }

    /// Gives an exception in a fifth address byte the number that it has in information bytes.
    fn old_exception(&self, byte: u8) -> ExceptionInfo {
        let number = match byte >> 3 & 7 {
            // The vector tells reset, undefined instruction, SVC and the two aborts apart.
            0 => [8, 9, 10, 11, 12, 13, 14, 15][self.target.address as usize >> 2 & 7],
            kind => [0, 14, 6, 7, 5, 15, 4, 1][usize::from(kind)],
        };
        ExceptionInfo { number, cancels: byte & 0x40 != 0, state: self.state }
    }

    fn waypoint_update(&mut self, reader: &mut Reader<'_>) -> Packet {
        match (self.address(true, reader), reader.len) {
            (Sequel::Exception | Sequel::Reserved, _) => {
                return Packet::Damaged(Damage::BadPayload);
            }
            (Sequel::Information, 6) => {
                self.target.set = self.target.set.amended(reader.byte() & 0x40 != 0);
            }
            _ => {}
        }
        Packet::WaypointUpdate(self.target)
    }

    fn etm_sync(&mut self, config: &Config, header: u8, reader: &mut Reader<'_>) -> Packet {
        let cycles = (header == 0x70).then(|| reader.number(5));
        let context_id = context_id(config, reader);
        let Some(info) = information(reader) else { return Packet::Damaged(Damage::BadPayload) };
        let address = (!config.is_data_only()).then(|| reader.little_endian(4) as u32);
        let mut sync = Sync { context_id, cycles, ..self.sync(config, info, address) };
        if info & 0x80 != 0 && address.is_some() {
            if self.address(config.has_alternative_branches(), reader) != Sequel::None {
                return Packet::Damaged(Damage::BadPayload);
            }
            sync.in_progress = sync.target.replace(self.target);
        }
        Packet::Isync(sync)
    }

    fn ptm_sync(&mut self, config: &Config, reader: &mut Reader<'_>) -> Packet {
        let address = reader.little_endian(4) as u32;
        let Some(info) = information(reader) else { return Packet::Damaged(Damage::BadPayload) };
        // A PTM does not trace Jazelle state, and leaves that bit undefined.
        let sync = self.sync(config, info & !0x10, Some(address));
        let cycles =
            if sync.reason == Reason::Periodic { None } else { trailing_cycles(config, reader) };
        Packet::Isync(Sync { cycles, context_id: context_id(config, reader), ..sync })
    }

    fn sync(&mut self, config: &Config, info: u8, address: Option<u32>) -> Sync {
        use Reason::{DebugExit, Overflow, Periodic, TraceOn};
        self.state =
            State { non_secure: info & 8 != 0, hyp: info & 2 != 0 && config.has_hyp_mode() };
        let target = address.map(|address| match (info & 0x10, address & 1) {
            (0, 0) => Target { address: address & !3, set: InstructionSet::A32 },
            (0, _) => {
                let set = InstructionSet::T32.amended(info & 4 != 0 && config.has_thumb_ee());
                Target { address: address & !1, set }
            }
            _ => Target { address, set: InstructionSet::Jazelle },
        });
        self.target = target.unwrap_or_default();
        let reason = [Periodic, TraceOn, Overflow, DebugExit][usize::from(info >> 5 & 3)];
        Sync {
            reason,
            target,
            in_progress: None,
            state: self.state,
            context_id: None,
            cycles: None,
        }
    }

    fn timestamp(&mut self, config: &Config, reader: &mut Reader<'_>) -> Packet {
        let (value, mask, is_whole) = low_bits(reader, config.timestamp_bits());
        self.time = self.time & !mask | value;
        self.has_whole_time |= is_whole;
        let cycles = trailing_cycles(config, reader);
        Packet::Timestamp { value: self.time, is_whole: self.has_whole_time, cycles }
    }

    /// `None` if no data packet has this header.
    fn data(&mut self, config: &Config, header: u8, reader: &mut Reader<'_>) -> Option<Packet> {
        let field = header >> 2 & 3;
        let mut address = |flag: u8, reader: &mut Reader<'_>| {
            (header & flag != 0 && config.traces_data_addresses())
                .then(|| self.data_address(reader))
        };
        let value = |reader: &mut Reader<'_>| match field {
            0 => 0,
            _ => reader.little_endian(1 << (field - 1)) as u32,
        };
        Some(match header {
            0x50 => Packet::StoreFailed,
            0x62 => Packet::DataSuppressed,
            0x6a | 0x7a => Packet::ValueNotTraced(address(0x10, reader)),
            _ if header & 0xd3 == 0x02 => {
                let address = address(0x20, reader);
                // Coprocessor transfers can have values when loads and stores do not.
                let has_value = config.traces_data_values() || field != 0;
                Packet::Data { address, value: has_value.then(|| value(reader)) }
            }
            _ if header & 0xd3 == 0x50 => {
                Packet::Placeholder { tag: field, address: address(0x20, reader) }
            }
            _ if header & 0x93 == 0x00 => {
                Packet::OutOfOrderData { tag: header >> 5, value: value(reader) }
            }
            _ => return None,
        })
    }

    fn data_address(&mut self, reader: &mut Reader<'_>) -> DataAddress {
        // The BE bit lies just above the address.
        let (value, mask, is_whole) = low_bits(reader, 33);
        if is_whole {
            (self.data_address, self.big_endian) = (Some(0), value >> 32 != 0);
        }
        self.data_address = self.data_address.map(|last| last & !mask as u32 | value as u32);
        DataAddress { address: self.data_address, big_endian: self.big_endian }
    }
}

/// Reads some low bits of a field of `width` bits. Returns them, their mask, and whether they are
/// the whole field, whose last byte needs no continuation bit.
fn low_bits(reader: &mut Reader<'_>, width: u32) -> (u64, u64, bool) {
    let (mut value, mut bits) = (0, 0);
    while width - bits > 8 {
        let byte = reader.byte();
        value |= u64::from(byte & 0x7f) << bits;
        bits += 7;
        if byte < 0x80 {
            return (value, (1 << bits) - 1, false);
        }
    }
    let mask = u64::MAX >> (64 - width);
    ((value | u64::from(reader.byte()) << bits) & mask, mask, true)
}

fn context_id(config: &Config, reader: &mut Reader<'_>) -> Option<u32> {
    let bytes = config.context_id_bytes();
    (bytes != 0).then(|| reader.little_endian(bytes) as u32)
}

fn trailing_cycles(config: &Config, reader: &mut Reader<'_>) -> Option<u32> {
    (config.is_ptm() && config.counts_cycles()).then(|| ptm_cycles(reader))
}

/// A PTM's cycle count, whose first byte can be the header of an Atom packet.
#[inline(always)]
pub(super) fn ptm_cycles(reader: &mut Reader<'_>) -> u32 {
    let first = reader.byte();
    let high = if first & 0x40 != 0 { reader.number(4) } else { 0 };
    high << 4 | u32::from(first >> 2 & 0xf)
}

fn alignment(reader: &mut Reader<'_>) -> Packet {
    let mut last = 0;
    while last == 0 && reader.len < WINDOW / 2 {
        last = reader.byte();
    }
    if last == 0x80 && reader.len >= ASYNC.len() {
        Packet::Async
    } else {
        Packet::Damaged(Damage::BadPayload)
    }
}

/// The information byte of an I-sync, whose bit 0 is set. A zero is the sign of a false header,
/// which would swallow the A-sync after it.
fn information(reader: &mut Reader<'_>) -> Option<u8> {
    Some(reader.byte()).filter(|&info| info != 0)
}
