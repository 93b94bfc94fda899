//! ELF files as code.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use object::{Architecture, FileFlags, Object, ObjectSegment, SegmentFlags, elf};

use super::{Image, Images, Mapping, Search};
use crate::error::{Error, InFile, Result};

/// An ELF file that the user adds, written `FILE[@ADDRESS]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElfOption {
    /// The file.
    pub path: PathBuf,
    /// Where its lowest segment was loaded, if not where it was linked for.
    pub address: Option<u64>,
}

impl FromStr for ElfOption {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // An `@` can also be part of a file's name.
        match text.rsplit_once('@') {
            Some((path, address)) if !std::path::Path::new(text).exists() => {
                let address = crate::snapshot::number(address)?;
                Ok(Self { path: path.into(), address: Some(address) })
            }
            _ => Ok(Self { path: text.into(), address: None }),
        }
    }
}

impl ElfOption {
    /// Adds the file to `images`, and gives a mapping for each executable segment.
    pub(crate) fn load(&self, search: &Arc<Search>, images: &mut Images) -> Result<Vec<Mapping>> {
        let image = Image::added(search, &self.path);
        let file = parse(image.bytes().in_file(&self.path)?).in_file(&self.path)?;
        let linked = file.segments().map(|segment| segment.address()).min().unwrap_or(0);
        let shift = self.address.unwrap_or(linked).wrapping_sub(linked);
        let segments: Vec<_> = file
            .segments()
            .filter(is_executable)
            .map(|segment| (segment.address().wrapping_add(shift), segment.file_range()))
            .collect();
        if segments.is_empty() {
            return Err(Error::new(&self.path, "has no executable segment: is it linked?"));
        }
        let file = images.add(image);
        let mapping = |(start, (offset, len)): (u64, (u64, u64))| Mapping {
            start,
            end: start.saturating_add(len),
            image: images.place(file, start, offset),
        };
        Ok(segments.into_iter().map(mapping).collect())
    }
}

pub(super) fn is_executable(segment: &object::Segment<'_, '_>) -> bool {
    matches!(segment.flags(), SegmentFlags::Elf { p_flags, .. } if p_flags.contains(elf::PF_X))
}

/// Parses an ELF file whose instructions are Arm's, and little-endian as they are in BE8.
pub(super) fn parse(bytes: &[u8]) -> Result<object::File<'_>, String> {
    let file = object::File::parse(bytes).map_err(|error| format!("not an ELF file ({error})"))?;
    match (file.architecture(), file.flags()) {
        (Architecture::Arm, FileFlags::Elf { e_flags, .. })
            if !file.is_little_endian() && !e_flags.contains(elf::EF_ARM_BE8) =>
        {
            Err("has big-endian instructions (BE32), which are not supported".to_owned())
        }
        (Architecture::Arm | Architecture::Aarch64 | Architecture::Aarch64_Ilp32, _) => Ok(file),
        (other, _) => Err(format!("is code for {other:?}, not for Arm")),
    }
}
