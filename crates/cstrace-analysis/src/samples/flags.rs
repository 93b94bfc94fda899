//! The kinds of branch, by perf's names.

use cstrace_decode::isa::{Class, Condition};
use cstrace_decode::{ExceptionKind, Last};

/// How control left an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchKind {
    /// An unconditional branch without link, direct or not.
    Jump,
    /// A conditional branch without link.
    ConditionalJump,
    /// A branch with link.
    Call,
    /// A return from a function.
    Return,
    /// `SVC`, `HVC` or `SMC`.
    SystemCall,
    /// An exception return to just after an `SVC`.
    SystemReturn,
    /// An interrupt.
    Interrupt,
    /// Any other exception.
    Exception,
    /// Any other exception return.
    ExceptionReturn,
}

impl BranchKind {
    /// What `last` does when it is taken, if it is a branch.
    #[inline]
    pub(super) fn of_branch(last: Last) -> Option<Self> {
        Some(match last.class {
            Class::Call | Class::IndirectCall => Self::Call,
            Class::Return => Self::Return,
            Class::ExceptionReturn => Self::ExceptionReturn,
            Class::Jump | Class::IndirectJump if last.condition == Condition::Always => Self::Jump,
            Class::Jump | Class::IndirectJump => Self::ConditionalJump,
            _ => return None,
        })
    }

    pub(super) fn of_exception(kind: ExceptionKind) -> Self {
        match kind {
            ExceptionKind::SystemCall => Self::SystemCall,
            ExceptionKind::Interrupt => Self::Interrupt,
            _ => Self::Exception,
        }
    }

    /// Whether it expects a return.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::SystemCall | Self::Interrupt | Self::Exception)
    }

    /// Whether it is a return of any kind.
    pub fn is_return(self) -> bool {
        matches!(self, Self::Return | Self::SystemReturn | Self::ExceptionReturn)
    }
}

/// What a sample's instruction did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flags {
    /// It is no branch.
    None,
    /// It is this kind of branch. A branch sample's was taken.
    Branch(BranchKind),
    /// Known execution begins. There is no source.
    TraceStart,
    /// Known execution ends, perhaps with a branch. There is no target.
    TraceEnd(Option<BranchKind>),
}

impl Flags {
    /// The kind of branch, if there is one.
    pub fn branch(self) -> Option<BranchKind> {
        match self {
            Self::Branch(how) | Self::TraceEnd(Some(how)) => Some(how),
            _ => None,
        }
    }

    /// As perf's `flags` field has it.
    pub fn name(self) -> &'static str {
        let at_end = match self.branch() {
            Some(BranchKind::Jump) => "tr end  jmp",
            Some(BranchKind::ConditionalJump) => "tr end  jcc",
            Some(BranchKind::Call) => "tr end  call",
            Some(BranchKind::Return) => "tr end  return",
            Some(BranchKind::SystemCall) => "tr end  syscall",
            Some(BranchKind::SystemReturn) => "tr end  sysret",
            Some(BranchKind::Interrupt) => "tr end  hw int",
            Some(BranchKind::Exception) => "tr end  int",
            Some(BranchKind::ExceptionReturn) => "tr end  iret",
            None => "tr end",
        };
        match self {
            Self::None => "",
            Self::Branch(_) => &at_end["tr end  ".len()..],
            Self::TraceStart => "tr strt",
            Self::TraceEnd(_) => at_end,
        }
    }
}
