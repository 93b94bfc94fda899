//! OpenCSD's elements for STM and ITM.

use cstrace_decode::{Delay, LowBytes};

/// An STM packet that OpenCSD passes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SoftwareTrace {
    /// The master and the channel.
    pub origin: Option<(u8, u16)>,
    pub kind: SoftwareKind,
    pub value: u64,
    pub bits: u8,
    pub time: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SoftwareKind {
    Plain,
    Marked,
    Trigger,
    Frequency,
    MasterError,
    GlobalError,
}

/// An ITM packet that OpenCSD passes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ItmTrace {
    pub kind: ItmKind,
    pub after_overflow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItmKind {
    Software { port: u8, payload: LowBytes },
    Hardware { source: u8, payload: LowBytes },
    LocalTime { ticks: u32, size: u8, delay: Delay, time: u64 },
    GlobalTime { time: u64, clock_changed: bool },
}
