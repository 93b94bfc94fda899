//! Tunes glibc's allocator for a short life on many threads.

/// Keeps a decoder's tables on the heap. glibc would map and unmap each as it grows, and every
/// such call interrupts the other threads. That cost two threads 5% on a 32 MB trace.
pub fn tune() {
    // SAFETY: no other thread has started, and these only choose where memory comes from.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
}
