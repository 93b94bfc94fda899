//! What a binary is, whichever capture it appears in.

use std::fmt;
use std::sync::Arc;

use cstrace_capture::{Image, ImageKind};
use object::{Object, ObjectKind, ObjectSection};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Binary;
use crate::symbols::{Segment, Symbols};

/// Names a binary in every capture: its build ID in hex, or else `xxh3-` and a digest of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BinaryId(Arc<str>);

impl BinaryId {
    /// The ID of a capture's file.
    pub fn of(image: &Image) -> Self {
        let bytes = image.bytes().unwrap_or_default();
        match image.kind() {
            // The kernel and its modules share this file, and their offsets in it are of one boot.
            ImageKind::KernelCore => {
                Self::digest(XxHash3_64::oneshot(image.name().as_bytes()), bytes)
            }
            _ => Self::of_file(image.build_id(), bytes),
        }
    }

    /// The same, unless there is neither a file nor a recorded build ID to tell.
    pub fn if_known(image: &Image) -> Option<Self> {
        (image.recorded_build_id().is_some() || image.bytes().is_ok()).then(|| Self::of(image))
    }

    /// Takes only what could be an ID, since one can become part of a file's name.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("xxh3-").unwrap_or(text);
        let is_hex = digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && !digits.is_empty()).then(|| Self(text.into()))
    }

    pub(crate) fn of_file(build_id: Option<&[u8]>, bytes: &[u8]) -> Self {
        match build_id.filter(|id| id.iter().any(|&byte| byte != 0)) {
            Some(id) => {
                Self(id.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
            }
            None => Self::digest(0, bytes),
        }
    }

    fn digest(seed: u64, bytes: &[u8]) -> Self {
        Self(format!("xxh3-{:016x}", XxHash3_64::oneshot_with_seed(seed, bytes)).into())
    }

    pub(crate) fn is_build_id(&self) -> bool {
        !self.0.starts_with("xxh3-")
    }

    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BinaryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How a binary was linked, which decides the addresses that other tools know its code by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Linking {
    /// For fixed addresses. A kernel counts as this.
    Fixed,
    /// As a shared library or a position-independent executable.
    PositionIndependent,
    /// As a kernel module.
    Module,
    /// It is no linker's output, but a copy of memory or code made at run time.
    #[default]
    None,
}

impl Binary {
    /// A binary in which nothing has run yet.
    pub(super) fn new(name: &str, kind: ImageKind, bytes: &[u8]) -> Self {
        let file = object::File::parse(bytes).ok();
        let linking = match (kind, file.as_ref().map(Object::kind)) {
            (ImageKind::KernelCore, _) => Linking::None,
            (ImageKind::Kernel, _) | (_, Some(ObjectKind::Executable)) => Linking::Fixed,
            (_, Some(ObjectKind::Dynamic)) => Linking::PositionIndependent,
            (_, Some(ObjectKind::Relocatable)) => Linking::Module,
            _ => Linking::None,
        };
        let text = || {
            let (offset, size) = file.as_ref()?.section_by_name(".text")?.file_range()?;
            Some(Segment { address: 0, offset, size, executable: true })
        };
        let segments = match linking {
            Linking::None => Vec::new(),
            Linking::Module => text().into_iter().collect(),
            _ => Symbols::new(bytes, None).segments().to_vec(),
        };
        Self { name: name.to_owned(), linking, segments, ..Self::default() }
    }
}
