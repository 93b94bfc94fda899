//! `libopencsd_c_api`: OpenCSD's C API on the cstrace engine. The headers in `include/` are its
//! reference, and it has no Rust interface.
//!
//! | Module | Job |
//! |---|---|
//! | `ffi` | the exported functions, and all `unsafe` code |
//! | `tree` | feeds each source's decoder, and pauses when the client says wait |
//! | `memory` | reads code from the client, and notices when it changes |
//! | `log` | the one log of the process |

#![cfg(unix)]

mod codes;
#[allow(unsafe_code)]
mod ffi;
mod log;
mod memory;
mod tree;

use cstrace_capture::lock;

/// `OCSD_VER_NUM`.
const VERSION: u32 = 0x01_08_00;
