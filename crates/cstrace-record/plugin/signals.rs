//! Recognises signals, of which QEMU's interface says nothing before version 6.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Once, OnceLock};

use crate::channel::{Arrival, Progress};
use crate::thread::Thread;
use crate::{code, host, plugin};

const SIGBUS: usize = 7;
const SIGSEGV: usize = 11;
/// With SIGILL, SIGTRAP and SIGFPE.
const RAISED_BY_INSTRUCTIONS: [usize; 5] = [4, 5, SIGBUS, 8, SIGSEGV];
const SIGRTMIN: usize = 32;
const SIGNALS: usize = 65;
/// From catching a signal until it delivers it, QEMU blocks all others. Only then is signal 32
/// among them, which the C library keeps for itself.
const CAUGHT: u32 = 1 << 31;

static HANDLERS: [AtomicU64; SIGNALS] = [const { AtomicU64::new(0) }; _];
/// Whether the host blocks the signal while its handler runs.
static IS_MASKED: [AtomicBool; SIGNALS] = [const { AtomicBool::new(false) }; _];
/// Rules out nearly every address that is no handler, with one load.
static MAY_BE_HANDLER: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; _];

fn may_be_handler(address: u64) -> &'static AtomicBool {
    &MAY_BE_HANDLER[(address >> 1) as usize % MAY_BE_HANDLER.len()]
}

/// The program gave `signal` the `struct sigaction` at `address`.
pub fn note_action(signal: u64, address: u64) {
    const SA_NODEFER: u64 = 0x4000_0000;
    let Some(signal) = usize::try_from(signal).ok().filter(|signal| (1..SIGNALS).contains(signal))
    else {
        return;
    };
    // SAFETY: the system call has just read the structure, and succeeded.
    let [handler, flags] = unsafe {
        match plugin().aarch64 {
            true => code::read_guest::<[u64; 2]>(address),
            false => code::read_guest::<[u32; 2]>(address & 0xFFFF_FFFF).map(u64::from),
        }
    };
    // QEMU renumbers real-time signals, and never blocks the two that it needs itself.
    let is_standard = signal < SIGRTMIN;
    let is_masked = flags & SA_NODEFER == 0 && is_standard && ![SIGBUS, SIGSEGV].contains(&signal);
    let on_host = if is_standard { signal..signal + 1 } else { SIGRTMIN..SIGNALS };
    on_host.for_each(watch);
    IS_MASKED[signal].store(is_masked, Relaxed);
    // A handler that is taken away may still have a signal on its way to it.
    if handler > 1 {
        HANDLERS[signal].store(handler & !1, Relaxed);
        may_be_handler(handler).store(true, Relaxed);
    }
}

#[inline]
pub fn arrival(address: u64) -> Arrival {
    if may_be_handler(address).load(Relaxed) {
        arrival_at_handler(address)
    } else {
        Arrival::Ordinary
    }
}

/// A handler can also be called, and then its signal is not blocked.
#[cold]
fn arrival_at_handler(address: u64) -> Arrival {
    let is_masked = |signal: &usize| IS_MASKED[*signal].load(Relaxed);
    let served = (1..SIGNALS).filter(|&signal| HANDLERS[signal].load(Relaxed) == address);
    let possible = served.filter(|signal| !is_masked(signal) || blocked() >> (signal - 1) & 1 == 1);
    match possible.max_by_key(is_masked) {
        Some(signal) if RAISED_BY_INSTRUCTIONS.contains(&signal) => Arrival::Fault,
        Some(_) => Arrival::Signal,
        None => Arrival::Ordinary,
    }
}

/// The signals that the program blocks in this thread.
fn blocked() -> u32 {
    let mask = host::blocked();
    let before = Thread::known().map_or(0, |thread| thread.slot.blocked.load(Relaxed));
    if mask & CAUGHT != 0 && before & CAUGHT != 0 { before } else { mask }
}

static QEMU_HANDLERS: [OnceLock<host::Handler>; SIGNALS] = [const { OnceLock::new() }; _];

/// Watches the program's bad accesses. QEMU's handlers for those are installed after the plugin
/// is, and never again.
pub fn watch_faults() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| [SIGBUS, SIGSEGV].into_iter().for_each(watch));
}

/// Steps in front of the handler with which QEMU catches the host's `signal`.
fn watch(signal: usize) {
    host::replace_handler(signal as c_int, on_signal, |old| _ = QEMU_HANDLERS[signal].set(old));
}

/// QEMU's handler may jump out of this one, so nothing here may need dropping.
extern "C" fn on_signal(signal: c_int, info: *mut c_void, context: *mut c_void) {
    // SAFETY: both come from the kernel. A `siginfo_t` starts with three integers, of which the
    // last is positive if the kernel raised the signal.
    let (code, blocked) = unsafe { (*info.cast::<c_int>().add(2), host::blocked_in(context)) };
    let is_fault = code > 0 && [SIGBUS, SIGSEGV].contains(&(signal as usize));
    // Thread-local storage may allocate, which a signal handler must not.
    let (channel, tid) = (plugin().channel, host::gettid());
    let used = channel.slots.iter().take(channel.slots_used.load(Relaxed) as usize);
    // A slot that the thread has left keeps its ID until the recorder frees it.
    for slot in used.filter(|slot| slot.tid.load(Relaxed) == tid) {
        if is_fault {
            slot.progress.fetch_or(Progress::FAULTED.into(), Relaxed);
        } else if let Some(blocked) = blocked {
            slot.blocked.store(blocked | CAUGHT, Relaxed);
        }
    }
    if let Some(handler) = QEMU_HANDLERS[signal as usize].get() {
        handler(signal, info, context);
    }
}
