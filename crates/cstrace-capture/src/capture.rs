//! A capture, whatever its container.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cstrace_decode::{Config, ImageId};

use crate::code::{CodeMap, ElfOption, Search};
use crate::error::{Error, InFile, Result};
use crate::file::{self, DataFile};
use crate::{
    Buffer, BufferId, CaptureMemory, FileId, Image, Layout, Protocol, RawOptions, Source, SourceId,
    UsedFile, bundle, perf, raw, snapshot,
};

/// The kind of file or folder that a capture came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// An Arm trace snapshot: a folder of `.ini` files, trace and memory dumps.
    Snapshot,
    /// A recording by Linux perf.
    PerfData,
    /// A recording by Android's simpleperf.
    Simpleperf,
    /// A file or pipe that holds nothing but trace.
    Raw,
}

/// Where to find the traced code.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// A folder that stands for the traced machine's root.
    pub symfs: Option<PathBuf>,
    /// ELF files that every context sees, ahead of whatever the capture names.
    pub elfs: Vec<ElfOption>,
    /// perf's cache of files by build ID. `.debug` in `symfs` is searched as well.
    pub buildid_dir: Option<PathBuf>,
    /// The servers to ask for files that are nowhere else.
    #[cfg(feature = "debuginfod")]
    pub debuginfod: Option<crate::Debuginfod>,
    /// The traced kernel's ELF file. A kcore in the recording goes before it.
    pub vmlinux: Option<PathBuf>,
    /// The kernel of a guest that ran at EL1, under a host at EL2.
    pub guest_vmlinux: Option<ElfOption>,
    /// Take trace timestamps for the kernel's counter, even if the recording does not say so.
    pub trust_timestamps: bool,
    /// What a raw file holds.
    pub raw: RawOptions,
    /// Leave raw trace in its pipe or device until it is decoded. See [`Capture::is_live`].
    pub live: bool,
}

/// The bytes of one source in one buffer. Offsets in events count from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stream {
    /// The buffer.
    pub buffer: BufferId,
    /// The source.
    pub source: SourceId,
}

/// Recorded trace, with what is needed to decode it.
#[derive(Debug)]
pub struct Capture {
    pub(crate) path: PathBuf,
    pub(crate) container: Container,
    pub(crate) sources: Vec<Source>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) code: CodeMap,
    pub(crate) notes: Vec<String>,
}

impl Capture {
    /// Opens a snapshot folder, a perf.data file or folder, a bundle, raw trace, or standard input
    /// as `-`.
    ///
    /// Trace and code are read only when needed.
    pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let path = path.as_ref();
        if bundle::is_bundle(path) {
            return bundle::open(path, options);
        }
        let mut capture = if path == Path::new("-") {
            let (name, pipe) = (Path::new(file::STANDARD_INPUT), file::standard_input()?);
            match options.live {
                true => raw::open_live(name, pipe, options)?,
                false => raw::open_file(DataFile::copy_of(name, pipe)?, options)?,
            }
        } else if let Some(index) = snapshot::index_in(path) {
            snapshot::open(&index)?
        } else if file::is_file(&path.join(perf::DATA)) {
            perf::open(&DataFile::open(&path.join(perf::DATA))?, Some(path), options)?
        } else if path.is_dir() {
            let cause = "is no capture: the folder has neither snapshot.ini nor perf's data";
            return Err(Error::new(path, cause));
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ini")) {
            snapshot::open(path)?
        } else if options.live && !options.raw.is_empty() && path.exists() && !path.is_file() {
            raw::open_live(path, File::open(path).in_file(path)?, options)?
        } else {
            raw::open_file(DataFile::open(path)?, options)?
        };
        if capture.container != Container::Raw && !options.raw.is_empty() {
            return Err(Error::new(
                path,
                "describes its own trace: leave out the options for raw trace",
            ));
        }
        capture.path = path.to_owned();
        let search = Arc::new(Search::new(options, None));
        options.elfs.iter().try_for_each(|elf| capture.code.add_elf(elf, &search))?;
        Ok(capture)
    }

    /// Decodes whatever has `trace_id` in any frames as `config` says, in place of what the capture
    /// says. This is how to add a [custom](cstrace_decode::custom) protocol.
    pub fn attach(&mut self, trace_id: u8, config: impl Into<Config>) {
        let config = config.into();
        let (name, protocol) = (format!("{config}_{trace_id}"), Protocol::Supported(config));
        let added = SourceId(self.sources.len());
        self.sources.push(Source {
            name,
            cpu: None,
            core: None,
            trace_id: Some(trace_id),
            protocol,
        });
        for buffer in self.buffers.iter_mut().filter(|buffer| buffer.layout != Layout::Raw) {
            let is_other = |source: &SourceId| self.sources[source.0].trace_id != Some(trace_id);
            buffer.sources =
                buffer.sources.iter().copied().filter(is_other).chain([added]).collect();
        }
    }

    /// Whether its trace is still arriving. It can then be decoded only once, and only in order:
    /// by [`Capture::decode`] or [`Reader::follow`](crate::Reader::follow).
    pub fn is_live(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.live.is_some())
    }

    /// The addresses of the code that [`OpenOptions::elfs`] added, with its file.
    pub fn added_code(&self) -> impl Iterator<Item = (FileId, Range<u64>)> + '_ {
        self.code.added().map(|code| (self.locate(code.image, code.start).0, code.start..code.end))
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The kind of container that it came in.
    pub fn container(&self) -> Container {
        self.container
    }

    /// Its trace units.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// One trace unit.
    pub fn source(&self, id: SourceId) -> &Source {
        &self.sources[id.0]
    }

    /// Its trace, in the order recorded.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// One buffer.
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0]
    }

    /// The files of code that it names.
    pub fn images(&self) -> &[Image] {
        &self.code.images.files
    }

    /// One file of code.
    pub fn image(&self, id: FileId) -> &Image {
        &self.images()[id.0]
    }

    /// The file and file offset of an `address` that an event places in `image`.
    pub fn locate(&self, image: ImageId, address: u64) -> (FileId, u64) {
        self.code.images.locate(image, address)
    }

    /// The file offsets that are loaded in one piece with `address`. Only kernels and their
    /// modules have several pieces.
    pub fn piece(&self, image: ImageId, address: u64) -> Range<u64> {
        self.code.images.piece(image, address)
    }

    /// The files that were read so far for code, symbols or debug information.
    ///
    /// A folder with a copy of each under its `relative` path serves as [`OpenOptions::symfs`].
    pub fn files_used(&self) -> Vec<UsedFile> {
        let mut files: Vec<_> = self.images().iter().flat_map(Image::files_used).collect();
        files.sort();
        files.dedup_by(|a, b| a.relative == b.relative);
        files
    }

    /// The separate debug files that were read so far, those of [`OpenOptions::elfs`] included.
    pub fn debug_files(&self) -> impl Iterator<Item = &Path> {
        self.images().iter().filter_map(Image::debug_path)
    }

    /// Fails if a file of code or debug information has changed since it was first read, so that
    /// what came from it may be wrong. Decoding does this itself. Do it again after reading
    /// symbols or [`Image::bytes`].
    pub fn verify_images(&self) -> Result<()> {
        self.images().iter().try_for_each(Image::verify)
    }

    /// Oddities of the container that did not stop it from being read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The size of all its buffers.
    pub fn trace_bytes(&self) -> u64 {
        self.buffers.iter().map(Buffer::size).sum()
    }

    /// The code as `stream` saw it, for driving a decoder by hand. It has the kernel's patches,
    /// which [`Image::bytes`] lacks, so it is also the source for disassembly.
    pub fn memory(&self, stream: Stream) -> CaptureMemory<'_> {
        CaptureMemory { capture: self, stream, steady: None, recent: [None; _] }
    }
}
