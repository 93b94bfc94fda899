//! What an exception was, in terms that are the same for every protocol.

use std::fmt;

/// The broad reason for an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExceptionKind {
    /// The PE was reset.
    Reset,
    /// `SVC`, `HVC` or `SMC`.
    SystemCall,
    /// An interrupt, which includes NMI, PendSV and SysTick.
    Interrupt,
    /// An abort, a trap, a system error or an M-profile fault.
    Fault,
    /// A halt, breakpoint, watchpoint or step.
    Debug,
    /// One that the architecture leaves to the implementation.
    Other,
}

/// Which exception was taken. It displays as Arm's name, such as `IRQ`, `SysTick` or `IRQ12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vector {
    /// A reset, on A or R profile.
    Reset,
    /// Entry to Debug state.
    DebugHalt,
    /// `SVC`. ETMv4 and ETE also give `HVC` and `SMC` as this.
    Call,
    /// `SMC`.
    SecureMonitorCall,
    /// Any entry to Hyp mode.
    Hypervisor,
    /// An undefined or trapped instruction.
    Trap,
    /// SError, or an asynchronous abort.
    SystemError,
    /// A breakpoint or a step.
    InstructionDebug,
    /// A watchpoint.
    DataDebug,
    /// A misaligned PC or SP.
    Alignment,
    /// An instruction or prefetch abort.
    InstructionFault,
    /// A data abort.
    DataFault,
    /// IRQ.
    Irq,
    /// FIQ.
    Fiq,
    /// An M-profile exception, by its number in IPSR: external interrupt `n` is `16 + n`, and 0
    /// is Thread mode.
    M(u16),
    /// M-profile lockup.
    Lockup,
    /// A reserved or implementation-defined type.
    Other,
}

impl Vector {
    /// Its broad reason.
    pub fn kind(self) -> ExceptionKind {
        match self {
            Self::Reset | Self::M(1) => ExceptionKind::Reset,
            Self::Call | Self::SecureMonitorCall | Self::M(11) => ExceptionKind::SystemCall,
            Self::Irq | Self::Fiq | Self::M(2 | 14..) => ExceptionKind::Interrupt,
            Self::Trap
            | Self::SystemError
            | Self::Alignment
            | Self::InstructionFault
            | Self::DataFault
            | Self::Lockup
            | Self::M(3..=7) => ExceptionKind::Fault,
            Self::DebugHalt | Self::InstructionDebug | Self::DataDebug | Self::M(12) => {
                ExceptionKind::Debug
            }
            Self::Hypervisor | Self::M(_) | Self::Other => ExceptionKind::Other,
        }
    }
}

impl fmt::Display for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match *self {
            Self::Reset | Self::M(1) => "Reset",
            Self::DebugHalt => "DebugHalt",
            Self::Call => "Call",
            Self::SecureMonitorCall => "SMC",
            Self::Hypervisor => "Hyp",
            Self::Trap => "Trap",
            Self::SystemError => "SError",
            Self::InstructionDebug => "InstructionDebug",
            Self::DataDebug => "DataDebug",
            Self::Alignment => "Alignment",
            Self::InstructionFault => "InstructionFault",
            Self::DataFault => "DataFault",
            Self::Irq => "IRQ",
            Self::Fiq => "FIQ",
            Self::Lockup => "Lockup",
            Self::Other => "Other",
            Self::M(0) => "Thread",
            Self::M(2) => "NMI",
            Self::M(3) => "HardFault",
            Self::M(4) => "MemManage",
            Self::M(5) => "BusFault",
            Self::M(6) => "UsageFault",
            Self::M(7) => "SecureFault",
            Self::M(11) => "SVCall",
            Self::M(12) => "DebugMonitor",
            Self::M(14) => "PendSV",
            Self::M(15) => "SysTick",
            Self::M(number @ 16..) => return f.pad(&format!("IRQ{}", number - 16)),
            Self::M(number) => return f.pad(&format!("Exception{number}")),
        })
    }
}
