//! Ends a decode from another thread.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Stop>> = const { RefCell::new(None) };
}

/// A request to give up, which clones share. It reaches every kind of decode, whatever makes it.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Runs `work`. After a [request](Self::request), each decode that it starts on this thread
    /// fails at its next segment.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Stop>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Makes the request.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails, in the name of `path`, if the request has been made.
    pub fn check(&self, path: &Path) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::new(path, "decoding was stopped")),
            false => Ok(()),
        }
    }

    /// That of this thread, or else one that nobody can request.
    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }
}
