//! Keeps the process alive when a mapped file loses pages, by shrinking or with its disk.
//!
//! To touch such a page raises SIGBUS. The handler here puts zeros in its place, and notes that
//! for the mapping's owner to report. Any other SIGBUS goes to the handler that was there before.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

use crate::lock;

/// The addresses of one mapping. A handler cannot take a lock, so a slot is never freed.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    /// Zero while the slot is spare.
    end: AtomicUsize,
    is_hit: AtomicBool,
    older: Option<&'static Slot>,
}

static NEWEST: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
/// Also serialises the adding of slots.
static SPARE: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
/// How many slots are hit.
static HITS: AtomicUsize = AtomicUsize::new(0);
/// The action that ours replaced, and the size of a page.
static BEFORE: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

/// Guards a mapping for as long as it lives, which must be no longer than the mapping does.
pub(super) struct Guard(&'static Slot);

impl Guard {
    pub fn new(mapping: &memmap2::Mmap) -> Self {
        BEFORE.get_or_init(install);
        let mut spare = lock(&SPARE);
        let slot = spare.pop().unwrap_or_else(|| {
            let slot: &_ = Box::leak(Box::new(Slot { older: newest(), ..Slot::default() }));
            NEWEST.store(ptr::from_ref(slot).cast_mut(), SeqCst);
            slot
        });
        let addresses = mapping.as_ptr_range();
        slot.start.store(addresses.start.addr(), SeqCst);
        slot.end.store(addresses.end.addr(), SeqCst);
        Self(slot)
    }

    pub fn is_hit(&self) -> bool {
        self.0.is_hit.load(SeqCst)
    }

    pub fn is_any_hit() -> bool {
        HITS.load(SeqCst) != 0
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        HITS.fetch_sub(self.0.is_hit.swap(false, SeqCst).into(), SeqCst);
        lock(&SPARE).push(self.0);
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Guard").field("is_hit", &self.is_hit()).finish()
    }
}

fn newest() -> Option<&'static Slot> {
    // SAFETY: it is null, or points to a slot that was leaked.
    unsafe { NEWEST.load(SeqCst).as_ref() }
}

fn install() -> (libc::sigaction, usize) {
    // SAFETY: all zeros are a valid `sigaction`, and `handle` has the type that SA_SIGINFO asks for.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut before);
        (before, libc::sysconf(libc::_SC_PAGESIZE) as usize)
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // Another thread is half way through `install`. The fault will come again.
    let Some((before, page)) = BEFORE.get() else { return };
    // SAFETY: the kernel passes a valid `info`. A signal that a process sent has no address.
    let address = unsafe { if (*info).si_code > 0 { (*info).si_addr().addr() } else { 0 } };
    if replace_with_zeros(address, *page) {
        return;
    }
    // SAFETY: the flags tell the type of the earlier handler, and the calls are signal-safe.
    unsafe {
        if matches!(before.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            libc::sigaction(signal, before, ptr::null_mut());
            libc::raise(signal);
        } else if before.sa_flags & libc::SA_SIGINFO != 0 {
            type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            mem::transmute::<usize, Handler>(before.sa_sigaction)(signal, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(before.sa_sigaction)(signal);
        }
    }
}

/// Does so from `address` to the end of its mapping, if that is one of ours.
fn replace_with_zeros(address: usize, page: usize) -> bool {
    let found = std::iter::successors(newest(), |slot| slot.older).find_map(|slot| {
        let (end, start) = (slot.end.load(SeqCst), slot.start.load(SeqCst));
        // Another thread may have given the slot to a new mapping between the two loads.
        ((start..end).contains(&address) && slot.end.load(SeqCst) == end).then_some((slot, end))
    });
    let Some((slot, end)) = found else { return false };
    HITS.fetch_add((!slot.is_hit.swap(true, SeqCst)).into(), SeqCst);
    let (start, flags) =
        (address / page * page, libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON);
    let at = ptr::without_provenance_mut(start);
    // SAFETY: these pages belong to a mapping that the interrupted code is borrowing.
    unsafe { libc::mmap(at, end - start, libc::PROT_READ, flags, -1, 0) == at }
}
