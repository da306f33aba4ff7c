//! Starting a cache miss early.

/// Asks the CPU to fetch the cache line at which `value` starts. Only x86-64 is asked.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let _address = std::ptr::from_ref(value);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}
