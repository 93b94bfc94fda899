//! A fast and exact decoder of Arm CoreSight trace.
//!
//! Open a [`Capture`], then ask for a [`Check`] of it:
//!
//! ```
//! use cstrace::{Capture, Check, DecodeOptions, OpenOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("demo");
//! cstrace::demo::write(&path)?;
//! let capture = Capture::open(&path, &OpenOptions::default())?;
//! let check = Check::run(&capture, &DecodeOptions::default())?;
//! assert_eq!(check.totals.instructions, cstrace::demo::INSTRUCTIONS);
//! assert!(check.gaps.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Or take its [`Event`]s with a [`Sink`] of your own. [`Capture::decode`] makes one for each
//! segment of each stream, fills them on many threads, and hands them back in order:
//!
//! ```
//! use cstrace::{Capture, DecodeOptions, Event, OpenOptions, Sink, decode::isa::Class};
//!
//! #[derive(Default)]
//! struct Calls(u64);
//!
//! impl Sink for Calls {
//!     fn event(&mut self, _offset: u64, event: Event) {
//!         if matches!(event, Event::Range(range) if range.last.class == Class::Call) {
//!             self.0 += 1;
//!         }
//!     }
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("demo");
//! # cstrace::demo::write(&path)?;
//! let capture = Capture::open(&path, &OpenOptions::default())?;
//! let mut calls = 0;
//! capture.decode(&DecodeOptions::default(), |_stream| Calls::default(), |_stream, part| {
//!     calls += part.0;
//!     Ok::<(), cstrace::Error>(())
//! })?;
//! assert_eq!(calls, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | [`decode`] | frames, packets, instruction classes and events, with no I/O |
//! | [`capture`] | containers, images and the parallel driver |
//! | [`analysis`] | answers from events |
//! | [`record`] | recordings, from hardware or an emulator |
//! | [`encode`] | the inverse of decoding, for tests |

pub mod demo;
pub mod options;
pub mod output;
pub mod profiles;
pub mod verdict;

pub use cstrace_analysis as analysis;
pub use cstrace_capture as capture;
pub use cstrace_decode as decode;
pub use cstrace_encode as encode;
pub use cstrace_record as record;

pub use analysis::Check;
pub use capture::{Capture, DecodeOptions, Error, OpenOptions};
pub use decode::{Event, Sink};
