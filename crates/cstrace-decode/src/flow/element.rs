//! What protocols tell the walker.

use std::fmt;

use super::Data;
use crate::isa::{Isa, Location};
use crate::{Cause, Context, Event, Vector};

/// An instruction address in interworking form: bit 0 is set for T32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pc(pub u64);

impl Pc {
    /// The address alone.
    #[inline]
    pub fn address(self) -> u64 {
        self.0 & !1
    }

    /// Whether the instruction there is T32.
    #[inline]
    pub fn is_thumb(self) -> bool {
        self.0 & 1 != 0
    }

    /// What it means in the given Execution state.
    pub(crate) fn location(self, aarch64: bool) -> Location {
        let (isa, mask) = match (aarch64, self.is_thumb()) {
            (true, _) => (Isa::A64, !3),
            (false, false) => (Isa::A32, 0xffff_fffc),
            (false, true) => (Isa::T32, 0xffff_fffe),
        };
        Location { address: self.0 & mask, isa }
    }
}

impl From<Location> for Pc {
    #[inline]
    fn from(at: Location) -> Self {
        Self(at.address | u64::from(at.isa == Isa::T32))
    }
}

impl fmt::Display for Pc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}{}", self.address(), if self.is_thumb() { " T32" } else { "" })
    }
}

/// Up to 31 atoms, oldest first. Each says whether a waypoint was taken (E) or not (N).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Atoms(
    /// The oldest is bit 0. A set bit above the newest marks the end.
    u32,
);

impl Atoms {
    /// No atoms.
    pub const NONE: Self = Self(1);

    /// `count` atoms, of which those with a set bit in `taken` are E.
    #[inline(always)]
    pub(crate) const fn new(count: u32, taken: u32) -> Self {
        Self(1 << count | taken & ((1 << count) - 1))
    }

    /// How many there are.
    #[inline]
    pub const fn len(self) -> u32 {
        self.0.ilog2()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 <= 1
    }

    /// Whether the oldest is E, and the others.
    #[inline]
    pub fn split_first(self) -> Option<(bool, Self)> {
        (!self.is_empty()).then_some((self.0 & 1 != 0, Self(self.0 >> 1)))
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    /// The oldest `count`, and the others.
    #[inline(always)]
    pub(crate) fn split_at(self, count: u32) -> (Self, Self) {
        (Self::new(count, self.0), Self(self.0 >> count))
    }

    #[inline]
    pub(crate) fn split_last(self) -> (Self, Self) {
        self.split_at(self.len().saturating_sub(1))
    }
}

impl fmt::Display for Atoms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (0..self.len()).try_for_each(|i| f.write_str(if self.0 >> i & 1 != 0 { "E" } else { "N" }))
    }
}

impl fmt::Debug for Atoms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Atoms({self})")
    }
}

/// A statement about execution, in the sense of Arm's trace architectures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Atoms(Atoms),
    /// The next instruction is here.
    Address(Pc),
    /// A context, with the instruction set bit of the latest address in the stream. Without
    /// one, the path tells.
    Context {
        update: Context,
        thumb: Option<bool>,
    },
    Exception {
        number: u16,
        vector: Vector,
        return_address: Option<Pc>,
        at_branch_target: bool,
    },
    /// An exception at the place that execution has reached.
    Interruption {
        number: u16,
        vector: Vector,
    },
    ExceptionReturn,
    /// The next instruction is here, wherever the path led.
    Redirect(Pc),
    /// Execution ran through the instruction here, and met no waypoint.
    Through(Pc),
    Data(Data),
    /// Execution ran on to the waypoint here, which was the first to be taken.
    SourceAddress(Pc),
    /// So many instructions ran, by a path that is not traced, and led to `next`.
    Q {
        instructions: Option<u32>,
        next: Pc,
    },
    TraceOn,
    /// The trace unit emptied its return stack.
    Sync,
    /// An event after which execution goes on at an address yet to come.
    Abort(Event),
    /// An event that does not bear on the path.
    Note(Event),
    /// Trace was lost, and all state with it.
    Lost(Cause),
    End,
}
