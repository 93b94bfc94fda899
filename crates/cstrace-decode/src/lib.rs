//! Decodes Arm CoreSight trace. This crate does no I/O and holds no global state.
//!
//! ```
//! use cstrace_decode::{BlockCache, Event, Policy, Regions, etm4};
//!
//! // At 0x1000: `nop`, then a branch back to it.
//! let code = [0x1f, 0x20, 0x03, 0xd5, 0xff, 0xff, 0xff, 0x17];
//! let mut trace = vec![0; 11];
//! trace.extend([0x80, 0x01, 0x00, 0x04]); // A-sync, Trace Info, Trace On
//! trace.extend([0x82, 0x00, 0x08, 0x00, 0x00, 0x30]); // 0x1000 at EL0 in AArch64
//! trace.push(0xff); // three E atoms
//!
//! let registers = etm4::Registers { idr1: 0x4100_f403, idr2: 0x488, ..Default::default() };
//! let config = etm4::Config::new(registers, "Cortex-A53")?;
//! let mut decoder = etm4::Decoder::new(&config, Policy::default());
//! let mut cache = BlockCache::new(Regions::from_iter([(0x1000, &code[..])]));
//!
//! let mut instructions = 0;
//! let mut count = |_offset: u64, event: Event| {
//!     if let Event::Range(range) = event {
//!         instructions += range.instructions;
//!     }
//! };
//! decoder.decode(&trace, &mut cache, &mut count);
//! decoder.finish(&mut cache, &mut count);
//! assert_eq!(instructions, 6);
//! # Ok::<(), etm4::ConfigError>(())
//! ```
//!
//! Each layer is useful alone, and takes its input in pieces cut anywhere:
//!
//! | Layer | From | To |
//! |---|---|---|
//! | [`frames::Deformatter`] | formatter frames | the bytes of each trace ID |
//! | [`etm4::Parser`] | bytes | [`etm4::Packet`]s |
//! | [`etm4::Interpreter`] | packets and [`Memory`] | [`Event`]s |
//! | [`etm4::Decoder`] | bytes and [`Memory`] | [`Event`]s: the last two, fused for speed |
//! | [`etm3`] | the same three layers for ETMv3 and PTM | |
//! | [`isa::classify`] | an opcode | its part in program flow |
//!
//! [`Parser`] and [`Decoder`] do the same for whichever protocol a [`Config`] names,
//! which can also be [`stm`], [`itm`] or a [`custom`] one.
//!
//! Damaged trace is never an error. It is an [`Event::Gap`], and decoding resumes.

mod aligned;
mod context;
pub mod custom;
pub mod etm3;
pub mod etm4;
mod event;
mod exception;
mod flow;
pub mod frames;
mod fused;
mod gap;
pub mod isa;
pub mod itm;
mod memory;
mod message;
mod parse;
mod policy;
mod profile;
mod protocol;
mod register;
mod scan;
pub mod stm;
mod transfer;

pub use context::{Context, MemorySpace, Security};
pub use event::{Event, Exception, Last, Outcome, Range, Sink, Summary, Transaction};
pub use exception::{ExceptionKind, Vector};
pub use flow::{Atoms, BlockCache, Notes, Pc, Stretch, TalliedBlock, Tally};
pub use gap::{Cause, Gap};
pub use memory::{Code, ImageId, Memory, Moment, Regions, View};
pub use message::{
    Census, Counters, Delay, HandlerStep, LowBytes, Message, Origin, Sample, Watchpoint,
};
pub use parse::{Input, Parsed};
pub use policy::{Checks, Policy, Recovery};
pub use profile::Profile;
pub use protocol::{Config, Decoder, Packet, Parser};
pub use transfer::{Direction, Transfer};
