//! Finds on this machine the files that a recording names.

use std::io;
use std::path::{Component, Path, PathBuf};

use object::Object;

use super::{Kind, UsedFile, elf};
use crate::OpenOptions;
use crate::file::{Mapped, is_file};

/// Where perf keeps its cache, under a home or symfs folder.
const CACHE: &str = ".debug";
const DEBUG_ROOT: &str = "usr/lib/debug";
const VMLINUX: &str = "vmlinux";

/// A place where a file may be.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub path: PathBuf,
    /// Where a copy would have to be under a symfs folder.
    pub relative: Option<PathBuf>,
}

#[derive(Debug)]
pub(super) struct Found {
    pub path: PathBuf,
    relative: Option<PathBuf>,
    pub bytes: Mapped,
}

impl Candidate {
    pub fn open(self) -> io::Result<Found> {
        let bytes = Mapped::open(&self.path)?;
        Ok(Found { path: self.path, relative: self.relative, bytes })
    }
}

impl Found {
    pub fn verify(&self, may_grow: bool) -> crate::Result<()> {
        self.bytes.verify(may_grow).map_err(|why| crate::Error::new(&self.path, why))
    }

    pub fn used(&self) -> Option<UsedFile> {
        Some(UsedFile { relative: self.relative.clone()?, path: self.path.clone() })
    }
}

/// The places to look in.
#[derive(Debug)]
pub(crate) struct Search {
    pub(super) root: PathBuf,
    pub(super) caches: Vec<PathBuf>,
    vmlinux: Option<PathBuf>,
    /// The traced kernel's release.
    release: Option<String>,
    #[cfg(feature = "debuginfod")]
    debuginfod: Option<super::Debuginfod>,
}

impl Search {
    pub fn new(options: &OpenOptions, release: Option<String>) -> Self {
        let in_symfs = options.symfs.as_ref().map(|symfs| symfs.join(CACHE));
        Self {
            root: options.symfs.clone().unwrap_or_else(|| "/".into()),
            caches: options.buildid_dir.iter().cloned().chain(in_symfs).collect(),
            vmlinux: options.vmlinux.clone(),
            release,
            #[cfg(feature = "debuginfod")]
            debuginfod: options.debuginfod.clone(),
        }
    }

    /// The place to name when a file is nowhere.
    pub(super) fn usual_path(&self, name: &str, kind: Kind) -> PathBuf {
        match kind {
            Kind::Kernel => self.vmlinux.clone().unwrap_or_else(|| self.root.join(VMLINUX)),
            _ => confined(name).map_or_else(|| name.into(), |path| self.root.join(path)),
        }
    }

    /// The first file that has the build ID `id`, and that `accept` takes.
    pub(super) fn code_file<T>(
        &self,
        name: &str,
        kind: Kind,
        id: Option<&[u8]>,
        accept: impl Fn(Found) -> Result<T, String>,
    ) -> Result<T, String> {
        let leaf = if name.starts_with("[vdso") { "vdso" } else { "elf" };
        let mut refusal = None;
        let mut failure = None;
        let remote = std::iter::once_with(|| {
            // A kernel's code is in the file that distributions count as its debug information.
            let artifact = if kind == Kind::Kernel { "debuginfo" } else { "executable" };
            self.fetch(id, artifact).map_err(|why| failure = Some(why)).ok()?
        });
        for mut candidate in self.code_candidates(name, kind, id, leaf).chain(remote.flatten()) {
            // Under its ID, a copy cannot clash with another build of the same name.
            candidate.relative = id.map(|id| cached(id, leaf)).or(candidate.relative);
            let path = candidate.path.clone();
            let outcome = match candidate.open() {
                Err(error) if is_absence(&error) => continue,
                Err(error) => Err(error.to_string()),
                Ok(file) => id.map_or(Ok(()), |id| verify(&file, id)).and_then(|()| accept(file)),
            };
            match outcome {
                Ok(content) => return Ok(content),
                Err(why) if path == self.usual_path(name, kind) => refusal = Some(why),
                Err(why) => _ = refusal.get_or_insert(format!("{} {why}", path.display())),
            }
        }
        let why = refusal.unwrap_or_else(|| match (id, confined(name)) {
            (Some(id), _) => format!("not found, nor is any file with build ID {}", hex(id)),
            (None, Some(_)) => "not found".to_owned(),
            (None, None) => "its name leads out of the folder that is searched".to_owned(),
        });
        Err(failure.map_or(why.clone(), |failure| format!("{why} ({failure})")))
    }

    #[cfg(feature = "debuginfod")]
    fn fetch(&self, id: Option<&[u8]>, artifact: &str) -> Result<Option<Candidate>, String> {
        let Some((servers, id)) = self.debuginfod.as_ref().zip(id) else { return Ok(None) };
        Ok(servers.fetch(id, artifact)?.map(|path| Candidate { path, relative: None }))
    }

    #[cfg(not(feature = "debuginfod"))]
    fn fetch(&self, _: Option<&[u8]>, _: &str) -> Result<Option<Candidate>, String> {
        Ok(None)
    }

    fn code_candidates(
        &self,
        name: &str,
        kind: Kind,
        id: Option<&[u8]>,
        leaf: &str,
    ) -> impl Iterator<Item = Candidate> {
        let mut names = Vec::new();
        if kind != Kind::Kernel {
            names.push(name.to_owned());
            // A flat folder of files is safe when the ID tells them apart.
            names.extend(id.and(name.rsplit_once('/')).map(|(_, file)| file.to_owned()));
        } else if self.vmlinux.is_none() {
            names.push(VMLINUX.to_owned());
            names.extend(self.release.iter().flat_map(|release| {
                [
                    format!("boot/vmlinux-{release}"),
                    format!("{DEBUG_ROOT}/boot/vmlinux-{release}"),
                    format!("{DEBUG_ROOT}/boot/vmlinux-{release}.debug"),
                    format!("lib/modules/{release}/build/vmlinux"),
                    format!("{DEBUG_ROOT}/lib/modules/{release}/vmlinux"),
                ]
            }));
            names.extend(id.map(|_| "boot/vmlinux".to_owned()));
        }
        let given = self.vmlinux.clone().filter(|_| kind == Kind::Kernel);
        let given = given.map(|path| Candidate { path, relative: Some(VMLINUX.into()) });
        let named = names.into_iter().filter_map(|name| self.under_root(&name));
        given.into_iter().chain(self.in_caches(id, leaf)).chain(named)
    }

    /// The separate debug file of `file`, which was recorded as `name` and is at `path`.
    pub(super) fn debug_file(
        &self,
        name: &str,
        path: &Path,
        file: &object::File<'_>,
    ) -> Option<Found> {
        let id = file.build_id().ok().flatten().filter(|id| !id.is_empty());
        let link = debug_link(file);
        let mut candidates = self.in_caches(id, "debug");
        let mut names = vec![format!("{DEBUG_ROOT}/{name}.debug"), format!("{DEBUG_ROOT}/{name}")];
        names.extend(id.map(|id| format!("{DEBUG_ROOT}/{}.debug", by_id(id))));
        if let Some((link, _)) = link {
            let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
            let beside = confined(link).map(|link| Candidate {
                relative: confined(folder).map(|folder| folder.join(&link)),
                path: path.with_file_name(link),
            });
            candidates.extend(beside);
            names.push(format!("{folder}/{link}"));
            names.push(format!("{folder}/.debug/{link}"));
            names.push(format!("{DEBUG_ROOT}/{folder}/{link}"));
        }
        candidates.extend(names.iter().filter_map(|name| self.under_root(name)));
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let belongs = |found: &Found| match (id, link) {
            // A link can have the file's own name, and a folder has many.
            _ if real(&found.path) == real(path) => false,
            (Some(id), _) => verify(found, id).is_ok(),
            (None, link) => link.is_some_and(|(_, sum)| crc32fast::hash(&found.bytes) == sum),
        };
        let remote = std::iter::once_with(|| self.fetch(id, "debuginfo").ok()?).flatten();
        let mut found =
            candidates.into_iter().chain(remote).filter_map(|it| it.open().ok()).find(belongs)?;
        found.relative = id.map(|id| cached(id, "debug")).or(found.relative);
        Some(found)
    }

    /// The same for a `file` that the user added, which need not be below the root. The result's
    /// `relative` path is from the folder of `path`.
    pub(super) fn added_debug_file(&self, path: &Path, file: &object::File<'_>) -> Option<Found> {
        let (folder, leaf) = (path.parent()?, Path::new(path.file_name()?));
        let real = |folder: &Path| Path::new(".").join(folder).canonicalize().ok();
        let find = |search: &Self| {
            let below = || Some(real(folder)?.strip_prefix(real(&search.root)?).ok()?.join(leaf));
            let name = below().unwrap_or_else(|| leaf.to_owned());
            search.debug_file(&name.to_string_lossy(), path, file)
        };
        let at = |root: &Path| {
            Self::new(&OpenOptions { symfs: Some(root.to_owned()), ..Default::default() }, None)
        };
        let mut found = [&at(folder), &at(Path::new("/")), self].into_iter().find_map(find)?;
        found.relative = match debug_link(file).and_then(|(link, _)| confined(link)) {
            Some(link) if link == leaf => Some(Path::new(".debug").join(link)),
            link => link.or(found.relative),
        };
        Some(found)
    }

    fn under_root(&self, name: &str) -> Option<Candidate> {
        let relative = confined(name)?;
        Some(Candidate { path: self.root.join(&relative), relative: Some(relative) })
    }

    fn in_caches(&self, id: Option<&[u8]>, leaf: &str) -> Vec<Candidate> {
        let entries = id.iter().flat_map(|id| self.caches.iter().map(|root| root.join(by_id(id))));
        // Before Linux 4.8, an entry was the file itself.
        let file = |entry: PathBuf| if is_file(&entry) { entry } else { entry.join(leaf) };
        entries.map(|entry| Candidate { path: file(entry), relative: None }).collect()
    }
}

/// The name and checksum that `file` gives for its debug file.
fn debug_link<'a>(file: &object::File<'a>) -> Option<(&'a str, u32)> {
    let (name, sum) = file.gnu_debuglink().ok()??;
    Some((str::from_utf8(name).ok()?, sum))
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A recorded path as one below a root. `None` if it could lead elsewhere.
fn confined(name: &str) -> Option<PathBuf> {
    let parts = Path::new(name).components();
    let parts = parts.filter(|part| !matches!(part, Component::RootDir | Component::CurDir));
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

pub(super) fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_id(id: &[u8]) -> String {
    let (first, rest) = id.split_at(id.len().min(1));
    format!(".build-id/{}/{}", hex(first), hex(rest))
}

fn cached(id: &[u8], leaf: &str) -> PathBuf {
    Path::new(CACHE).join(by_id(id)).join(leaf)
}

/// perf keeps at most 20 bytes of an ID, and older versions pad it to that with zeros.
pub(super) fn verify(file: &Found, wanted: &[u8]) -> Result<(), String> {
    let padded = |id: &[u8]| -> [u8; 20] { std::array::from_fn(|at| *id.get(at).unwrap_or(&0)) };
    match elf::parse(&file.bytes)?.build_id().ok().flatten() {
        Some(id) if padded(id) == padded(wanted) => Ok(()),
        Some(id) => Err(format!("has build ID {}, but {} was recorded", hex(id), hex(wanted))),
        None => Err(format!("has no build ID, but {} was recorded", hex(wanted))),
    }
}
