//! ETMv4 and ETE instruction trace.
//!
//! [`Decoder`] turns bytes into events. It is a [`Parser`] and an [`Interpreter`], which can
//! also be used apart, to see the packets between them.

mod address;
mod config;
mod decoder;
mod gather;
mod grammar;
mod interpreter;
mod packet;
mod parser;
mod replay;
mod speculation;

pub use config::{Config, ConfigError, Registers};
pub use decoder::Decoder;
pub use interpreter::Interpreter;
pub use packet::Packet;
pub use parser::{ASYNC, Parsed, Parser};

pub use crate::Input;
pub use crate::aligned::Damage;
