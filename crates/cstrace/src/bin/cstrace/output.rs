//! How every command writes a file.

use std::io::{self, Write};
use std::path::Path;

use cstrace::output::{Closed, Inputs, OutputFile, OutputFolder};

use crate::Failure;

/// Lets `fill` write the file at `path`, or `stdout` if that is `-`.
///
/// The file appears only if `fill` succeeds, so give the [verdict](crate::verdict::give) there.
pub fn write(
    path: &Path,
    inputs: &Inputs,
    stdout: &mut dyn Write,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
) -> Result<(), Failure> {
    if path == Path::new("-") {
        return fill(stdout);
    }
    Ok(prepare(path, inputs, |file| fill(file))?.publish()?)
}

/// For an output that must be `what`, such as "a folder".
pub fn refuse_stdout(path: &Path, what: &str) -> Result<(), Failure> {
    match path == Path::new("-") {
        true => Err(Failure::Usage(format!("this format needs {what} for -o, and not -"))),
        false => Ok(()),
    }
}

/// Comes before the first file or folder is made.
pub fn watch_signals() {
    #[cfg(unix)]
    crate::signals::tidy_up();
}

/// Makes the folder at `path`, for files that are to appear together.
pub fn folder(path: &Path) -> Result<OutputFolder, Failure> {
    watch_signals();
    Ok(OutputFolder::create(path)?)
}

/// Lets `fill` write a file, which the caller is to publish.
pub fn prepare(
    path: &Path,
    inputs: &Inputs,
    fill: impl FnOnce(&mut OutputFile) -> Result<(), Failure>,
) -> Result<Closed, Failure> {
    watch_signals();
    let mut file = OutputFile::create(path, inputs)?;
    match fill(&mut file).and_then(|()| Ok(file.flush()?)) {
        Ok(()) => Ok(file.close()?),
        Err(_) if file.has_lost_reader() => Err(Failure::Output(io::ErrorKind::BrokenPipe.into())),
        Err(Failure::Output(error)) => Err(file.blame(error).into()),
        Err(failure) => Err(failure),
    }
}
