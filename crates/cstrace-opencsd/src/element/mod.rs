//! OpenCSD's generic trace elements: in Rust, as C sees them, and as text.

mod generic;
pub(crate) mod message;
mod text;

use cstrace_decode::isa::Isa;
use cstrace_decode::{Context, Exception, Range, Transaction};

pub(crate) use generic::bits;
pub use generic::{
    Generic, PeContext, RangeFields, Record, instruction_type, is_conditional, isa_code, kind,
    memory_spaces,
};
use message::{ItmTrace, SoftwareTrace};
pub(crate) use text::{KINDS, isa_name, pick, when};

/// One element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is an element of the C header")]
pub enum Element {
    NoSync(Unsync),
    EndOfTrace(Unsync),
    TraceOn {
        after_overflow: bool,
    },
    /// Tracing resumes as the PE leaves Debug state.
    DebugRestart,
    Context(Context, Isa),
    /// With whether its last instruction is a waypoint to this trace unit.
    Range(Range, bool),
    NoPath {
        start: u64,
        next: u64,
        instructions: u32,
    },
    Inaccessible(u64, Context),
    AddressUnknown,
    Trigger,
    Exception(Exception),
    /// An M-profile exception that follows another with no return between them.
    TailChain(u16),
    /// The data transfers that follow stack registers for an M-profile exception.
    Stacking,
    ExceptionReturn,
    Timestamp {
        time: u64,
        cycles: Option<u32>,
    },
    TimestampMarker,
    CycleCount(u32),
    Event(u8),
    Transaction(Transaction),
    Instrumentation {
        level: u8,
        value: u64,
    },
    Software(SoftwareTrace),
    Itm(ItmTrace),
    Custom {
        kind: u32,
        value: u64,
    },
}

/// Why the decoder is out of sync, in the order of `unsync_info_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Unsync {
    Init,
    Reset,
    Overflow,
    Discard,
    BadPacket,
    BadImage,
    EndOfTrace,
}
