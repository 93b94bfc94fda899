//! Instruction addresses, which packets give as their change from the last one.

use std::fmt;
use std::hint::select_unpredictable;

use crate::Pc;

/// An instruction set state of AArch32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    /// Arm state.
    #[default]
    A32,
    /// Thumb state.
    T32,
    /// ThumbEE state, whose code is not decoded.
    ThumbEe,
    /// Jazelle state, whose code is not decoded.
    Jazelle,
}

impl InstructionSet {
    /// How many low bits of an address are zero, and so left out.
    const fn alignment(self) -> u8 {
        match self {
            Self::A32 => 2,
            Self::T32 | Self::ThumbEe => 1,
            Self::Jazelle => 0,
        }
    }

    /// This state as an AltISA bit amends it.
    pub(super) fn amended(self, alternative: bool) -> Self {
        match self {
            Self::T32 | Self::ThumbEe if alternative => Self::ThumbEe,
            Self::ThumbEe => Self::T32,
            other => other,
        }
    }
}

/// The place of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// Its address.
    pub address: u32,
    /// Its instruction set.
    pub set: InstructionSet,
}

/// The address bytes of a packet.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub target: Target,
    pub len: usize,
    pub sequel: Sequel,
}

/// What the last address byte says besides the address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequel {
    None,
    /// Information bytes follow.
    Information,
    /// It describes an exception itself, in the form that ETMv3.0 began with.
    Exception,
    /// It names no instruction set.
    Reserved,
}

impl Target {
    /// `None` in a state whose code is not decoded.
    #[inline(always)]
    pub(super) fn pc(self) -> Option<Pc> {
        let thumb = self.set == InstructionSet::T32;
        (thumb | (self.set == InstructionSet::A32))
            .then_some(Pc(u64::from(self.address) | u64::from(thumb)))
    }

    /// Reads the one to five address bytes at the low end of `word`, relative to this target.
    #[inline(always)]
    pub(super) fn field(self, word: u64, alternative: bool) -> Field {
        let last_at = (!word & 0x8080_8080 | 1 << 39).trailing_zeros() & !7;
        let (last, len) = ((word >> last_at) as u8, last_at as usize / 8 + 1);
        // Seven bits in each byte, less the lowest of the first, which marks the header.
        let pairs = word & 0x7f_007f_007f | word >> 1 & 0x3f80_3f80;
        let bits =
            ((pairs & 0x3fff | pairs >> 2 & 0x3fff << 14 | pairs >> 4 & 0x7f << 28) >> 1) as u32;
        let short = 2 * len + usize::from(alternative);
        let form = select_unpredictable(len < 5, short, Form::WHOLE + usize::from(last >> 3));
        let Form { kept, flag, shift, set, sequel } =
            FORMS[self.set as usize][form % FORMS[0].len()];
        let address = self.address & kept | bits << shift & !kept;
        let sequel = if last & flag != 0 { Sequel::Information } else { sequel };
        Field { target: Self { address, set }, len, sequel }
    }
}

/// How to read some address bytes. Their length is too unpredictable to branch on.
#[derive(Clone, Copy)]
struct Form {
    /// The bits of the last address that stay.
    kept: u32,
    /// The bit of the last byte that announces information bytes.
    flag: u8,
    shift: u8,
    set: InstructionSet,
    /// What follows if that bit is clear.
    sequel: Sequel,
}

/// By the last instruction set. Then by twice the length, plus one in the alternative encoding,
/// or from [`Form::WHOLE`] on by the top bits of a fifth byte.
static FORMS: [[Form; 64]; 4] = {
    use InstructionSet::{A32, Jazelle, T32, ThumbEe};
    [Form::all(A32), Form::all(T32), Form::all(ThumbEe), Form::all(Jazelle)]
};

impl Form {
    const WHOLE: usize = 32;
    const FLAG: u8 = 0x40;

    const fn all(set: InstructionSet) -> [Self; 64] {
        let (mut forms, mut number) = ([Self::whole(set, 0); 64], 2);
        while number < 64 {
            forms[number] = match number {
                Self::WHOLE.. => Self::whole(set, (number as u8) << 3),
                ..10 => Self::partial(set, number as u32 / 2, number % 2 == 1),
                _ => forms[number],
            };
            number += 1;
        }
        forms
    }

    const fn partial(set: InstructionSet, len: u32, alternative: bool) -> Self {
        let (has_flag, shift) = (alternative && len > 1, set.alignment());
        let kept = u32::MAX << (7 * len - 1 - has_flag as u32 + shift as u32);
        Self { kept, flag: if has_flag { Self::FLAG } else { 0 }, shift, set, sequel: Sequel::None }
    }

    const fn whole(before: InstructionSet, last: u8) -> Self {
        let (set, sequel) = match (last & 0xb8, before) {
            (0x80.., _) => (InstructionSet::A32, Sequel::Exception),
            (0x20.., _) => (InstructionSet::Jazelle, Sequel::None),
            (0x10.., InstructionSet::ThumbEe) => (before, Sequel::None),
            (0x10.., _) => (InstructionSet::T32, Sequel::None),
            (0x08, _) => (InstructionSet::A32, Sequel::None),
            _ => (InstructionSet::A32, Sequel::Reserved),
        };
        let flag = if matches!(sequel, Sequel::None) { Self::FLAG } else { 0 };
        Self { kept: 0, flag, shift: set.alignment(), set, sequel }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x} {:?}", self.address, self.set)
    }
}
