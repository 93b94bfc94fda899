//! What an Arm instruction does to program flow.
//!
//! The classifier follows the architecture and knows nothing of trace. Which classes are
//! waypoints is for each protocol to say. Instructions are little-endian in every image that
//! these functions accept, BE8 images included.
//!
//! Nothing depends on the architecture version, because a core never executes an encoding that it
//! lacks. Unallocated encodings are [`Class::Ordinary`]: a later version may give them a meaning.

mod a32;
mod a64;
mod access;
mod t32;

pub(crate) use a64::is_plain as is_plain_a64;

pub use access::{Access, access};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// AArch64.
    A64,
    /// AArch32, Arm state.
    A32,
    /// AArch32, Thumb state.
    T32,
}

/// The place of an instruction, and the instruction set that it is read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The virtual address.
    pub address: u64,
    /// The instruction set.
    pub isa: Isa,
}

/// The part that an instruction plays in program flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Execution goes on with the next instruction.
    Ordinary,
    /// A direct branch without link.
    Jump,
    /// A direct branch with link.
    Call,
    /// An indirect branch that is none of the three kinds below.
    IndirectJump,
    /// An indirect branch with link.
    IndirectCall,
    /// `RET` and its authenticating forms, or an AArch32 idiom for a return.
    Return,
    /// `ERET`, `TEXIT`, `RFE`, `SUBS PC, LR` and their like.
    ExceptionReturn,
    /// `ISB`.
    Isb,
    /// `DSB` or `DMB`.
    DataBarrier,
    /// `WFI`, `WFE`, `WFIT` or `WFET`.
    Wait,
    /// `TSTART`.
    TransactionStart,
    /// `SVC`.
    SupervisorCall,
    /// Permanently undefined: execution never passes it.
    Undefined,
}

impl Class {
    /// Whether the instruction can write the program counter.
    #[inline]
    pub fn is_branch(self) -> bool {
        self.is_indirect() || matches!(self, Self::Jump | Self::Call)
    }

    /// Whether it is a branch whose target the opcode does not hold.
    #[inline]
    pub fn is_indirect(self) -> bool {
        matches!(
            self,
            Self::IndirectJump | Self::IndirectCall | Self::Return | Self::ExceptionReturn
        )
    }

    /// Whether it is a branch that writes the link register.
    #[inline]
    pub fn links(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }
}

/// What decides whether an instruction takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// Nothing: it always does.
    Always,
    /// A condition code, or a test of one register (`CBZ`, `TBZ`).
    Encoded,
    /// The `IT` instruction before it.
    ItBlock,
    /// A comparison that the branch makes itself (FEAT_CMPBR).
    Compare,
    /// The count of a low-overhead loop (Armv8.1-M `WLS`, `LE` and their like).
    LoopCount,
}

/// One classified instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its part in program flow.
    pub class: Class,
    /// What decides whether it takes effect.
    pub condition: Condition,
    /// Its length in bytes: 2 or 4.
    pub size: u8,
    /// Where a direct branch goes.
    pub target: Option<Location>,
}

/// How many of the next T32 instructions an `IT` still makes conditional.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItState(u8);

impl ItState {
    /// The state with `count` instructions left in the IT block, which holds at most four.
    pub fn with_remaining(count: u8) -> Self {
        Self(count.min(4))
    }

    /// The number of instructions left in the IT block.
    pub fn remaining(self) -> u8 {
        self.0
    }
}

/// Classifies the instruction at the start of `code`, and advances `it` past it.
///
/// Returns `None`, with `it` unchanged, if `code` is shorter than the instruction.
#[inline(always)]
pub fn classify(code: &[u8], at: Location, it: &mut ItState) -> Option<Instruction> {
    let word = || code.first_chunk().map(|bytes| u32::from_le_bytes(*bytes));
    let instruction = match at.isa {
        Isa::A64 => a64::classify(word()?, at.address),
        Isa::A32 => a32::classify(word()?, at.address as u32),
        Isa::T32 => return t32::classify(code, at.address as u32, it),
    };
    // An IT block does not outlive Thumb state.
    *it = ItState::default();
    Some(instruction)
}

impl Instruction {
    /// An unconditional four-byte instruction with no direct target.
    #[inline]
    fn of(class: Class) -> Self {
        Self { class, condition: Condition::Always, size: 4, target: None }
    }

    /// An unconditional four-byte direct branch.
    #[inline]
    fn direct(class: Class, address: impl Into<u64>, isa: Isa) -> Self {
        Self { target: Some(Location { address: address.into(), isa }), ..Self::of(class) }
    }

    #[inline]
    fn when(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }
}

impl Condition {
    /// The meaning of a four-bit `cond` field, whose last two values both pass always.
    #[inline]
    fn from_code(cond: u32) -> Self {
        if cond < 0b1110 { Self::Encoded } else { Self::Always }
    }
}

/// The field that Arm writes as `opcode<high:low>`.
#[inline]
fn bits(opcode: u32, high: u32, low: u32) -> u32 {
    (opcode << (31 - high)) >> (31 - high + low)
}

#[inline]
fn bit(opcode: u32, position: u32) -> u32 {
    bits(opcode, position, position)
}

/// The low `width` bits of `value`, read as two's complement.
#[inline]
fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)).cast_signed() >> (32 - width)
}
