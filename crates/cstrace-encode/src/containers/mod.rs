//! The files that carry trace from a recorder to a decoder. Only [`save`] does I/O.

pub mod elf;
pub mod perf;
pub mod snapshot;

use std::path::Path;
use std::{fs, io};

/// Writes the `files` of a snapshot or a recording below `folder`, and makes the folders for them.
pub fn save(folder: impl AsRef<Path>, files: &[(String, Vec<u8>)]) -> io::Result<()> {
    files.iter().try_for_each(|(name, bytes)| {
        let path = folder.as_ref().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, bytes)
    })
}
