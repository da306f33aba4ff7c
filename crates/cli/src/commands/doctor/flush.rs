//! Pushing memory out of every processor's caches, so that the next read goes to its node.

/// Whether [`flush`] does anything on this processor.
pub(super) const WORKS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Flushes the cache line at the start of each item, and waits until that is done.
#[cfg(target_arch = "x86_64")]
pub(super) fn flush<'a, T: 'a>(items: impl Iterator<Item = &'a T>) {
    use std::arch::x86_64::{_mm_clflush, _mm_lfence, _mm_mfence};
    // SAFETY: each address is of a live value, which keeps its bytes. Every x86-64 has SSE2.
    unsafe {
        items.for_each(|item| _mm_clflush(std::ptr::from_ref(item).cast()));
        _mm_mfence();
        _mm_lfence();
    }
}

#[cfg(target_arch = "aarch64")]
pub(super) fn flush<'a, T: 'a>(items: impl Iterator<Item = &'a T>) {
    use std::arch::asm;
    // SAFETY: each address is of a live value, which keeps its bytes. Linux lets programs do this.
    unsafe {
        for item in items {
            asm!("dc civac, {}", in(reg) std::ptr::from_ref(item), options(nostack));
        }
        asm!("dsb sy", "isb", options(nostack));
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn flush<'a, T: 'a>(_: impl Iterator<Item = &'a T>) {}
