//! Asks the host to fetch memory, without waiting for it.
//!
//! With plain loads, which do wait, a million known blocks take half as long again.

/// Fetches `items[at]`. That need not exist: a prefetch never faults, and changes no state.
#[allow(unsafe_code)]
#[inline(always)]
pub(super) fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and any address will do.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is in the base architecture, and any address will do.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
