//! Opens captures, finds their code, and decodes them on many threads.
//!
//! [`Capture::open`] turns a container into [`Source`]s, [`Buffer`]s of trace, and the
//! [`Image`]s that held the code. [`Capture::decode`] gives every source's events to sinks of
//! the caller's making.

mod buffer;
mod bundle;
mod capture;
mod code;
mod driver;
mod error;
mod file;
mod lock;
mod packets;
mod perf;
mod raw;
mod registers;
mod snapshot;
mod source;
mod stop;

pub use buffer::{Buffer, BufferId, Layout};
pub use bundle::Packed;
pub use capture::{Capture, Container, OpenOptions, Stream};
#[cfg(feature = "debuginfod")]
pub use code::Debuginfod;
pub use code::{CaptureMemory, ElfOption, FileId, Image, ImageKind, Symbol, UsedFile};
pub use driver::{Course, Cursor, DecodeOptions, Guide, Reader, Tallied, Undecoded};
pub use error::{Error, Result};
#[doc(hidden)]
pub use lock::lock;
pub use packets::{Item, Listed};
pub use perf::{
    Clock, Mmap, MmapDetail, PerfEvent, PerfHeader, SampleId, SideBand, SideBandKind, Task, Thread,
};
pub use raw::{ProtocolOption, RawOptions, RegisterOption, Unit};
pub use source::{Protocol, Source, SourceId, parse_trace_id};
pub use stop::Stop;
