//! `ocsd_etmv3_pkt` and `ocsd_ptm_pkt`.

use std::fmt::{self, Formatter};

use cstrace_decode::etm3::{
    ASYNC, Config, Damage, DataAddress, ExceptionInfo, InstructionSet, Packet, Parser, Reason,
    State, Sync, Target,
};
use cstrace_decode::{Input, Profile, Recovery};

use super::{Address, AtomBits};
use crate::element::{bits, isa_name, pick};
use crate::packed::{Packed, Way};

/// By `ocsd_etmv3_pkt_type`.
#[rustfmt::skip]
const ETM3_NAMES: [&str; 26] = [
    "NOERROR", "NOTSYNC", "INCOMPLETE_EOT", "BRANCH_ADDRESS", "A_SYNC", "CYCLE_COUNT", "I_SYNC",
    "I_SYNC_CYCLE", "TRIGGER", "P_HDR", "STORE_FAIL", "OOO_DATA", "OOO_ADDR_PLC", "NORM_DATA",
    "DATA_SUPPRESSED", "VAL_NOT_TRACED", "IGNORE", "CONTEXT_ID", "VMID", "EXCEPTION_ENTRY",
    "EXCEPTION_EXIT", "TIMESTAMP", "BRANCH_OR_BYPASS_EOT", "BAD_SEQUENCE", "BAD_TRACEMODE",
    "I_RESERVED",
];

/// By `ocsd_ptm_pkt_type`.
#[rustfmt::skip]
const PTM_NAMES: [&str; 18] = [
    "NOTSYNC", "INCOMPLETE_EOT", "NO_ERROR", "BRANCH_ADDRESS", "ASYNC", "ISYNC", "TRIGGER",
    "WP_UPDATE", "IGNORE", "CTXTID", "VMID", "ATOM", "TIMESTAMP", "ERET", "BRANCH_OR_BYPASS_EOT",
    "TPIU_PAD_EOB", "BAD_SEQUENCE", "RESERVED",
];

/// The places of `packet` in those two lists.
fn kinds(packet: Packet) -> (u32, u32) {
    match packet {
        Packet::Unsynchronised { .. } => (1, 0),
        Packet::Damaged(Damage::CutShort) => (2, 1),
        Packet::Branch { .. } => (3, 3),
        Packet::Async => (4, 4),
        Packet::CycleCount(_) => (5, 17),
        Packet::Isync(Sync { cycles, .. }) => (6 + u32::from(cycles.is_some()), 5),
        Packet::Trigger => (8, 6),
        Packet::Atoms { .. } => (9, 11),
        Packet::StoreFailed => (10, 17),
        Packet::OutOfOrderData { .. } => (11, 17),
        Packet::Placeholder { .. } => (12, 17),
        Packet::Data { .. } => (13, 17),
        Packet::DataSuppressed => (14, 17),
        Packet::ValueNotTraced(_) => (15, 17),
        Packet::Ignore => (16, 8),
        Packet::ContextId(_) => (17, 9),
        Packet::Vmid(_) => (18, 10),
        Packet::ExceptionEntry => (19, 17),
        Packet::ExceptionReturn => (20, 13),
        Packet::Timestamp { .. } => (21, 12),
        Packet::WaypointUpdate(_) => (25, 7),
        Packet::Damaged(Damage::BadPayload) => (23, 16),
        Packet::Damaged(Damage::DisabledHeader) => (24, 17),
        _ => (25, 17),
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Context {
    /// From bit 0: AltISA, NS, Hyp; then whether those, the context ID and the VMID are new.
    flags: u32,
    context_id: u32,
    vmid: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Exception {
    kind: u32,
    number: u16,
    /// From bit 0: present, cancels, M profile; where to resume; the interrupt's number from bit 7.
    flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Data {
    value: u32,
    address: Address,
    /// Two bits of tag; then BE-8, and whether that, the address and the value are new.
    flags: u32,
}

/// An ETMv3 packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Etm3Packet {
    kind: u32,
    /// The current one, and the one before.
    isas: [u32; 2],
    context: Context,
    address: Address,
    reason: u32,
    /// From bit 0: has a cycle count, has a load or store in progress, has no address.
    sync_flags: u32,
    exception: Exception,
    atoms: AtomBits,
    atom_format: u8,
    cycles: u32,
    time: u64,
    time_bits: u8,
    data: Data,
    intended_kind: u32,
}

/// A PTM packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PtmPacket {
    kind: u32,
    isas: [u32; 2],
    address: Address,
    context: Context,
    atoms: AtomBits,
    reason: u32,
    cycles: u32,
    has_cycles: u8,
    time: u64,
    time_bits: u8,
    exception: Exception,
    intended_kind: u32,
}

impl Packed for Etm3Packet {
    fn reorder(&mut self, way: Way) {
        way.reorder(&mut self.context.flags, &[]);
        way.reorder(&mut self.sync_flags, &[]);
        way.reorder(&mut self.exception.flags, &[1, 1, 1, 4, 9]);
        way.reorder(&mut self.data.flags, &[2]);
    }
}

impl Packed for PtmPacket {
    fn reorder(&mut self, way: Way) {
        way.reorder(&mut self.context.flags, &[]);
        way.reorder(&mut self.exception.flags, &[]);
    }
}

fn whole(address: u32) -> Address {
    Address { is_wide: 0, value: address.into(), given_bits: 32, known_bits: 32 }
}

fn cycles(packet: Packet) -> Option<u32> {
    match packet {
        Packet::CycleCount(cycles) => Some(cycles),
        Packet::Isync(Sync { cycles, .. })
        | Packet::Atoms { cycles, .. }
        | Packet::Branch { cycles, .. }
        | Packet::Timestamp { cycles, .. } => cycles,
        _ => None,
    }
}

/// For a packet with a sound header and a bad or missing payload, one with that header.
fn intended(packet: Packet, bytes: &[u8], config: &Config) -> Option<Packet> {
    let (Packet::Damaged(Damage::BadPayload | Damage::CutShort), &[header, ..]) = (packet, bytes)
    else {
        return None;
    };
    if header == ASYNC[0] {
        return Some(Packet::Async);
    }
    let stream = [&ASYNC[..], &[header], &[1; 32]].concat();
    let mut input = Input { bytes: &stream, offset: 0 };
    let mut parser = Parser::new(config, Recovery::NextSyncPacket);
    std::iter::from_fn(|| parser.next(&mut input)).nth(1).map(|parsed| parsed.packet)
}

/// Arm's number for the format of a P-header.
fn atom_format(header: u8, config: &Config) -> u8 {
    match (config.counts_cycles(), header & 0x32) {
        (true, 0x20 | 0x30) => 3,
        (true, 0x12) => 4,
        _ => 1 + (header >> 1 & 1),
    }
}

/// Where an interrupted instruction of M profile resumes, from the bytes of a branch packet.
fn resumption(bytes: &[u8]) -> u32 {
    let address_len = 1 + bytes.iter().take(4).take_while(|&&byte| byte >= 0x80).count();
    match *bytes.get(address_len..).unwrap_or_default() {
        [_, last] if last & 0x40 != 0 => u32::from(last & 0xf),
        [_, _, last] => u32::from(last & 0xf),
        _ => 0,
    }
}

impl Etm3Packet {
    pub(super) fn name(&self) -> &'static str {
        pick(&ETM3_NAMES, self.kind)
    }

    pub(super) fn set(&mut self, packet: Packet, bytes: &[u8], config: &Config) {
        self.set_shared_fields(packet, config.profile() == Profile::M);
        self.intended_kind = intended(packet, bytes, config).map_or(0, |packet| kinds(packet).0);
        self.atom_format = match (packet, bytes) {
            (Packet::Atoms { .. }, &[header]) => atom_format(header, config),
            _ => 0,
        };
        if let Packet::Branch { .. } = packet {
            self.exception.flags |= resumption(bytes) << 3;
        }
    }

    /// Sets the fields that a PTM packet has too.
    fn set_shared_fields(&mut self, packet: Packet, is_m: bool) {
        (self.kind, self.cycles) = (kinds(packet).0, cycles(packet).unwrap_or(0));
        (self.exception, self.atoms, self.sync_flags) = Default::default();
        self.context.flags &= 0b111;
        self.data.flags &= 0b100;
        match packet {
            Packet::Isync(sync) => self.set_sync(sync),
            Packet::Atoms { atoms, .. } => self.atoms = atoms.into(),
            Packet::Branch { target, exception, .. } => {
                self.set_target(target);
                exception.into_iter().for_each(|exception| self.set_exception(exception, is_m));
            }
            Packet::WaypointUpdate(target) => self.set_target(target),
            Packet::ContextId(id) => self.set_context_id(id),
            Packet::Vmid(id) => {
                self.context.vmid = id;
                self.context.flags |= 1 << 5;
            }
            Packet::Timestamp { value, .. } => (self.time, self.time_bits) = (value, 64),
            Packet::Data { address, value } => self.set_data(0, address, value),
            Packet::ValueNotTraced(address) => self.set_data(0, address, None),
            Packet::Placeholder { tag, address } => self.set_data(tag, address, None),
            Packet::OutOfOrderData { tag, value } => self.set_data(tag, None, Some(value)),
            _ => {}
        }
    }

    fn set_sync(&mut self, sync: Sync) {
        self.reason = match sync.reason {
            Reason::Periodic => 0,
            Reason::TraceOn => 1,
            Reason::Overflow => 2,
            Reason::DebugExit => 3,
        };
        self.sync_flags =
            bits([sync.cycles.is_some(), sync.in_progress.is_some(), sync.target.is_none()]);
        sync.target.into_iter().for_each(|target| self.set_target(target));
        sync.in_progress.into_iter().for_each(|at| self.data.address = whole(at.address));
        sync.context_id.into_iter().for_each(|id| self.set_context_id(id));
        self.set_state(sync.state);
    }

    fn set_target(&mut self, target: Target) {
        let isa = match target.set {
            InstructionSet::A32 => 0,
            InstructionSet::T32 => 1,
            InstructionSet::ThumbEe => 3,
            InstructionSet::Jazelle => 4,
        };
        (self.address, self.isas) = (whole(target.address), [isa, self.isas[0]]);
        self.context.flags =
            self.context.flags & !1 | bits([target.set == InstructionSet::ThumbEe]);
    }

    fn set_state(&mut self, state: State) {
        self.context.flags =
            self.context.flags & !0b110 | bits([state.non_secure, state.hyp, true]) << 1;
    }

    fn set_context_id(&mut self, id: u32) {
        self.context.context_id = id;
        self.context.flags |= 1 << 4;
    }

    fn set_exception(&mut self, info: ExceptionInfo, is_m: bool) {
        // The `ocsd_armv7_exception` of each number.
        const INTERRUPT: u32 = 23;
        const A_KINDS: [u32; 16] = [1, 6, 9, 10, 5, 7, 0, 0, 2, 11, 8, 12, 14, 13, 3, 4];
        const M_KINDS: [u32; 15] = [15, 16, 8, 17, 18, 19, 20, 0, 2, 0, 22, 0, 21, 0, 0];
        let (kind, interrupt) = match (usize::from(info.number), is_m) {
            (number @ 1..=8, true) => (INTERRUPT, number % 8),
            (number @ 9..24, true) => (M_KINDS[number - 9], 0),
            (number @ 24.., true) => (INTERRUPT, number - 16),
            (number, _) => (A_KINDS.get(number).copied().unwrap_or(0), 0),
        };
        let flags = bits([true, info.cancels, is_m]) | (interrupt as u32) << 7;
        self.exception = Exception { kind, number: info.number, flags };
        self.set_state(info.state);
    }

    fn set_data(&mut self, tag: u8, address: Option<DataAddress>, value: Option<u32>) {
        if let Some(DataAddress { address, big_endian }) = address {
            self.data.address = address.map(whole).unwrap_or_default();
            self.data.flags = bits([big_endian, true, true]) << 2;
        }
        self.data.value = value.unwrap_or(0);
        self.data.flags |= u32::from(tag) | bits([value.is_some()]) << 5;
    }

    /// Writes the fields that a packet of this `kind` gave.
    fn write_fields(&self, f: &mut Formatter<'_>, kind: &str) -> fmt::Result {
        let Self { address, context, exception, data, .. } = *self;
        let has_address = kind.contains("SYNC") && kind.starts_with('I')
            || matches!(kind, "BRANCH_ADDRESS" | "WP_UPDATE");
        let fields = [
            (has_address, format_args!("Addr={address}; ISA={}", isa_name(self.isas[0]))),
            (self.atoms.count != 0, format_args!("{}", self.atoms)),
            (exception.flags & 1 != 0, format_args!("Exception={}", exception.number)),
            (context.flags & 1 << 4 != 0, format_args!("CtxtID={:#x}", context.context_id)),
            (context.flags & 1 << 5 != 0, format_args!("VMID={:#x}", context.vmid)),
            (kind == "TIMESTAMP", format_args!("TS={:#x}", self.time)),
            (data.flags & 1 << 4 != 0, format_args!("Data address={}", data.address)),
            (data.flags & 1 << 5 != 0, format_args!("Value={:#x}", data.value)),
            (self.cycles != 0, format_args!("Cycles={}", self.cycles)),
        ];
        write!(f, "{kind} :")?;
        fields.iter().filter(|field| field.0).try_for_each(|field| write!(f, " {};", field.1))
    }
}

impl PtmPacket {
    pub(super) fn name(&self) -> &'static str {
        pick(&PTM_NAMES, self.kind)
    }

    pub(super) fn set(&mut self, packet: Packet, bytes: &[u8], config: &Config) {
        let mut shared = self.shared_fields();
        shared.set_shared_fields(packet, false);
        let Etm3Packet { isas, address, context, atoms, reason, time, time_bits, .. } = shared;
        *self = Self {
            kind: kinds(packet).1,
            cycles: shared.cycles,
            has_cycles: cycles(packet).is_some().into(),
            exception: shared.exception,
            intended_kind: intended(packet, bytes, config).map_or(2, |packet| kinds(packet).1),
            isas,
            address,
            context,
            atoms,
            reason,
            time,
            time_bits,
        };
    }

    fn shared_fields(&self) -> Etm3Packet {
        let Self { isas, address, context, atoms, cycles, time, exception, .. } = *self;
        Etm3Packet { isas, address, context, atoms, cycles, time, exception, ..Default::default() }
    }
}

impl fmt::Display for Etm3Packet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_fields(f, self.name())
    }
}

impl fmt::Display for PtmPacket {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.shared_fields().write_fields(f, self.name())
    }
}

#[cfg(test)]
mod tests {
    use cstrace_decode::etm3::Registers;

    use super::*;

    fn last(cr: u32, bytes: &[u8]) -> Etm3Packet {
        let config = Config::etm3(Registers { cr, idr: 0x4114_f250, ccer: 0 }, "Cortex-M4");
        let (stream, mut packet) = ([&ASYNC, bytes].concat(), Etm3Packet::default());
        let mut input = Input { bytes: &stream, offset: 0 };
        let mut parser = Parser::new(&config, Recovery::NextSyncPacket);
        let parsed = std::iter::from_fn(|| parser.next(&mut input)).last();
        let parsed = parser.finish().or(parsed).unwrap();
        packet.set(parsed.packet, parsed.bytes(), &config);
        packet
    }

    #[test]
    fn a_p_header_tells_its_format() {
        assert_eq!([0xe4, 0x86].map(|header| last(0, &[header]).atom_format), [1, 2]);
        let formats = [0xc4, 0x86, 0xe4, 0x96].map(|header| last(1 << 12, &[header]).atom_format);
        assert_eq!(formats, [1, 2, 3, 4]);
    }

    #[test]
    fn an_exception_tells_where_to_resume() {
        let resume = |bytes: &[u8]| last(0, bytes).exception.flags >> 3 & 0xf;
        assert_eq!(resume(&[0x81, 0x40, 0x82, 0x45]), 5);
        assert_eq!(resume(&[0x81, 0x80, 0x80, 0x80, 0x50, 0x82, 0x81, 0x47]), 7);
        assert_eq!(resume(&[0x81, 0x40, 0x82, 0x05]), 0);
    }

    #[test]
    fn a_damaged_packet_tells_what_it_began_as() {
        let name = |bytes: &[u8]| pick(&ETM3_NAMES, last(0, bytes).intended_kind);
        assert_eq!(name(&[0x81, 0x80, 0x80, 0x80, 0x00]), "BRANCH_ADDRESS");
        assert_eq!(name(&[0x00, 0x00, 0x01]), "A_SYNC");
        assert_eq!(name(&[0x08, 0x00]), "I_SYNC");
        assert_eq!([name(&[0x84]), name(&[0x30])], ["NOERROR"; 2]);
    }
}
