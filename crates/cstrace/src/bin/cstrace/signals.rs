//! Signals that end a command. It says so, removes its unfinished files, and dies of the signal.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, register};

/// Whether a thread deals with signals. Only a command that writes files pays for starting one.
static HAS_THREAD: AtomicBool = AtomicBool::new(false);

fn fatal() -> impl Iterator<Item = c_int> {
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal))
}

/// Past the limit on a file's size, a write then fails and is reported as any other.
pub fn survive_size_limit() {
    // Unlike ignoring the signal, this does not pass on to a program that is recorded.
    if !is_ignored(SIGXFSZ) {
        // SAFETY: the action does nothing.
        _ = unsafe { register(SIGXFSZ, || {}) };
    }
}

/// From now on, a signal that ends the program says so.
pub fn announce() {
    for signal in fatal() {
        let action = move || {
            if !HAS_THREAD.load(Ordering::SeqCst) {
                die(signal, "cstrace: interrupted\n");
            }
        };
        // SAFETY: the action loads an atomic, and calls only signal-safe functions.
        _ = unsafe { register(signal, action) };
    }
}

/// From now on, it also removes the unfinished files.
pub fn tidy_up() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Ok(mut signals) = Signals::new(fatal()) else { return };
        std::thread::spawn(move || {
            let message = "cstrace: interrupted, and no unfinished file was kept\n";
            for signal in signals.forever() {
                cstrace::output::abandon_all(|| die(signal, message));
            }
        });
        HAS_THREAD.store(true, Ordering::SeqCst);
    });
}

fn die(signal: c_int, message: &str) {
    let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointers are valid for these lengths.
    unsafe {
        // A pipe that nobody reads must not keep the program alive.
        if libc::poll(&mut stderr, 1, 0) == 1 {
            libc::write(stderr.fd, message.as_ptr().cast(), message.len());
        }
    }
    _ = emulate_default_handler(signal);
}

/// As `nohup` has it for SIGHUP.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
