//! A recording appears whole or not at all, and destroys nothing but the one before last.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::At;
use crate::Result;
use crate::error::refuse_if;

/// A recording in the making, in a private folder beside its final place.
pub struct Output {
    path: PathBuf,
    old: PathBuf,
    scratch: TempDir,
}

impl Output {
    /// `program` is what will be traced, which the recording must not replace.
    pub fn new(path: &Path, program: Option<&Path>) -> Result<Self> {
        const ELSEWHERE: &str = "give -o another name";
        refuse_if(path == Path::new("-"), "standard output belongs to the command", ELSEWHERE)?;
        // Without its final slash, a folder's name can take a suffix.
        let path: PathBuf = path.components().collect();
        let old = path.with_added_extension("old");
        let program = program.and_then(|program| program.canonicalize().ok());
        for taken in [&path, &old].into_iter().filter(|path| path.exists()) {
            let name = taken.display();
            let is_program = program.is_some() && taken.canonicalize().ok() == program;
            refuse_if(is_program, format!("{name} is the traced program"), ELSEWHERE)?;
            let is_recording = taken.is_file()
                || ["snapshot.ini", "kcore_dir"].iter().any(|mark| taken.join(mark).exists());
            refuse_if(!is_recording, format!("{name} exists and is no recording"), ELSEWHERE)?;
        }
        let parent = path.parent().filter(|parent| *parent != Path::new(""));
        let parent = parent.unwrap_or(Path::new("."));
        refuse_if(!parent.is_dir(), format!("{} is not a folder", parent.display()), ELSEWHERE)?;
        let scratch = tempfile::Builder::new()
            .prefix(".cstrace-")
            .tempdir_in(parent)
            .map_err(|error| error.kind())
            .at(&path)?;
        Ok(Self { path, old, scratch })
    }

    /// The file or folder to create.
    pub fn draft(&self) -> PathBuf {
        self.scratch.path().join("recording")
    }

    /// Gives the draft its name.
    pub fn publish(self) -> Result<()> {
        if self.path.symlink_metadata().is_ok() {
            if self.old.symlink_metadata().is_ok() {
                // It goes when the scratch folder does.
                fs::rename(&self.old, self.scratch.path().join("oldest")).at(&self.old)?;
            }
            fs::rename(&self.path, &self.old).at(&self.old)?;
        }
        fs::rename(self.draft(), &self.path).at(&self.path)
    }
}
