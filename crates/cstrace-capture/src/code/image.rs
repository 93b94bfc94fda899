//! Files of code, found and opened when first needed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use object::Object;

use super::layout::Layout;
use super::search::{Candidate, Found, Search};
use super::{Kcore, elf, jitdump};

/// What an image's file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageKind {
    /// Any bytes.
    Dump,
    /// An ELF program or library.
    Elf,
    /// A kernel's ELF file, which lacks the patches that the kernel made to itself.
    Kernel,
    /// A kernel module's relocatable ELF file. Its symbols count from their sections.
    Module,
    /// An ELF core with the live code of a kernel and its modules.
    KernelCore,
    /// A jitdump.
    Jit,
    /// None: no file held the code, or which one did cannot be told.
    Unavailable,
}

/// A name for some code, from outside any ELF symbol table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its offset in the image's file, as [`Capture::locate`](crate::Capture::locate) gives.
    pub offset: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Its name.
    pub name: String,
}

/// A file that was read for a capture.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsedFile {
    /// The path under a symfs folder at which it would be found. It never leaves that folder.
    pub relative: PathBuf,
    /// Where it is on this machine.
    pub path: PathBuf,
}

/// How an image's file is found.
#[derive(Debug)]
enum Origin {
    /// It is at the image's path.
    Given,
    /// The same, but the user added it, and its debug file is searched for.
    Added(Arc<Search>),
    /// By name and build ID. A kernel's positions count from the symbol `anchor`.
    Recorded { search: Arc<Search>, anchor: Option<String> },
    /// It is these addresses of a kcore.
    Core(Arc<Kcore>, Range<u64>),
    /// It is not, for this reason.
    Nowhere(&'static str),
}

#[derive(Debug)]
struct Content {
    file: Found,
    layout: Layout,
}

/// A file of code that a capture names.
#[derive(Debug)]
pub struct Image {
    name: String,
    path: PathBuf,
    kind: ImageKind,
    recorded_id: Option<Vec<u8>>,
    origin: Origin,
    content: OnceLock<Result<Content, String>>,
    debug: OnceLock<Option<Found>>,
    symbols: OnceLock<Vec<Symbol>>,
    was_read: AtomicBool,
}

impl Image {
    pub(crate) fn new(name: &str, path: PathBuf, kind: ImageKind) -> Self {
        let (recorded_id, content, debug, symbols, was_read) = Default::default();
        let (name, origin) = (name.to_owned(), Origin::Given);
        Self { name, path, kind, recorded_id, origin, content, debug, symbols, was_read }
    }

    /// The file that a recording calls `name`.
    pub(crate) fn recorded(
        search: &Arc<Search>,
        name: &str,
        kind: ImageKind,
        recorded_id: Option<&[u8]>,
        anchor: Option<&str>,
    ) -> Self {
        Self {
            origin: Origin::Recorded { search: search.clone(), anchor: anchor.map(str::to_owned) },
            recorded_id: recorded_id.map(<[u8]>::to_vec),
            ..Self::new(name, search.usual_path(name, kind), kind)
        }
    }

    pub(super) fn added(search: &Arc<Search>, path: &Path) -> Self {
        let image = Self::new(&path.to_string_lossy(), path.to_owned(), ImageKind::Elf);
        Self { origin: Origin::Added(search.clone()), ..image }
    }

    pub(super) fn in_core(name: &str, core: &Arc<Kcore>, addresses: Range<u64>) -> Self {
        let image = Self::new(name, core.code.path.clone(), ImageKind::KernelCore);
        Self { origin: Origin::Core(core.clone(), addresses), ..image }
    }

    pub(crate) fn unavailable(name: &str, why: &'static str) -> Self {
        Self {
            origin: Origin::Nowhere(why),
            ..Self::new(name, name.into(), ImageKind::Unavailable)
        }
    }

    /// What the capture calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its file is.
    pub fn kind(&self) -> ImageKind {
        self.kind
    }

    /// Where it is on this machine, or else where it was expected.
    pub fn path(&self) -> &Path {
        self.content().map_or(&self.path, |content| &content.file.path)
    }

    /// Where it was expected. Unlike [`Self::path`], this starts no search.
    pub fn expected_path(&self) -> &Path {
        &self.path
    }

    /// The build ID in its file, or else the one that the capture wants.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf().and_then(|file| file.build_id().ok()?).or(self.recorded_build_id())
    }

    /// The build ID that the capture states, which any file that is used has.
    pub fn recorded_build_id(&self) -> Option<&[u8]> {
        self.recorded_id.as_deref()
    }

    /// The file's bytes, or why they cannot be used.
    pub fn bytes(&self) -> Result<&[u8], &str> {
        self.content().map(|content| &content.file.bytes[..])
    }

    /// The separate ELF file with its debug information, if it has none itself and one is found.
    pub fn debug_bytes(&self) -> Option<&[u8]> {
        let find = || {
            let file = self.elf().filter(|file| !file.has_debug_symbols())?;
            match &self.origin {
                Origin::Recorded { search, .. } => {
                    search.debug_file(&self.name, self.path(), &file)
                }
                Origin::Added(search) => search.added_debug_file(self.path(), &file),
                Origin::Given | Origin::Core(..) | Origin::Nowhere(_) => None,
            }
        };
        self.debug.get_or_init(find).as_ref().map(|found| &found.bytes[..])
    }

    /// The names from kallsyms or a jitdump, by ascending offset. Other images have none.
    pub fn extra_symbols(&self) -> &[Symbol] {
        self.symbols.get_or_init(|| match (&self.origin, self.kind) {
            (Origin::Core(core, addresses), _) => core.symbols(addresses),
            (_, ImageKind::Jit) => jitdump::symbols(self.bytes().unwrap_or_default()),
            _ => Vec::new(),
        })
    }

    /// What to do when code in it is missing or does not match the trace.
    pub fn advice(&self) -> &'static str {
        match (self.kind, self.bytes().is_ok()) {
            (ImageKind::Unavailable, _) => "",
            (ImageKind::Kernel, false) => {
                "Record with --kcore, or supply the kernel with --vmlinux."
            }
            (ImageKind::Kernel, true) => "A kernel patches its own code. Record with --kcore.",
            (ImageKind::Module, _) => {
                "A module's file does not say where its calls go. Record with --kcore."
            }
            (ImageKind::KernelCore, _) => {
                "The kernel's code changed during the recording, and no record says how."
            }
            (ImageKind::Jit, _) => {
                "Supply the whole jitdump with --symfs. Code that is patched in place is not in it."
            }
            (ImageKind::Elf, false) if self.name.starts_with("[vdso") => {
                "Supply the traced machine's ~/.debug, where perf saved it, with --buildid-dir."
            }
            (_, false) => "Supply the file with --symfs, --buildid-dir or --elf.",
            (_, true) => "Check its build and load address.",
        }
    }

    /// Whether a decoder has taken code from it.
    pub(crate) fn was_read(&self) -> bool {
        self.was_read.load(Ordering::Relaxed) && self.bytes().is_ok()
    }

    /// Fails if one of the files that were read for it has changed since.
    pub(crate) fn verify(&self) -> crate::Result<()> {
        let code = self.content.get().into_iter().flatten().map(|content| &content.file);
        let mut files = code.chain(self.debug.get().into_iter().flatten());
        // A JIT that is still running adds to its dump.
        files.try_for_each(|file| file.verify(self.kind == ImageKind::Jit))?;
        if let Origin::Core(core, _) = &self.origin { core.verify() } else { Ok(()) }
    }

    pub(crate) fn debug_path(&self) -> Option<&Path> {
        self.debug.get()?.as_ref().map(|found| &*found.path)
    }

    /// Its debug file. For an image that the user added, the `relative` path is from its folder.
    pub(crate) fn debug_used(&self) -> Option<UsedFile> {
        self.debug.get()?.as_ref()?.used()
    }

    pub(crate) fn files_used(&self) -> Vec<UsedFile> {
        let content = self.content.get().and_then(|content| content.as_ref().ok());
        match (&self.origin, content) {
            (Origin::Core(core, _), Some(_)) => core.files_used(),
            (Origin::Recorded { .. }, Some(content)) => {
                content.file.used().into_iter().chain(self.debug_used()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The file offset of a `position`. One that the file does not have lies past its end.
    pub(super) fn offset(&self, position: u64) -> u64 {
        self.own_layout().map_or(position, |layout| layout.offset(position).unwrap_or(u64::MAX))
    }

    /// The offsets that lie in memory around `position` as they do in the file.
    pub(super) fn piece(&self, position: u64) -> std::ops::Range<u64> {
        let nowhere = u64::MAX..u64::MAX;
        self.own_layout().map_or(0..u64::MAX, |layout| layout.piece(position).unwrap_or(nowhere))
    }

    /// Its layout, if positions in it are not file offsets.
    fn own_layout(&self) -> Option<&Layout> {
        let is_laid_out = matches!(self.kind, ImageKind::Kernel | ImageKind::Module);
        Some(&is_laid_out.then(|| self.content())?.as_ref().ok()?.layout)
    }

    /// The code from `position` on.
    pub(super) fn code(&self, position: u64) -> &[u8] {
        if !self.was_read.load(Ordering::Relaxed) {
            self.was_read.store(true, Ordering::Relaxed);
        }
        self.content().map_or(&[], |content| content.layout.code(&content.file.bytes, position))
    }

    pub(super) fn can_execute(&self, offset: u64) -> bool {
        self.content().map_or(true, |content| content.layout.can_execute(offset))
    }

    fn elf(&self) -> Option<object::File<'_>> {
        elf::parse(self.bytes().ok()?).ok().filter(|_| self.kind != ImageKind::Dump)
    }

    fn content(&self) -> Result<&Content, &str> {
        self.content.get_or_init(|| self.load()).as_ref().map_err(String::as_str)
    }

    fn load(&self) -> Result<Content, String> {
        let accept = |file: Found, anchor: Option<&str>| {
            let layout = Layout::of(&file.bytes, self.kind, anchor)?;
            Ok(Content { file, layout })
        };
        match &self.origin {
            Origin::Nowhere(why) => Err((*why).to_owned()),
            Origin::Recorded { search, anchor } => {
                let id = self.recorded_build_id();
                search.code_file(&self.name, self.kind, id, |file| accept(file, anchor.as_deref()))
            }
            Origin::Given | Origin::Added(_) | Origin::Core(..) => {
                let file = Candidate { path: self.path.clone(), relative: None }.open();
                accept(file.map_err(|error| error.to_string())?, None)
            }
        }
    }
}
