//! The System Trace Macrocell: the part of MIPI's STPv2 that CoreSight uses.
//!
//! The stream is one of nibbles, the low half of each byte first, so a packet can start in the
//! middle of a byte. Its offset is then that byte's.

mod census;
mod grammar;
mod interpreter;
mod packet;
mod parser;

use std::fmt;

pub use interpreter::State;
pub use packet::{Packet, TimeUpdate};
pub use parser::Parser;

pub use crate::aligned::Damage;

/// Turns an STM's bytes into events.
pub type Decoder = crate::message::decoder::Decoder<interpreter::Stm>;

/// The shortest ASYNC packet, if it starts at a whole byte.
const ASYNC: [u8; 11] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0f];
/// What it holds whichever nibble it starts at.
pub(crate) const ASYNC_BYTES: &[u8] = ASYNC.split_at(ASYNC.len() - 1).0;

/// An STM. Its stream says all that decoding needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config;

impl Config {
    /// What is set, for people to read.
    pub fn settings(&self) -> Vec<String> {
        vec!["STPv2".to_owned()]
    }

    /// Where the last sync point in `bytes` starts, or the byte before.
    pub fn last_sync_point(&self, bytes: &[u8]) -> Option<usize> {
        crate::scan::last_sync(bytes, ASYNC_BYTES).map(|at| at.saturating_sub(1))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("STM")
    }
}
