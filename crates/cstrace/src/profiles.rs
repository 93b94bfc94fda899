//! The steps from a capture to a compiler's profiles.

use std::path::{Path, PathBuf};

use crate::analysis::counts::{Counted, Counts, Linking};
use crate::analysis::export::{self, Profile};
use crate::output::{Inputs, OutputFile, OutputFolder};
use crate::{Capture, Error};

/// The kernel's ELF file if the user gave one, which is read when it is first needed.
#[derive(Debug, Default)]
pub struct Vmlinux {
    path: Option<PathBuf>,
    bytes: Vec<u8>,
}

impl Vmlinux {
    /// Reads nothing yet.
    pub fn new(path: Option<&Path>) -> Self {
        Self { path: path.map(Path::to_owned), bytes: Vec::new() }
    }

    /// Counts a kernel that was decoded against a kcore as this file, which a compiler knows.
    pub fn relink(
        &mut self,
        counted: &mut Counted,
        capture: &Capture,
        inputs: &mut Inputs,
    ) -> Result<(), Error> {
        let Some(path) = self.path.as_deref().filter(|_| counted.has_live_kernel(capture)) else {
            return Ok(());
        };
        if self.bytes.is_empty() {
            self.bytes = std::fs::read(path).map_err(|error| Error::new(path, error))?;
        }
        inputs.add(path);
        let relinked = counted.relink_kernel(capture, &path.to_string_lossy(), &self.bytes);
        relinked.map_err(|why| Error::new(path, why))
    }
}

/// One binary's profile.
#[derive(Debug)]
pub struct Written {
    /// Its file.
    pub path: PathBuf,
    /// Why a compiler cannot use it.
    pub warning: Option<String>,
}

/// Writes a profile for each binary in `folder`. None appears until all are whole.
pub fn write(
    counts: &Counts,
    format: Profile,
    folder: &Path,
    inputs: &Inputs,
) -> Result<Vec<Written>, Error> {
    let made = OutputFolder::create(folder)?;
    let (mut files, mut written) = (Vec::new(), Vec::new());
    for (id, name) in export::file_names(counts) {
        let path = folder.join(&name);
        let mut file = OutputFile::create(&path, inputs)?;
        format.write(counts, id, &mut file).map_err(|error| file.blame(error))?;
        files.push(file.close()?);
        let warning = (counts.binaries()[id].linking == Linking::None).then(|| format!(
            "{name} has offsets in raw code: a compiler needs the ELF file, given with --elf or --vmlinux"
        ));
        written.push(Written { path, warning });
    }
    made.publish(files)?;
    Ok(written)
}
