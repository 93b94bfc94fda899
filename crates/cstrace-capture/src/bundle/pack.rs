//! Writes a bundle.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use super::manifest::{Elf, Manifest, VERSION};
use super::{MANIFEST, SYMFS, inside};
use crate::error::{Error, InFile, Result};
use crate::file::{SHRANK, open_regular};
use crate::{Capture, Container, ElfOption, ImageKind, OpenOptions, perf, snapshot};

const CAPTURE: &str = "capture";

/// What will go into a bundle.
#[derive(Debug)]
pub struct Packed {
    manifest: Manifest,
    /// Each member's name, and the file that it is a copy of.
    pub members: BTreeMap<PathBuf, PathBuf>,
}

impl Capture {
    /// Chooses the capture's own files, and the code and debug information that decoding has
    /// read. So decode all of it first. `options` are those that it was opened with.
    pub fn pack(&self, options: &OpenOptions) -> Result<Packed> {
        if self.code.bundle.is_some() {
            return Err(Error::new(&self.path, "is a bundle already"));
        }
        if self.path == Path::new("-") {
            return Err(Error::new(
                Path::new("standard input"),
                "cannot be packed: save it to a file",
            ));
        }
        let mut members = BTreeMap::new();
        let capture = self.own_files(&mut members)?;
        self.images()
            .iter()
            .filter(|image| image.was_read())
            .for_each(|image| _ = image.debug_bytes());
        for used in self.files_used() {
            // A recording's own kcore is trusted where one from elsewhere is checked.
            let home = if used.path == self.path.join(&used.relative) { CAPTURE } else { SYMFS };
            members.insert(Path::new(home).join(used.relative), used.path);
        }
        let mut given = 0;
        let mut elf = |option: &ElfOption| {
            let image = self
                .images()
                .iter()
                .rfind(|image| image.was_read() && image.path() == option.path)?;
            given += 1;
            let folder = format!("elf/{given}");
            let member =
                format!("{folder}/{}", option.path.file_name().unwrap_or_default().display());
            let debug = image.debug_used();
            members.extend(debug.map(|it| (Path::new(&folder).join(it.relative), it.path)));
            members.insert(member.clone().into(), option.path.clone());
            Some(Elf { member, address: option.address })
        };
        let manifest = Manifest {
            version: VERSION,
            capture,
            elfs: options.elfs.iter().filter_map(&mut elf).collect(),
            guest_vmlinux: options.guest_vmlinux.as_ref().and_then(elf),
            trust_timestamps: options.trust_timestamps,
            raw: (!options.raw.is_empty()).then(|| (&options.raw).into()),
        };
        Ok(Packed { manifest, members })
    }

    /// Adds the capture's own files, and returns the name that it opens by.
    fn own_files(&self, members: &mut BTreeMap<PathBuf, PathBuf>) -> Result<String> {
        let (folder, files, name) = if self.container == Container::Snapshot {
            let index = snapshot::index_in(&self.path).unwrap_or_else(|| self.path.clone());
            let mut files = snapshot::descriptions(&index)?;
            let extents = self.buffers.iter().flat_map(|buffer| &buffer.extents);
            files.extend(extents.map(|extent| extent.file.path.clone()));
            let dumps = self
                .images()
                .iter()
                .filter(|image| image.kind() == ImageKind::Dump && image.was_read());
            files.extend(dumps.map(|image| image.path().to_owned()));
            (index.parent().map(Path::to_owned), files, index.file_name().map(PathBuf::from))
        } else if self.path.is_dir() {
            (Some(self.path.clone()), vec![self.path.join(perf::DATA)], None)
        } else {
            (
                self.path.parent().map(Path::to_owned),
                vec![self.path.clone()],
                self.path.file_name().map(PathBuf::from),
            )
        };
        for file in files {
            let Some(member) =
                file.strip_prefix(folder.as_deref().unwrap_or(&self.path)).ok().and_then(inside)
            else {
                return Err(Error::new(
                    &file,
                    "is outside the snapshot's folder: move it in to pack it",
                ));
            };
            members.insert(Path::new(CAPTURE).join(member), file);
        }
        Ok(name.map_or(CAPTURE.to_owned(), |name| format!("{CAPTURE}/{}", name.display())))
    }
}

impl Packed {
    /// Writes the archive to `out`, which errors call `path`. Equal files give equal bytes.
    pub fn write(&self, path: &Path, out: impl Write) -> Result<()> {
        let mut archive = tar::Builder::new(out);
        let mut append = |name: &Path, len: u64, bytes: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(len);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, bytes).in_file(path)
        };
        let manifest = serde_json::to_vec_pretty(&self.manifest).in_file(path)?;
        append(Path::new(MANIFEST), manifest.len() as u64, &mut &manifest[..])?;
        for (name, original) in &self.members {
            let mut file =
                open_regular(original).and_then(|file| file.reader()).in_file(original)?;
            append(name, file.limit(), &mut file)?;
            if file.limit() != 0 {
                return Err(Error::new(original, SHRANK));
            }
        }
        archive.into_inner().and_then(|mut out| out.flush()).in_file(path)
    }
}
