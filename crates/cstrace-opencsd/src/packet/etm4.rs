//! `ocsd_etmv4_i_pkt`.

use cstrace_decode::etm4::{Config, Damage, Packet};
use cstrace_decode::{Context, Pc, Profile, Security};

use super::{Address, AtomBits};
use crate::element::bits;
use crate::packed::{Packed, Way};

/// The types that are no header byte.
pub(super) mod kind {
    pub const ASYNC: u32 = 0x100;
    pub const DISCARD: u32 = 0x103;
    pub const OVERFLOW: u32 = 0x105;
    pub const NOT_SYNC: u32 = 0x200;
    pub const INCOMPLETE: u32 = 0x201;
    pub const NO_ERROR: u32 = 0x202;
    pub const BAD_SEQUENCE: u32 = 0x300;
    pub const RESERVED: u32 = 0x302;
    pub const DISABLED: u32 = 0x303;
    pub const RESET: u32 = 0x400;
    pub const TRANSACTION_FAILURE: u32 = 0x401;
}

/// The bits of `pkt_valid`.
pub(super) mod valid {
    pub const CONTEXT: u32 = 1;
    pub const TIME: u32 = 1 << 1;
    pub const DEPTH: u32 = 1 << 2;
    pub const TRACE_INFO: u32 = 1 << 6;
    pub const THRESHOLD: u32 = 1 << 7;
    pub const CYCLES: u32 = 1 << 8;
    pub const COMMIT: u32 = 1 << 9;
    pub const CANCEL: u32 = 1 << 10;
}

/// The bits of `context`, above the Exception level.
pub(super) mod state {
    pub const AARCH64: u32 = 1 << 2;
    pub const NS: u32 = 1 << 3;
    pub const UPDATED: u32 = 1 << 4;
    pub const NEW_CONTEXT_ID: u32 = 1 << 5;
    pub const NEW_VMID: u32 = 1 << 6;
    pub const NSE: u32 = 1 << 7;
}

/// The bits of `trace_info`.
pub(super) mod info {
    pub const COUNTS_CYCLES: u32 = 1;
    pub const IN_TRANSACTION: u32 = 1 << 6;
    pub const FIRST: u32 = 1 << 16;
    pub const HAS_DEPTH: u32 = 1 << 17;
}

/// The bits of `exception_info`, above the number and the two address bits.
pub(super) const FAULT_PENDING: u32 = 1 << 12;
pub(super) const M_PROFILE: u32 = 1 << 13;

/// An ETMv4 or ETE packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Etm4Packet {
    pub(super) kind: u32,
    pub(super) address: Address,
    thumb: u8,
    pub(super) state: u32,
    pub(super) context_id: u32,
    pub(super) vmid: u32,
    pub(super) time: Time,
    pub(super) threshold: u32,
    pub(super) atoms: AtomBits,
    pub(super) cycles: u32,
    pub(super) depth: u32,
    key: u32,
    pub(super) commit: u32,
    pub(super) cancel: u32,
    pub(super) info: u32,
    pub(super) exception: u32,
    pub(super) match_index: u8,
    data_sync: u8,
    events: u8,
    conditional: [u32; 6],
    pub(super) q_count: u32,
    /// From bit 0: has an address, has an exact match, has a count; then the header's low half.
    pub(super) q_flags: u32,
    pub(super) instrumentation: Instrumentation,
    pub(super) valid: u32,
    pub(super) intended_kind: u32,
    bad_header: u8,
    pub(super) version: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Time {
    pub value: u64,
    given_bits: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Instrumentation {
    pub level: u8,
    pub value: u64,
}

/// The last three addresses, newest first, whose widths an exact match repeats.
pub(super) type Earlier = [Address; 3];

impl Etm4Packet {
    pub(super) fn new(config: &Config) -> Self {
        let (major, minor) = config.version();
        let exception = if config.profile() == Profile::M { M_PROFILE } else { 0 };
        Self { version: (major << 4 | minor) as u8, exception, ..Self::default() }
    }

    pub(super) fn set(&mut self, packet: Packet, bytes: &[u8], earlier: &mut Earlier) {
        let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
        let header = byte(0);
        (self.kind, self.intended_kind) = (kind_of(packet, header), kind::NO_ERROR);
        self.valid &= !(valid::CYCLES | valid::COMMIT | valid::CANCEL);
        self.state &= !(state::UPDATED | state::NEW_CONTEXT_ID | state::NEW_VMID);
        self.info &= !(info::FIRST | info::HAS_DEPTH);
        self.atoms = AtomBits::default();
        match packet {
            Packet::Damaged(_) => (self.intended_kind, self.bad_header) = (format(header), header),
            Packet::TraceInfo { speculation, cycle_threshold, in_transaction } => {
                self.info = bits([cycle_threshold.is_some()])
                    | (bits([in_transaction]) * info::IN_TRANSACTION)
                    | (bits([self.valid & valid::TRACE_INFO == 0]) * info::FIRST)
                    | (bits([byte(1) & 4 != 0]) * info::HAS_DEPTH);
                self.valid = self.valid & valid::CONTEXT | valid::TRACE_INFO | valid::DEPTH;
                self.valid |= cycle_threshold.map_or(0, |_| valid::THRESHOLD);
                (self.depth, self.threshold) = (speculation, cycle_threshold.unwrap_or(0));
                self.address = Address { is_wide: 1, known_bits: 64, ..Address::default() };
                (self.thumb, *earlier) = (0, [self.address; 3]);
            }
            Packet::Atoms(atoms) => self.atoms = atoms.into(),
            Packet::Address { pc, context } => {
                context.into_iter().for_each(|context| self.set_context(context));
                self.set_address(pc, header, byte(1), earlier);
            }
            Packet::SourceAddress(pc) => self.set_address(pc, header, byte(1), earlier),
            Packet::Context { update: Some(context), .. } => self.set_context(context),
            Packet::Exception { number, .. } => {
                let address_bits = u32::from(byte(1) >> 5 & 2 | byte(1) & 1);
                self.exception = self.exception & M_PROFILE
                    | u32::from(number)
                    | address_bits << 10
                    | (u32::from(byte(2) >> 5 & 1) * FAULT_PENDING);
            }
            Packet::Q { instructions, next } => {
                next.into_iter().for_each(|pc| self.set_address(pc, header, byte(1), earlier));
                let is_match = header & 0xf < 3;
                self.q_count = instructions.unwrap_or(0);
                self.q_flags =
                    bits([next.is_some() && !is_match, is_match, instructions.is_some()])
                        | u32::from(header & 0xf) << 3;
            }
            Packet::Timestamp { time, cycles } => {
                let groups = 1 + (1..9).take_while(|&at| byte(at) >= 0x80).count() as u8;
                let is_whole = groups == 9 || self.valid & valid::TIME == 0;
                self.time =
                    Time { value: time, given_bits: if is_whole { 64 } else { 7 * groups } };
                self.valid |= valid::TIME;
                self.set_cycles(cycles);
            }
            Packet::CycleCount { commit, cycles } => {
                self.set_cycles(cycles.or(Some(0)));
                self.commit = commit;
                self.valid |= if commit == 0 { 0 } else { valid::COMMIT };
            }
            Packet::Commit(count) => {
                self.commit = count;
                self.valid |= valid::COMMIT;
            }
            Packet::Correction { atoms, cancel, .. } => {
                (self.atoms, self.cancel) = (atoms.into(), cancel);
                self.valid |= valid::CANCEL;
            }
            Packet::Event(events) => self.events = events,
            Packet::Instrumentation { level, value } => {
                self.instrumentation = Instrumentation { level, value };
            }
            _ => {}
        }
    }

    fn set_cycles(&mut self, cycles: Option<u32>) {
        if let Some(cycles) = cycles {
            self.cycles = cycles;
            self.valid |= valid::CYCLES;
        }
    }

    fn set_context(&mut self, context: Context) {
        self.state = u32::from(context.level.unwrap_or(0))
            | bits([
                context.aarch64,
                matches!(context.security, Security::NonSecure | Security::Realm),
                true,
                context.context_id.is_some(),
                context.vmid.is_some(),
                matches!(context.security, Security::Root | Security::Realm),
            ]) << 2;
        self.context_id = context.context_id.unwrap_or(self.context_id);
        self.vmid = context.vmid.unwrap_or(self.vmid);
        self.valid |= valid::CONTEXT;
    }

    /// `first` is the first byte of the address field.
    fn set_address(&mut self, pc: Pc, header: u8, first: u8, earlier: &mut Earlier) {
        let address = &mut self.address;
        match header {
            0x90..=0x92 | 0xa0..=0xa2 | 0xb0..=0xb2 => {
                self.match_index = header & 3;
                *address = earlier[usize::from(header & 3)];
            }
            0x95 | 0x96 | 0xa5 | 0xa6 | 0xb4 | 0xb5 => {
                address.given_bits = 9 + 8 * (first >> 7) - u8::from(pc.is_thumb());
            }
            0x85 | 0x86 | 0x9d | 0x9e | 0xb8 | 0xb9 => {
                (address.given_bits, address.is_wide) = (64, 1)
            }
            _ => {
                (address.given_bits, address.is_wide) =
                    (32, bits([self.state & state::AARCH64 != 0]))
            }
        }
        address.known_bits = address.known_bits.max(address.given_bits);
        (address.value, self.thumb) = (pc.address(), pc.is_thumb().into());
        *earlier = [*address, earlier[0], earlier[1]];
    }
}

impl Packed for Etm4Packet {
    fn reorder(&mut self, way: Way) {
        way.reorder(&mut self.state, &[2]);
        way.reorder(&mut self.info, &[1, 3]);
        way.reorder(&mut self.exception, &[10, 2]);
        way.reorder(&mut self.q_flags, &[1, 1, 1, 4]);
        way.reorder(&mut self.valid, &[]);
    }
}

fn kind_of(packet: Packet, header: u8) -> u32 {
    match packet {
        Packet::Unsynchronised { .. } => kind::NOT_SYNC,
        Packet::Damaged(Damage::ReservedHeader) => kind::RESERVED,
        Packet::Damaged(Damage::DisabledHeader) => kind::DISABLED,
        Packet::Damaged(Damage::BadPayload) => kind::BAD_SEQUENCE,
        Packet::Damaged(Damage::CutShort) => kind::INCOMPLETE,
        Packet::Async => kind::ASYNC,
        Packet::Discard => kind::DISCARD,
        Packet::Overflow => kind::OVERFLOW,
        Packet::Reset => kind::RESET,
        Packet::TransactionFailure => kind::TRANSACTION_FAILURE,
        _ => format(header),
    }
}

/// The first header of the format that `header` belongs to.
fn format(header: u8) -> u32 {
    u32::from(match header {
        0x02 | 0x03 | 0x0c..=0x0f | 0x80 | 0x81 | 0xf6 | 0xf7 => header & !1,
        0x30..=0x37 | 0x90..=0x92 | 0xb0..=0xb2 | 0xd8..=0xdf => header & !3,
        0x38..=0x3f | 0xf8..=0xff => header & !7,
        0x10..=0x1f | 0xa0..=0xaf => header & !15,
        0x71..=0x7f => 0x71,
        0xd5..=0xd7 | 0xf5 => 0xd5,
        0xc0..=0xd4 | 0xe0..=0xf4 => 0xc0,
        _ => header,
    })
}
