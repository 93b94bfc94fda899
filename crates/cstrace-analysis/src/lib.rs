//! Answers from decoded trace. This crate knows events, and nothing of packets.

mod check;
pub mod counts;
mod credit;
mod disassemble;
pub mod events;
pub mod export;
mod firmware;
mod loss;
mod numbers;
pub mod ordered;
mod printable;
mod push;
pub mod report;
pub mod samples;
pub mod script;
pub mod stacks;
pub mod symbols;
pub mod table;
mod totals;

pub use check::{Check, SourceTotals};
pub use disassemble::disassemble;
pub use loss::{Gaps, Ledger, Loss};
pub use numbers::{counted, grouped};
pub use printable::printable;
pub use totals::Totals;

use cstrace_capture::lock;
