//! Bundles: a tar archive of a capture and the code that it needs.
//!
//! Nothing is ever unpacked, so no entry can escape. While a bundle is open, its members are
//! read in place under paths that go on from the archive's: `run.tar/symfs/bin/ls`.

mod manifest;
mod pack;
mod raw;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

pub use pack::Packed;

use crate::error::{Error, InFile, Result};
use crate::file::{CHANGED, Opened, Version, open_regular};
use crate::{Capture, OpenOptions, lock};
use manifest::Manifest;

const MANIFEST: &str = "cstrace-bundle.json";
const SYMFS: &str = "symfs";

/// Far more than any system has files of code.
const MOST_MEMBERS: usize = 1 << 20;
const MOST_MANIFEST_BYTES: u64 = 1 << 20;

/// The open bundles. Only paths reach the code that finds images, so this is their mount table.
static OPEN: Mutex<Vec<Weak<Bundle>>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(crate) struct Bundle {
    path: PathBuf,
    /// That of the archive in which the members were found.
    version: Version,
    /// Each member's offset and length.
    members: BTreeMap<PathBuf, (u64, u64)>,
    /// The user's symfs, which supplies what the bundle's lacks.
    more_files: Option<PathBuf>,
}

/// Whether `path` is a bundle: a tar archive whose first file is the manifest.
pub(crate) fn is_bundle(path: &Path) -> bool {
    let mut header = [0; 512];
    let read = open_regular(path).and_then(|file| file.reader()?.read_exact(&mut header));
    read.is_ok()
        && tar::Header::from_byte_slice(&header).path_bytes().ends_with(MANIFEST.as_bytes())
}

pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<Capture> {
    let archive = Opened::on_disk(path).in_file(path)?;
    let version = archive.version();
    let members =
        index(archive).map_err(|why| Error::new(path, format!("is a damaged bundle: {why}")))?;
    let bundle = Arc::new(Bundle {
        path: path.to_owned(),
        version,
        members,
        more_files: options.symfs.clone(),
    });
    let mut open = lock(&OPEN);
    open.retain(|bundle| bundle.strong_count() != 0);
    open.push(Arc::downgrade(&bundle));
    drop(open);

    let mut text = Vec::new();
    let manifest = open_regular(&path.join(MANIFEST)).and_then(Opened::reader).in_file(path)?;
    manifest.take(MOST_MANIFEST_BYTES).read_to_end(&mut text).in_file(path)?;
    let (inner, options) =
        Manifest::parse(&text).and_then(|it| it.apply(path, options)).in_file(path)?;
    if is_bundle(&inner) {
        return Err(Error::new(path, "is a damaged bundle: it holds another"));
    }
    let mut capture = Capture::open(inner, &options)?;
    (capture.path, capture.code.bundle) = (path.to_owned(), Some(bundle));
    Ok(capture)
}

fn index(archive: Opened) -> io::Result<BTreeMap<PathBuf, (u64, u64)>> {
    let Opened { file, len: size, .. } = archive;
    let mut members = BTreeMap::new();
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        let (offset, len) = (entry.raw_file_position(), entry.size());
        if offset.saturating_add(len) > size {
            return Err(io::Error::other("it is cut short"));
        }
        if members.len() == MOST_MEMBERS {
            return Err(io::Error::other(format!("it has over {MOST_MEMBERS} members")));
        }
        // Links and devices are not followed.
        if let Some(name) = inside(&entry.path()?).filter(|_| entry.header().entry_type().is_file())
        {
            members.insert(name, (offset, len));
        }
    }
    Ok(members)
}

/// `path` in its plain form. `None` if it is absolute or leads upwards.
fn inside(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// The open bundle that `path` leads into, and the rest of the path.
fn holder(path: &Path) -> Option<(Arc<Bundle>, PathBuf)> {
    let open = lock(&OPEN);
    open.iter().rev().filter_map(Weak::upgrade).find_map(|bundle| {
        let member = inside(path.strip_prefix(&bundle.path).ok()?)?;
        (member != Path::new("")).then_some((bundle, member))
    })
}

/// Whether `path` leads into an open bundle.
pub(crate) fn holds(path: &Path) -> bool {
    holder(path).is_some()
}

/// Opens `path` if it leads into an open bundle.
pub(crate) fn open_member(path: &Path) -> Option<io::Result<Opened>> {
    let (bundle, member) = holder(path)?;
    Some(match (bundle.members.get(&member), &bundle.more_files, member.strip_prefix(SYMFS)) {
        (Some(&(offset, len)), ..) => Opened::on_disk(&bundle.path).and_then(|whole| {
            match whole.version() == bundle.version {
                true => whole.part(offset, len),
                false => Err(io::Error::other(CHANGED)),
            }
        }),
        (None, Some(folder), Ok(rest)) => open_regular(&folder.join(rest)),
        _ => Err(io::Error::new(io::ErrorKind::NotFound, "not in the bundle")),
    })
}

/// What is directly in `folder`, if that is in an open bundle.
pub(crate) fn entries(folder: &Path) -> Option<Vec<PathBuf>> {
    let (bundle, inner) = holder(folder)?;
    let below = bundle
        .members
        .range(inner.clone()..)
        .map_while(|(member, _)| member.strip_prefix(&inner).ok());
    let mut entries: Vec<_> =
        below.filter_map(|rest| Some(folder.join(rest.iter().next()?))).collect();
    entries.dedup();
    Some(entries)
}
