//! Files that captures consist of.

#[cfg(unix)]
#[allow(unsafe_code)]
mod bus_errors;
mod mapped;

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use mapped::Mapped;

use crate::bundle;
use crate::error::{Error, InFile, Result};

pub(crate) const SHRANK: &str = "shrank while being read";
pub(crate) const CHANGED: &str = "changed while being read";

/// A file's length, and when it was last written.
pub(crate) type Version = (u64, Option<SystemTime>);

/// The part of `file` that a path names: all of it, unless the path leads into a bundle.
pub(crate) struct Opened {
    pub file: File,
    pub offset: u64,
    pub len: u64,
    /// The path and state of `file`.
    on_disk: (PathBuf, Metadata),
}

impl Opened {
    /// Opens a regular file. Opening a FIFO would block, and a device has no end.
    pub fn on_disk(path: &Path) -> io::Result<Self> {
        let kind = fs::metadata(path)?.file_type();
        if !kind.is_file() {
            return Err(io::Error::other(format!("is {}, not a regular file", describe(kind))));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self { file, offset: 0, len: metadata.len(), on_disk: (path.to_owned(), metadata) })
    }

    /// What shows whether the file was changed or replaced.
    pub fn version(&self) -> Version {
        (self.on_disk.1.len(), self.on_disk.1.modified().ok())
    }

    /// The `len` bytes from `offset` on.
    pub fn part(self, offset: u64, len: u64) -> io::Result<Self> {
        match offset.saturating_add(len) <= self.len {
            true => Ok(Self { offset: self.offset + offset, len, ..self }),
            false => Err(io::Error::other(SHRANK)),
        }
    }

    pub fn reader(mut self) -> io::Result<io::Take<File>> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        Ok(self.file.take(self.len))
    }
}

pub(crate) fn is_file(path: &Path) -> bool {
    bundle::open_member(path).map_or_else(|| path.is_file(), |member| member.is_ok())
}

/// What is in `folder`, sorted. Nothing if it cannot be read.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let on_disk =
        || fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let mut paths = bundle::entries(folder).unwrap_or_else(on_disk);
    paths.sort();
    paths
}

/// Opens a regular file, on disk or in a bundle.
pub(crate) fn open_regular(path: &Path) -> io::Result<Opened> {
    bundle::open_member(path).unwrap_or_else(|| Opened::on_disk(path))
}

/// What something other than a regular file is.
fn describe(kind: fs::FileType) -> &'static str {
    #[cfg(unix)]
    use std::os::unix::fs::FileTypeExt;
    match kind {
        _ if kind.is_dir() => "a folder",
        #[cfg(unix)]
        _ if kind.is_fifo() => "a pipe",
        #[cfg(unix)]
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    }
}

/// What errors call standard input.
pub(crate) const STANDARD_INPUT: &str = "standard input";

pub(crate) fn standard_input() -> Result<io::Stdin> {
    if io::stdin().is_terminal() {
        let cause = "is a terminal: pipe a capture in, or name a file";
        return Err(Error::new(Path::new(STANDARD_INPUT), cause));
    }
    Ok(io::stdin())
}

/// A file of trace. It is read and not mapped, so that one that shrinks gives an error.
#[derive(Debug)]
pub(crate) struct DataFile {
    pub path: PathBuf,
    pub len: u64,
    /// Where it starts in `file`.
    start: u64,
    file: File,
    /// Held from a seek to its read.
    #[cfg(not(unix))]
    position: std::sync::Mutex<()>,
}

impl DataFile {
    fn new(path: &Path, file: File, start: u64, len: u64) -> Self {
        Self {
            path: path.to_owned(),
            len,
            start,
            file,
            #[cfg(not(unix))]
            position: Default::default(),
        }
    }

    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let Opened { file, offset: start, len, .. } = open_regular(path).in_file(path)?;
        Ok(Arc::new(Self::new(path, file, start, len)))
    }

    /// An empty file with no name, for data that cannot be read in place. Errors blame `path`.
    pub fn scratch(path: &Path) -> Result<Self> {
        let file = tempfile::tempfile().map_err(|error| scratch_error(path, error))?;
        Ok(Self::new(path, file, 0, 0))
    }

    /// Reads `range` a piece at a time, since it can be larger than memory or than `usize`.
    pub fn reader(&self, range: Range<u64>) -> impl Read {
        RangeReader { file: self, range }
    }

    /// Adds all of `from` to a scratch file. If that fails, the file is as it was.
    pub fn append(&mut self, mut from: impl Read) -> io::Result<u64> {
        self.file.seek(SeekFrom::Start(self.len))?;
        let added = io::copy(&mut from, &mut self.file)?;
        self.len += added;
        Ok(added)
    }

    /// A copy of a pipe, since trace is read out of order.
    pub fn copy_of(path: &Path, pipe: impl Read) -> Result<Arc<Self>> {
        let mut file = Self::scratch(path)?;
        file.append(pipe).map_err(|error| scratch_error(path, error))?;
        Ok(Arc::new(file))
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let offset = self.start + offset;
        // A recording can have a buffer for every kilobyte, so a second system call would show.
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_exact_at(&self.file, into, offset);
        #[cfg(not(unix))]
        let read = {
            let (_position, mut file) = (self.position.lock(), &self.file);
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(into))
        };
        read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::new(&self.path, SHRANK),
            _ => Error::new(&self.path, error),
        })
    }
}

struct RangeReader<'a> {
    file: &'a DataFile,
    range: Range<u64>,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = (self.range.end - self.range.start).min(into.len() as u64);
        let read = self.file.read_at(self.range.start, &mut into[..len as usize]);
        read.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        self.range.start += len;
        Ok(len as usize)
    }
}

fn scratch_error(path: &Path, error: io::Error) -> Error {
    Error::new(path, format!("cannot be copied to a temporary file: {error}"))
}

/// A part of a file.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub file: Arc<DataFile>,
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    pub fn whole(file: Arc<DataFile>) -> Self {
        Self { offset: 0, len: file.len, file }
    }
}
