//! What the plugin needs of the C library.

use std::ffi::{c_int, c_long, c_void};
use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use crate::channel::Channel;

/// Room for a `struct sigaction`, whose handler comes first, or for a `sigset_t`.
type Opaque = [usize; 48];
/// A handler installed with `SA_SIGINFO`.
pub type Handler = extern "C" fn(c_int, *mut c_void, *mut c_void);

unsafe extern "C" {
    pub safe fn gettid() -> u32;
    safe fn kill(pid: u32, signal: c_int) -> c_int;
    fn mmap(
        at: *mut c_void,
        size: usize,
        access: c_int,
        flags: c_int,
        fd: c_int,
        offset: c_long,
    ) -> *mut c_void;
    fn madvise(at: *mut c_void, size: usize, advice: c_int) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn sigaction(signal: c_int, new: *const Opaque, old: *mut Opaque) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const Opaque, old: *mut Opaque) -> c_int;
}

pub fn map_channel(path: &str) -> Option<&'static Channel> {
    let (read_write, shared, leave_out_of_core_dumps) = (3, 1, 16);
    let (file, size) =
        (OpenOptions::new().read(true).write(true).open(path).ok()?, size_of::<Channel>());
    // SAFETY: the mapping is new and never removed, the recorder made the file this large, and a
    // channel holds only atomic integers.
    unsafe {
        let start = mmap(null_mut(), size, read_write, shared, file.as_raw_fd(), 0);
        (start as isize != -1).then(|| {
            madvise(start, size, leave_out_of_core_dumps);
            &*start.cast()
        })
    }
}

pub fn is_alive(pid: u32) -> bool {
    const ESRCH: i32 = 3;
    kill(pid, 0) == 0 || std::io::Error::last_os_error().raw_os_error() != Some(ESRCH)
}

pub fn thread_name() -> Vec<u8> {
    const PR_GET_NAME: c_int = 16;
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { prctl(PR_GET_NAME, name.as_mut_ptr()) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

/// Signals 1 to 32, a bit each, that this thread blocks.
pub fn blocked() -> u32 {
    let mut mask: Opaque = [0; _];
    // SAFETY: `mask` has room for the set, and nothing changes.
    unsafe { pthread_sigmask(0, null(), &mut mask) };
    mask[0] as u32
}

/// The same for the code that a handler interrupted. `None` on a host whose layout is not known.
///
/// # Safety
///
/// `context` is the handler's `ucontext_t`.
pub unsafe fn blocked_in(context: *mut c_void) -> Option<u32> {
    let offset = match std::env::consts::ARCH {
        "x86_64" => 296,
        "aarch64" => 40,
        _ => return None,
    };
    // SAFETY: the caller's promise. `uc_sigmask` lies there.
    Some(unsafe { *context.byte_add(offset).cast::<usize>() } as u32)
}

/// Puts `handler` in the place of QEMU's for `signal`, having first given that to `keep`.
pub fn replace_handler(signal: c_int, handler: Handler, keep: impl FnOnce(Handler)) {
    const SIG_IGN: usize = 1;
    let mut action: Opaque = [0; _];
    // SAFETY: `action` has room for the structure, and QEMU's handlers all take `SA_SIGINFO`.
    unsafe {
        if sigaction(signal, null(), &mut action) == 0
            && action[0] > SIG_IGN
            && action[0] != handler as usize
        {
            keep(std::mem::transmute::<usize, Handler>(action[0]));
            action[0] = handler as usize;
            sigaction(signal, &action, null_mut());
        }
    }
}
