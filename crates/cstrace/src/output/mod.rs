//! Files that appear whole or not at all, and never replace an input.

mod inputs;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use cstrace_capture::lock;
use cstrace_opencsd::lister::abandon_logs;
use tempfile::TempPath;

use crate::Error;
pub use inputs::Inputs;

/// The temporary file of each [`OutputFile`] that is open, and the new folders of each
/// [`OutputFolder`].
static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    lock(&UNFINISHED)
}

/// Removes every unfinished file, takes back what a running lister has added to its log, and then
/// calls `end`, before which nothing more can be made.
///
/// This is for a program that a signal is about to end.
pub fn abandon_all(end: impl FnOnce()) {
    without_interruption(|| {
        let unfinished = unfinished();
        // What is in a folder sorts after it.
        for path in unfinished.iter().rev() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
        abandon_logs(end);
    });
}

/// Makes [`abandon_all`] wait for a short `step`.
fn without_interruption<T>(step: impl FnOnce() -> T) -> T {
    static STEP: Mutex<()> = Mutex::new(());
    let _step = lock(&STEP);
    step()
}

/// A folder for outputs. Whatever had to be made for it vanishes again, if it is left empty.
#[derive(Debug)]
pub struct OutputFolder {
    /// The innermost first.
    made: Vec<PathBuf>,
}

impl OutputFolder {
    /// Makes the folder at `path`, unless it is there.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let whole = std::path::absolute(path).map_err(|error| Error::new(path, error))?;
        let missing = whole.ancestors().take_while(|folder| folder.symlink_metadata().is_err());
        let folder = Self { made: missing.map(Path::to_owned).collect() };
        let made = without_interruption(|| {
            unfinished().extend(folder.made.iter().cloned());
            fs::create_dir_all(path)
        });
        made.map(|()| folder).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::new(path, "is not a folder"),
            _ => Error::new(path, error),
        })
    }

    /// Gives `files` their names. A signal cannot come between them.
    pub fn publish(self, files: impl IntoIterator<Item = Closed>) -> Result<(), Error> {
        without_interruption(|| files.into_iter().try_for_each(Closed::publish))
    }
}

impl Drop for OutputFolder {
    fn drop(&mut self) {
        let mut unfinished = unfinished();
        for folder in &self.made {
            unfinished.remove(folder);
            _ = fs::remove_dir(folder);
        }
    }
}

/// A file that takes its name at [`Self::finish`], and vanishes if it is dropped before.
///
/// A device or a named pipe is written in place.
#[derive(Debug)]
pub struct OutputFile {
    /// As the user gave it.
    path: PathBuf,
    writer: BufWriter<Watched>,
    temporary: Option<Temporary>,
}

/// Remembers a broken pipe, since the writers of some formats hide the kind of an error.
#[derive(Debug)]
struct Watched {
    file: File,
    has_lost_reader: bool,
}

#[derive(Debug)]
struct Temporary {
    path: Option<TempPath>,
    destination: PathBuf,
}

impl OutputFile {
    /// Starts the file at `path`. If that is a link, what it points to is replaced.
    pub fn create(path: &Path, inputs: &Inputs) -> Result<Self, Error> {
        inputs.spare(path)?;
        let (real, old) = (path.canonicalize().ok(), path.metadata().ok());
        let open = || match old {
            // `/dev/stdout` can lead to a file that has no name.
            Some(old) if !old.is_file() || real.is_none() && path.is_symlink() => {
                Ok((File::options().write(true).truncate(old.is_file()).open(path)?, None))
            }
            old => {
                let (file, temporary) = Temporary::beside(real.unwrap_or_else(|| followed(path)))?;
                old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
                Ok::<_, io::Error>((file, Some(temporary)))
            }
        };
        let (file, temporary) = open().map_err(|error| Error::new(path, error))?;
        Ok(Self {
            path: path.to_owned(),
            writer: BufWriter::with_capacity(1 << 16, Watched { file, has_lost_reader: false }),
            temporary,
        })
    }

    /// Lets only its owner read it.
    pub fn keep_private(&mut self) -> Result<(), Error> {
        #[cfg(unix)]
        if self.temporary.is_some() {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            self.writer
                .get_ref()
                .file
                .set_permissions(private)
                .map_err(|error| self.blame(error))?;
        }
        Ok(())
    }

    /// Whether it is a pipe, and a write has failed because nobody reads it any more.
    pub fn has_lost_reader(&self) -> bool {
        self.writer.get_ref().has_lost_reader
    }

    /// Names this file as the place of `error`.
    pub fn blame(&self, error: io::Error) -> Error {
        Error::new(&self.path, error)
    }

    /// Writes what is left, and gives the file its name.
    pub fn finish(self) -> Result<(), Error> {
        self.close()?.publish()
    }

    /// Writes what is left, for when several files are to appear together.
    pub fn close(mut self) -> Result<Closed, Error> {
        self.writer.flush().map_err(|error| self.blame(error))?;
        Ok(Closed { path: self.path, temporary: self.temporary })
    }
}

/// Where the links at `path` lead, though no file is there yet.
fn followed(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |link: &Path| Some(link.parent()?.join(link.read_link().ok()?));
    (0..MOST_LINKS).fold(path.to_owned(), |path, _| next(&path).unwrap_or(path))
}

/// A whole file that has yet to take its name.
#[derive(Debug)]
pub struct Closed {
    path: PathBuf,
    temporary: Option<Temporary>,
}

impl Closed {
    /// Gives the file its name.
    pub fn publish(self) -> Result<(), Error> {
        self.temporary
            .map_or(Ok(()), Temporary::publish)
            .map_err(|error| Error::new(&self.path, error))
    }
}

impl Temporary {
    fn beside(destination: PathBuf) -> io::Result<(File, Self)> {
        let folder =
            std::path::absolute(&destination)?.parent().map(Path::to_owned).unwrap_or_default();
        let mut unfinished = unfinished();
        let (file, path) = tempfile::Builder::new()
            .prefix(".cstrace-")
            .make_in(folder, |path| File::create_new(path))?
            .into_parts();
        unfinished.insert(path.to_path_buf());
        Ok((file, Self { path: Some(path), destination }))
    }

    fn publish(mut self) -> io::Result<()> {
        let mut unfinished = unfinished();
        let Some(path) = self.path.take() else { return Ok(()) };
        unfinished.remove(&*path);
        Ok(path.persist(&self.destination)?)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = self.path.take() {
            let mut unfinished = unfinished();
            unfinished.remove(&*path);
            drop(path);
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position)
    }
}

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes);
        written.inspect_err(|it| self.has_lost_reader |= it.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Watched {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abandoning_removes_new_folders_with_their_files_and_spares_old_ones() {
        let old = tempfile::tempdir().unwrap();
        let new = old.path().join("a/b");
        let _folders = [old.path(), &new].map(|path| OutputFolder::create(path).unwrap());
        let _file = OutputFile::create(&new.join("c"), &Inputs::default()).unwrap();
        abandon_all(|| assert_eq!(fs::read_dir(old.path()).unwrap().count(), 0));
        // A program may call both.
        abandon_logs(|| abandon_all(|| abandon_logs(|| ())));
    }
}
