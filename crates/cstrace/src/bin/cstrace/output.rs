//! How every command writes a file.

use std::io::{self, Write};
use std::path::Path;

use cstrace::output::{Closed, Inputs, OutputFile};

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

/// Lets `fill` write a file, which the caller is to publish.
pub fn prepare(
    path: &Path,
    inputs: &Inputs,
    fill: impl FnOnce(&mut OutputFile) -> Result<(), Failure>,
) -> Result<Closed, Failure> {
    watch_signals();
    let mut file = OutputFile::create(path, inputs)?;
    match fill(&mut file) {
        Ok(()) => Ok(file.close()?),
        Err(Failure::Output(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(file.blame(error).into())
        }
        Err(failure) => Err(failure),
    }
}

/// Must come before the first file is made.
pub fn watch_signals() {
    #[cfg(unix)]
    signals::watch();
}

#[cfg(unix)]
mod signals {
    use std::ffi::c_int;
    use std::sync::Once;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::Signals;
    use signal_hook::low_level::emulate_default_handler;

    /// From now on, a signal that ends the program first removes its unfinished files.
    pub fn watch() {
        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| {
            let fatal =
                [SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter().filter(|&it| !is_ignored(it));
            let Ok(mut signals) = Signals::new(fatal) else { return };
            std::thread::spawn(move || {
                // Past the limit on a file's size, the write fails and is reported as any other.
                for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                    cstrace::output::abandon_all(|| drop(emulate_default_handler(signal)));
                }
            });
        });
    }

    /// As `nohup` has it for SIGHUP.
    #[allow(unsafe_code)]
    fn is_ignored(signal: c_int) -> bool {
        // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }
}
