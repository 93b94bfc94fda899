//! The places that a listing goes to.

use std::io::{self, BufWriter, Stderr, Write};
use std::path::Path;

use super::appendix::Appendix;
use super::{Error, Flags};

pub(super) struct Log<'a> {
    stdout: Option<&'a mut dyn Write>,
    stderr: Option<BufWriter<Stderr>>,
    /// With the first error, which is kept so that it can be reported by the file's name.
    file: Option<(&'a Path, io::Result<BufWriter<Appendix>>)>,
}

impl<'a> Log<'a> {
    pub fn open(flags: &'a Flags, stdout: &'a mut dyn Write) -> Result<Self, Error> {
        let open = |path: &'a Path| match append(path, &flags.snapshot) {
            Ok(file) => Ok((path, Ok(BufWriter::new(file)))),
            Err(error) => Err(failure(path, &error)),
        };
        Ok(Self {
            stdout: flags.to_stdout.then_some(stdout),
            stderr: flags.to_stderr.then(|| BufWriter::new(io::stderr())),
            file: flags.log_file.as_deref().map(open).transpose()?,
        })
    }

    /// Keeps what was added to the file, if all of it was written.
    pub fn close(mut self) -> Result<(), Error> {
        if let Some((path, file)) = self.file.take() {
            let written = file.and_then(|file| Ok(file.into_inner()?));
            written.map_err(|error| failure(path, &error))?.keep();
        }
        Ok(self.flush()?)
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        kind @ io::ErrorKind::BrokenPipe => Error::Output(kind.into()),
        _ => cstrace_capture::Error::new(path, error).into(),
    }
}

fn append(path: &Path, snapshot: &Path) -> io::Result<Appendix> {
    if let (Ok(path), Ok(snapshot)) = (path.canonicalize(), snapshot.canonicalize())
        && path.starts_with(snapshot)
        && path.extension().is_none_or(|extension| extension != "ppl")
    {
        return Err(io::Error::other("is in the snapshot, and may be an input: use a .ppl name"));
    }
    Appendix::open(path)
}

impl Write for Log<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some((_, file)) = &mut self.file
            && let Ok(Err(error)) = file.as_mut().map(|file| file.write_all(bytes))
        {
            *file = Err(error);
        }
        self.stdout.iter_mut().try_for_each(|out| out.write_all(bytes))?;
        self.stderr.iter_mut().try_for_each(|out| out.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.iter_mut().try_for_each(Write::flush)?;
        self.stderr.iter_mut().try_for_each(Write::flush)
    }
}
