//! Files of code in memory. They are mapped, since a trace touches little of a large image.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use memmap2::{Mmap, MmapOptions};

#[cfg(unix)]
use super::bus_errors::Guard;
use super::{CHANGED, Opened, SHRANK, open_regular};

/// The bytes of a file. If it is changed meanwhile, they are wrong, and [`Self::verify`] says so.
#[derive(Debug)]
pub(crate) struct Mapped {
    /// Comes first, so that it has gone before the addresses are free for another use.
    #[cfg(unix)]
    guard: Guard,
    bytes: Mmap,
    /// The file on disk, which can be a bundle, and how it was.
    on_disk: (PathBuf, Metadata),
}

impl Mapped {
    #[allow(unsafe_code)]
    pub fn open(path: &Path) -> io::Result<Self> {
        let Opened { file, offset, len, on_disk } = open_regular(path)?;
        let len = len.try_into().map_err(io::Error::other)?;
        // SAFETY: the mapping is read-only, and nothing relies on its bytes being well formed.
        // Pages that the file loses read as zeros: see `bus_errors`. Windows lets it lose none.
        let bytes = unsafe { MmapOptions::new().offset(offset).len(len).map(&file) }?;
        Ok(Self {
            #[cfg(unix)]
            guard: Guard::new(&bytes),
            bytes,
            on_disk,
        })
    }

    /// Whether any mapped file is known to have lost pages. This makes no system call.
    pub fn is_any_lost() -> bool {
        #[cfg(unix)]
        return Guard::is_any_hit();
        #[cfg(not(unix))]
        false
    }

    /// Fails if the bytes may not all be those that the file had when it was opened.
    pub fn verify(&self, may_grow: bool) -> Result<(), &'static str> {
        let (path, then) = &self.on_disk;
        // A file that was deleted, or replaced by another, lives on in the mapping.
        let now = fs::metadata(path).ok().filter(|now| is_same_file(now, then));
        match now {
            Some(now) if now.len() < then.len() => Err(SHRANK),
            Some(now) if !may_grow && now.modified().ok() != then.modified().ok() => Err(CHANGED),
            #[cfg(unix)]
            _ if self.guard.is_hit() => Err("shrank or became unreadable while being read"),
            _ => Ok(()),
        }
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(unix)]
fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Elsewhere, a file that is mapped cannot be replaced.
#[cfg(not(unix))]
fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
    true
}
