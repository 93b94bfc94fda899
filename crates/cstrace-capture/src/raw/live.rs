//! Trace that is decoded as it arrives.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{InFile, Result};
use crate::lock;

/// A pipe or a device. It can be read only once.
pub(crate) struct Live {
    path: PathBuf,
    reader: Mutex<Box<dyn Read + Send>>,
    len: AtomicU64,
}

impl Live {
    pub(super) fn new(path: &Path, reader: impl Read + Send + 'static) -> Self {
        Self { path: path.to_owned(), reader: Mutex::new(Box::new(reader)), len: AtomicU64::new(0) }
    }

    /// How much has been read.
    pub fn len(&self) -> u64 {
        self.len.load(Ordering::Relaxed)
    }

    /// Waits for any bytes at all. There are none only at the end.
    pub fn read<'a>(&self, into: &'a mut [u8]) -> Result<&'a [u8]> {
        let mut reader = lock(&self.reader);
        let bytes = read_some(&mut *reader, into).in_file(&self.path)?;
        self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}

pub(super) fn read_some<'a>(from: &mut dyn Read, into: &'a mut [u8]) -> io::Result<&'a [u8]> {
    loop {
        match from.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read.map(|len| &into[..len]),
        }
    }
}

impl fmt::Debug for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live").field("path", &self.path).finish_non_exhaustive()
    }
}
