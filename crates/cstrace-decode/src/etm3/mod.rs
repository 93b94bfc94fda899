//! ETMv3 instruction and data trace, and the Program Flow Trace of a PTM.
//!
//! The two protocols have most of their packets in common, and a [`Config`] tells them apart.
//! ETMv3 has an atom for every instruction, and can cancel the last. PTM has one for each
//! waypoint, which a branch packet implies.
//!
//! [`Decoder`] turns bytes into events. It is a [`Parser`] and an [`Interpreter`], which can
//! also be used apart, to see the packets between them.

mod address;
mod atoms;
mod config;
mod decoder;
mod grammar;
mod interpreter;
mod packet;
mod parser;
mod replay;
mod runs;

pub use address::{InstructionSet, Target};
pub use config::{Config, Registers};
pub use decoder::Decoder;
pub use interpreter::Interpreter;
pub use packet::{DataAddress, ExceptionInfo, Packet, Reason, State, Sync};
pub use parser::{ASYNC, Parsed, Parser};

pub use crate::aligned::Damage;
