//! `ocsd_generic_trace_elem`: an element as C sees it.

use cstrace_decode::isa::{Class, Condition, Isa};
use cstrace_decode::{Context, Last, Outcome, Range, Security, Transaction};

use super::Element;
use super::message::{ItmKind, ItmTrace, SoftwareKind, SoftwareTrace};
use crate::packed::{Packed, Way};

/// The values of [`Generic::kind`].
#[allow(missing_docs, reason = "they are those of the C header")]
pub mod kind {
    pub const NO_SYNC: u32 = 1;
    pub const TRACE_ON: u32 = 2;
    pub const EO_TRACE: u32 = 3;
    pub const PE_CONTEXT: u32 = 4;
    pub const INSTR_RANGE: u32 = 5;
    pub const I_RANGE_NOPATH: u32 = 6;
    pub const ADDR_NACC: u32 = 7;
    pub const ADDR_UNKNOWN: u32 = 8;
    pub const EXCEPTION: u32 = 9;
    pub const EXCEPTION_RET: u32 = 10;
    pub const TIMESTAMP: u32 = 11;
    pub const CYCLE_COUNT: u32 = 12;
    pub const EVENT: u32 = 13;
    pub const SWTRACE: u32 = 14;
    pub const SYNC_MARKER: u32 = 15;
    pub const MEMTRANS: u32 = 16;
    pub const INSTRUMENTATION: u32 = 17;
    pub const ITMTRACE: u32 = 18;
    pub const CUSTOM: u32 = 19;
}

/// The bits of [`Generic::flags`].
pub(super) mod flag {
    pub const EXECUTED: u32 = 1;
    pub const HAS_CYCLES: u32 = 1 << 4;
    pub const CLOCK_CHANGED: u32 = 1 << 5;
    pub const HAS_RETURN_ADDRESS: u32 = 1 << 6;
    pub const DATA_MARKER: u32 = 1 << 7;
    pub const HAS_DATA: u32 = 1 << 8;
    pub const HAS_TIME: u32 = 1 << 9;
    pub const CONDITIONAL: u32 = 1 << 10;
    pub const AT_BRANCH_TARGET: u32 = 1 << 11;
    pub const TAIL_CHAIN: u32 = 1 << 12;
}

/// The bits of `swt_flag_bits`.
pub(super) mod software {
    pub const ONE_PACKET: u32 = 1 << 8;
    pub const MARKED: u32 = 1 << 16;
    pub const HAS_TIME: u32 = 1 << 17;
    pub const MASTER_ERROR: u32 = 1 << 19;
    pub const GLOBAL_ERROR: u32 = 1 << 20;
    pub const TRIGGER: u32 = 1 << 21;
    pub const FREQUENCY: u32 = 1 << 22;
    pub const HAS_ORIGIN: u32 = 1 << 23;
}

/// The memory spaces of a whole Security state.
pub(super) const ANY_SECURE: u32 = 0x19;
pub(super) const ANY_NON_SECURE: u32 = 0x06;

const ISA_UNKNOWN: u32 = 6;

/// The word of the payload at which `sw_ite.value` starts.
pub(super) const INSTRUMENTATION_VALUE: usize = align_of::<u64>() / 4;

/// `ocsd_pe_context`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PeContext {
    pub(super) security: u32,
    pub(super) level: i32,
    pub(super) context_id: u32,
    pub(super) vmid: u32,
    /// From bit 0: AArch64, and whether the context ID, the VMID and the level are known.
    pub(super) flags: u32,
}

/// `ocsd_generic_trace_elem`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Generic {
    /// One of [`kind`].
    pub kind: u32,
    pub(super) isa: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    /// That of the last context element.
    pub context: PeContext,
    pub(super) time: u64,
    pub(super) cycles: u32,
    pub(super) last: [u32; 2],
    /// The bit fields.
    pub flags: u32,
    /// The union, whose meaning depends on the kind.
    pub(super) payload: [u32; 4],
    /// `ptr_extended_data`.
    pub data_address: usize,
}

/// A [`Generic`] with the data that it points to. Each element overwrites the one before.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// The element.
    pub generic: Generic,
    /// The data of an STM message.
    pub data: u64,
}

/// What a [`Generic`] shows of a range.
#[derive(Clone, Copy, Debug)]
pub struct RangeFields {
    start: u64,
    end: u64,
    instructions: u32,
    last: Last,
    isa: Isa,
    outcome: Outcome,
}

impl RangeFields {
    /// Fills a place that no range has taken.
    pub const NONE: Self = Self {
        start: 0,
        end: 0,
        instructions: 0,
        last: Last { class: Class::Ordinary, condition: Condition::Always, size: 0 },
        isa: Isa::A64,
        outcome: Outcome::Sequential,
    };

    /// Those of `range`, whose last instruction may be no waypoint to its trace unit.
    #[inline(always)]
    pub fn new(range: &Range, is_waypoint: bool) -> Self {
        let Range { start, end, instructions, isa, last, outcome, .. } = *range;
        let last = if is_waypoint { last } else { Last { class: Class::Ordinary, ..last } };
        Self { start, end, instructions, last, isa, outcome }
    }
}

impl Default for Record {
    fn default() -> Self {
        let generic = Generic { isa: ISA_UNKNOWN, start: !0, end: !0, ..Generic::default() };
        Self { generic, data: 0 }
    }
}

impl Generic {
    /// Its size before OpenCSD 1.4, when the union was half as long and the pointer came next.
    pub const SHORTEST: usize = std::mem::offset_of!(Self, payload) + 8 + size_of::<usize>();

    /// Points it to its data, in both layouts.
    pub fn set_data_address(&mut self, address: usize) {
        self.data_address = address;
        for (word, bytes) in self.payload[2..].iter_mut().zip(address.to_ne_bytes().as_chunks().0) {
            *word = u32::from_ne_bytes(*bytes);
        }
    }

    /// The pointer of the shorter layout.
    pub fn old_data_address(&self) -> usize {
        let words = self.payload.map(u32::to_ne_bytes);
        usize::from_ne_bytes(std::array::from_fn(|at| words[2 + at / 4][at % 4]))
    }

    /// The width of the data that it should point to.
    pub fn data_bits(&self) -> u32 {
        if self.kind == kind::SWTRACE { self.payload[1] & 0xff } else { 0 }
    }

    /// Makes it a range.
    #[inline(always)]
    pub fn set_range(&mut self, range: &RangeFields) {
        (self.kind, self.isa) = (kind::INSTR_RANGE, isa_code(range.isa));
        (self.start, self.end) = (range.start, range.end);
        self.last = instruction_type(range.last.class, range.isa);
        self.payload[0] = range.instructions;
        self.flags = bit(range.outcome != Outcome::NotTaken, flag::EXECUTED)
            | u32::from(range.last.size) << 1
            | bit(is_conditional(range.last.condition), flag::CONDITIONAL);
    }

    fn set_time(&mut self, time: u64) {
        self.time = time;
        self.flags |= flag::HAS_TIME;
    }
}

impl Record {
    /// Makes it `element`, with the cycle count that goes with that.
    pub fn set(&mut self, element: Element, mut cycles: Option<u32>) {
        let generic = &mut self.generic;
        (generic.flags, generic.payload, generic.data_address) = (0, [0; 4], 0);
        (generic.kind, generic.payload[0]) = match element {
            Element::NoSync(why) => (kind::NO_SYNC, why as u32 + 1),
            Element::EndOfTrace(why) => (kind::EO_TRACE, why as u32 + 1),
            Element::TraceOn { after_overflow } => (kind::TRACE_ON, after_overflow.into()),
            Element::DebugRestart => (kind::TRACE_ON, 2),
            Element::Context(context, isa) => {
                (generic.context, generic.isa) = (PeContext::new(&context), isa_code(isa));
                (kind::PE_CONTEXT, 0)
            }
            Element::Range(range, is_waypoint) => {
                generic.set_range(&RangeFields::new(&range, is_waypoint));
                (kind::INSTR_RANGE, range.instructions)
            }
            Element::NoPath { start, next, instructions } => {
                (generic.start, generic.end) = (start, next);
                (kind::I_RANGE_NOPATH, instructions)
            }
            Element::Inaccessible(address, context) => {
                generic.start = address;
                (kind::ADDR_NACC, memory_spaces(&context))
            }
            Element::AddressUnknown => (kind::ADDR_UNKNOWN, 0),
            Element::Exception(exception) => {
                generic.end = exception.return_address.unwrap_or(generic.end);
                generic.flags = bit(exception.return_address.is_some(), flag::HAS_RETURN_ADDRESS)
                    | bit(exception.at_branch_target, flag::AT_BRANCH_TARGET);
                (kind::EXCEPTION, exception.number.into())
            }
            Element::TailChain(number) => {
                generic.flags = flag::TAIL_CHAIN;
                (kind::EXCEPTION, number.into())
            }
            Element::Stacking => {
                generic.flags = flag::DATA_MARKER;
                (kind::EXCEPTION, 0)
            }
            Element::ExceptionReturn => (kind::EXCEPTION_RET, 0),
            Element::Timestamp { time, cycles: own } => {
                (generic.time, cycles) = (time, own);
                (kind::TIMESTAMP, 0)
            }
            Element::TimestampMarker => (kind::SYNC_MARKER, 0),
            Element::CycleCount(count) => {
                cycles = Some(count);
                (kind::CYCLE_COUNT, 0)
            }
            Element::Trigger => (kind::EVENT, 1),
            Element::Event(number) => (kind::EVENT, 2 | u32::from(number) << 16),
            Element::Transaction(Transaction::Ongoing) => (kind::MEMTRANS, 0),
            Element::Transaction(Transaction::Start) => (kind::MEMTRANS, 1),
            Element::Transaction(Transaction::Commit) => (kind::MEMTRANS, 2),
            Element::Transaction(Transaction::Fail) => (kind::MEMTRANS, 3),
            Element::Instrumentation { level, value } => {
                generic.payload[INSTRUMENTATION_VALUE] = value as u32;
                generic.payload[INSTRUMENTATION_VALUE + 1] = (value >> 32) as u32;
                (kind::INSTRUMENTATION, level.into())
            }
            Element::Software(trace) => {
                self.data = trace.value;
                (kind::SWTRACE, set_software(generic, trace))
            }
            Element::Itm(trace) => (kind::ITMTRACE, set_itm(generic, trace)),
            Element::Custom { kind, value } => {
                self.data = value;
                (kind::CUSTOM, kind)
            }
        };
        if let Some(cycles) = cycles {
            generic.cycles = cycles;
            generic.flags |= flag::HAS_CYCLES;
        }
    }
}

impl Packed for Generic {
    fn reorder(&mut self, way: Way) {
        way.reorder(&mut self.flags, &[1, 3]);
        way.reorder(&mut self.context.flags, &[]);
        let [first, second, _, fourth] = &mut self.payload;
        match self.kind {
            kind::EVENT => way.reorder(first, &[16, 16]),
            kind::SWTRACE => {
                way.reorder(first, &[16, 16]);
                way.reorder(second, &[8, 8]);
            }
            kind::INSTRUMENTATION => {
                way.reorder(first, &[8]);
                self.payload.swap(INSTRUMENTATION_VALUE, INSTRUMENTATION_VALUE + 1);
            }
            kind::ITMTRACE => {
                way.reorder(second, &[8, 8]);
                way.reorder(fourth, &[8]);
            }
            _ => {}
        }
    }
}

impl Record {
    /// Lends `client` the element as C expects it. Any data must have its address already.
    #[inline(always)]
    pub fn lend<T>(&self, client: impl FnOnce(*const ()) -> T) -> T {
        if cfg!(target_endian = "little") || self.generic.data_bits() == 0 {
            return self.generic.lend(client);
        }
        let Self { mut generic, mut data } = *self;
        Way::ToC.reorder_value(&mut data, generic.data_bits());
        generic.set_data_address((&raw const data).expose_provenance());
        generic.lend(client)
    }

    /// An element with the bytes that it points to.
    pub fn with_data(generic: Generic, bytes: [u8; 8]) -> Self {
        let mut data = u64::from_ne_bytes(bytes);
        if cfg!(target_endian = "big") {
            Way::FromC.reorder_value(&mut data, generic.data_bits());
        }
        Self { generic, data }
    }
}

/// Returns the first word of the payload.
fn set_software(generic: &mut Generic, trace: SoftwareTrace) -> u32 {
    let kind = match trace.kind {
        SoftwareKind::Plain => 0,
        SoftwareKind::Marked => software::MARKED,
        SoftwareKind::Trigger => software::TRIGGER,
        SoftwareKind::Frequency => software::FREQUENCY,
        SoftwareKind::MasterError => software::MASTER_ERROR,
        SoftwareKind::GlobalError => software::GLOBAL_ERROR,
    };
    generic.flags = bit(trace.bits != 0, flag::HAS_DATA);
    generic.payload[1] = kind
        | u32::from(trace.bits)
        | bit(trace.bits != 0, software::ONE_PACKET)
        | bit(trace.time.is_some(), software::HAS_TIME)
        | bit(trace.origin.is_some(), software::HAS_ORIGIN);
    trace.time.into_iter().for_each(|time| generic.set_time(time));
    trace.origin.map_or(0, |(master, channel)| u32::from(master) | u32::from(channel) << 16)
}

/// Returns the first word of the payload.
fn set_itm(generic: &mut Generic, trace: ItmTrace) -> u32 {
    let (kind, source, size, value) = match trace.kind {
        ItmKind::Software { port, payload } => (0, port, payload.size, payload.value),
        ItmKind::Hardware { source, payload } => (1, source, payload.size, payload.value),
        ItmKind::LocalTime { ticks, size, delay, time } => {
            generic.set_time(time);
            (2 + u32::from(delay.timestamp) + 2 * u32::from(delay.packet), 0, size, ticks)
        }
        ItmKind::GlobalTime { time, clock_changed } => {
            generic.flags = bit(clock_changed, flag::CLOCK_CHANGED);
            generic.set_time(time);
            (6, 0, 0, 0)
        }
    };
    let source = u32::from(source) | u32::from(size) << 8;
    generic.payload = [kind, source, value, trace.after_overflow.into()];
    kind
}

impl PeContext {
    fn new(context: &Context) -> Self {
        Self {
            security: match context.security {
                Security::Secure => 0,
                Security::NonSecure => 1,
                Security::Root => 2,
                Security::Realm => 3,
            },
            level: context.level.map_or(-1, i32::from),
            context_id: context.context_id.unwrap_or(0),
            vmid: context.vmid.unwrap_or(0),
            flags: bits([
                context.aarch64,
                context.context_id.is_some(),
                context.vmid.is_some(),
                context.level.is_some(),
            ]),
        }
    }
}

/// The `ocsd_mem_space_acc_t` that `context` fetches from.
pub fn memory_spaces(context: &Context) -> u32 {
    match (context.level, context.security) {
        (None, Security::Secure) => ANY_SECURE,
        (None, _) => ANY_NON_SECURE,
        _ => 1 << context.memory_space() as u32,
    }
}

/// The `ocsd_isa` for `isa`.
#[inline(always)]
pub fn isa_code(isa: Isa) -> u32 {
    match isa {
        Isa::A32 => 0,
        Isa::T32 => 1,
        Isa::A64 => 2,
    }
}

/// The `ocsd_instr_type` and `ocsd_instr_subtype` of a waypoint.
#[inline(always)]
pub fn instruction_type(class: Class, isa: Isa) -> [u32; 2] {
    /// By class, then for AArch32 and A64. A table spares each range a mispredicted branch.
    static TYPES: [[[u32; 2]; 2]; 16] = {
        let mut types = [[[0; 2]; 2]; 16];
        types[Class::Jump as usize] = [[1, 0]; 2];
        types[Class::Call as usize] = [[1, 1]; 2];
        types[Class::IndirectJump as usize] = [[2, 0]; 2];
        types[Class::IndirectCall as usize] = [[2, 1]; 2];
        types[Class::Return as usize] = [[2, 4], [2, 2]];
        types[Class::ExceptionReturn as usize] = [[2, 0], [2, 3]];
        types[Class::Isb as usize] = [[3, 0]; 2];
        types[Class::DataBarrier as usize] = [[4, 0]; 2];
        types[Class::Wait as usize] = [[5, 0]; 2];
        types[Class::TransactionStart as usize] = [[6, 0]; 2];
        types
    };
    TYPES[class as usize][usize::from(isa == Isa::A64)]
}

/// OpenCSD does not count loop and compare-and-branch instructions as conditional.
#[inline(always)]
pub fn is_conditional(condition: Condition) -> bool {
    matches!(condition, Condition::Encoded | Condition::ItBlock)
}

#[inline(always)]
fn bit(is_set: bool, bit: u32) -> u32 {
    if is_set { bit } else { 0 }
}

/// One-bit fields of a C structure, the first lowest.
pub(crate) fn bits<const N: usize>(fields: [bool; N]) -> u32 {
    fields.iter().rev().fold(0, |word, &field| word << 1 | u32::from(field))
}
