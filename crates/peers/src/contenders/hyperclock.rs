//! RocksDB's HyperClockCache, with the page size as its estimated charge.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use anyhow::{Context, Result};

use super::source::{Lookup, Source};
use crate::data::PAGE;

type Load = unsafe extern "C" fn(*const c_void, u64, *mut u8);

unsafe extern "C" {
    safe fn hyperclock_new(pages: usize) -> Option<NonNull<c_void>>;
    fn hyperclock_free(cache: NonNull<c_void>);
    fn hyperclock_word(
        cache: NonNull<c_void>,
        page: u64,
        offset: usize,
        source: *const c_void,
        load: Load,
    ) -> u64;
}

pub struct HyperClock {
    cache: NonNull<c_void>,
}

// SAFETY: RocksDB's caches may be used from many threads at once.
unsafe impl Sync for HyperClock {}

impl HyperClock {
    pub fn new(capacity: usize) -> Result<Self> {
        let cache = hyperclock_new(capacity).context("RocksDB refused the cache's options")?;
        Ok(Self { cache })
    }
}

unsafe extern "C" fn load(source: *const c_void, page: u64, target: *mut u8) {
    // SAFETY: the shim hands back the `Source` that it was given, with room for a page.
    unsafe { (*source.cast::<Source>()).read_into(page, target) }
}

impl Lookup for HyperClock {
    #[inline(always)]
    fn word(&self, source: &Source, page: u64, offset: usize) -> u64 {
        assert!(offset <= PAGE - 8);
        let source = ptr::from_ref(source).cast();
        // SAFETY: the cache is alive, the word is within a page, and `load` expects a `Source`.
        u64::from_le(unsafe { hyperclock_word(self.cache, page, offset, source, load) })
    }
}

impl Drop for HyperClock {
    fn drop(&mut self) {
        // SAFETY: it came from `hyperclock_new` and is not used again.
        unsafe { hyperclock_free(self.cache) }
    }
}
