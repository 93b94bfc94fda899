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

use std::sync::{Mutex, MutexGuard, PoisonError};

/// `OCSD_VER_NUM`.
const VERSION: u32 = 0x01_08_00;

/// Locks state that is whole after every statement, so that a panic cannot have spoilt it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
