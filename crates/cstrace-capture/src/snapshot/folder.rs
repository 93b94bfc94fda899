//! The files that a snapshot names, which is often done on Windows.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::INDEX;
use crate::{bundle, file};

/// Stands for a name that leads out of a bundle.
const NOWHERE: &str = "(outside the bundle)";

/// How much of the end of a foreign path is looked for in the folder.
const DEEPEST: usize = 8;

/// The folder that a snapshot's paths are relative to.
#[derive(Clone, Copy)]
pub(crate) struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    /// Where the file called `name` is, or else where it should be.
    pub fn file(self, name: &str) -> PathBuf {
        let name = name.replace('\\', "/");
        let mut exact = self.0.join(&name);
        let mut is_foreign = matches!(name.as_bytes(), [_, b':', b'/', ..] | [b'/', b'/', ..]);
        // A bundle can come from anyone, and must not reach this machine's files.
        let is_bundled = bundle::holds(&self.0.join(INDEX));
        let is_allowed = |path: &Path| !is_bundled || bundle::holds(path);
        if !is_allowed(&exact) {
            (exact, is_foreign) = (self.0.join(NOWHERE), true);
        }
        if file::is_file(&exact) || name.starts_with('/') && !is_foreign {
            return exact;
        }
        // If the path is of the machine that wrote the snapshot, the file came along.
        let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let tails =
            if is_foreign { parts.len().saturating_sub(DEEPEST)..parts.len() } else { 0..1 };
        let mut paths = tails.filter_map(|from| self.in_any_case(&parts[from..]));
        paths.find(|path| is_allowed(path) && file::is_file(path)).unwrap_or(exact)
    }

    /// `None` if nothing has such a name, or if several things do.
    fn in_any_case(self, parts: &[&str]) -> Option<PathBuf> {
        parts.iter().try_fold(self.0.to_owned(), |folder, &part| {
            if part == ".." {
                return Some(folder.join(part));
            }
            let lower = |name: &OsStr| name.to_string_lossy().to_lowercase();
            let (listed, wanted) = (file::entries(&folder.join(".")), part.to_lowercase());
            let mut names = listed.iter().filter_map(|path| path.file_name());
            if names.clone().any(|name| name == part) {
                return Some(folder.join(part));
            }
            let name = names.find(|name| lower(name) == wanted)?;
            names.all(|name| lower(name) != wanted).then(|| folder.join(name))
        })
    }
}
