//! How every crate here takes a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison. The panic behind it reaches the caller when its thread is joined, or the state
/// is whole after every statement.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
