//! The Instrumentation Trace Macrocell, which also carries the packets of the Data Watchpoint and
//! Trace unit (DWT).
//!
//! Many systems never send a sync packet. So under [`Recovery::Earliest`](crate::Recovery) the
//! parser also works out from the bytes themselves where packets start.

mod census;
mod grammar;
mod interpreter;
mod packet;
mod parser;
mod search;

use std::fmt;

pub use packet::Packet;
pub use parser::Parser;

pub use crate::aligned::Damage;

/// Turns an ITM's bytes into events.
pub type Decoder = crate::message::decoder::Decoder<interpreter::Itm>;

/// The shortest sync packet.
pub const SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];

/// What is known of an ITM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// ITM_TCR, the control register.
    pub tcr: u32,
    /// Whether the stream is known to start with a whole packet.
    pub starts_aligned: bool,
}

impl Config {
    /// How many clock cycles make one tick of a local timestamp.
    pub fn prescaler(&self) -> u32 {
        1 << (2 * (self.tcr >> 8 & 3))
    }

    /// What is set, for people to read.
    pub fn settings(&self) -> Vec<String> {
        let on = [(1, "local timestamps"), (2, "sync packets"), (3, "DWT")];
        let on = on.into_iter().filter(|(bit, _)| self.tcr >> bit & 1 != 0);
        let prescaler = format!("timestamp prescaler {}", self.prescaler());
        on.map(|(_, name)| name.to_owned()).chain([prescaler]).collect()
    }

    /// Where the last sync packet in `bytes` starts. Without one, any byte will do.
    pub fn last_sync_point(&self, bytes: &[u8]) -> Option<usize> {
        crate::scan::last_sync(bytes, &SYNC).or(bytes.len().checked_sub(1))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ITM")
    }
}
