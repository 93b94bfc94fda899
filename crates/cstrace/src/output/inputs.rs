//! Keeps an output from replacing what it is made from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::{Capture, Error};

/// The files that no output may replace.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    files: BTreeSet<PathBuf>,
    /// Captures that are folders.
    folders: BTreeSet<PathBuf>,
}

impl Inputs {
    /// The trace, descriptions and code of `capture`. Code that has to be searched for, and debug
    /// files, count once they were read.
    pub fn of(capture: &Capture) -> Self {
        let mut inputs = Self::default();
        inputs.add_capture(capture);
        inputs
    }

    /// Adds what [`Self::of`] has.
    pub fn add_capture(&mut self, capture: &Capture) {
        let path = capture.path();
        self.add(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
        let is_index = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("ini"));
        let real = path.canonicalize().ok();
        self.folders.extend(if is_index {
            real.and_then(|real| Some(real.parent()?.to_owned()))
        } else {
            real
        });
        let trace: BTreeSet<_> =
            capture.buffers().iter().flat_map(|buffer| buffer.files()).collect();
        trace.into_iter().for_each(|file| self.add(file));
        capture.images().iter().for_each(|image| self.add(image.expected_path()));
        capture.files_used().iter().for_each(|file| self.add(&file.path));
        capture.debug_files().for_each(|file| self.add(file));
    }

    /// Adds one file.
    pub fn add(&mut self, path: &Path) {
        self.files.extend(path.canonicalize());
    }

    /// Adds what `other` has.
    pub fn merge(&mut self, other: &Self) {
        self.files.extend(other.files.iter().cloned());
        self.folders.extend(other.folders.iter().cloned());
    }

    /// Fails if the output `path` is one of them. [`OutputFile::create`](super::OutputFile::create)
    /// does this itself. Do it again if code was first looked for after that.
    pub fn spare(&self, path: &Path) -> Result<(), Error> {
        match path.canonicalize().is_ok_and(|real| self.has(&real) && !real.is_dir()) {
            true => {
                Err(Error::new(path, "is an input, and was left as it is: name another output"))
            }
            false => Ok(()),
        }
    }

    fn has(&self, real: &Path) -> bool {
        let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let describes = name.ends_with(".ini") || name == "data" || name.starts_with("data.");
        self.files.contains(real)
            || describes && real.ancestors().skip(1).any(|folder| self.folders.contains(folder))
    }
}
