//! How the general-purpose caches load a page: one allocation and one `pread`.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::Contender;
use crate::data::{DataFile, PAGE};

pub type Page = Arc<[u8; PAGE]>;

/// Aligned so that counting loads does not disturb the cache's own fields.
#[repr(align(128))]
pub struct Source {
    data: Arc<DataFile>,
    loads: AtomicU64,
}

impl Source {
    pub fn load(&self, page: u64) -> Page {
        let mut bytes = Arc::<[u8; PAGE]>::new_uninit();
        let target = Arc::get_mut(&mut bytes).expect("it is new").as_mut_ptr();
        // SAFETY: the allocation holds a page, and `read_into` fills it or panics.
        unsafe {
            self.read_into(page, target.cast());
            bytes.assume_init()
        }
    }

    /// Spares the caches the zeroing that a safe read would need.
    ///
    /// # Safety
    /// `target` must be valid for writing a page.
    pub unsafe fn read_into(&self, page: u64, target: *mut u8) {
        self.loads.fetch_add(1, Ordering::Relaxed);
        let (file, offset) = (self.data.file.as_raw_fd(), page as i64 * PAGE as i64);
        // SAFETY: the caller vouches for `target`.
        let count = unsafe { libc::pread(file, target.cast(), PAGE, offset) };
        assert_eq!(count, PAGE as isize, "cannot read page {page}");
    }
}

/// A general-purpose cache, which must be told how to load a page.
pub trait Lookup: Sync {
    fn word(&self, source: &Source, page: u64, offset: usize) -> u64;
}

/// Such a cache with its source.
pub struct Loading<C>(C, Source);

impl<C> Loading<C> {
    pub fn new(cache: C, data: &Arc<DataFile>) -> Self {
        Self(cache, Source { data: data.clone(), loads: AtomicU64::new(0) })
    }
}

impl<C: Lookup> Contender for Loading<C> {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        self.0.word(&self.1, page, offset)
    }

    fn loads(&self) -> u64 {
        self.1.loads.load(Ordering::Relaxed)
    }

    fn warm(&self, loading: bool) -> Result<()> {
        if loading { self.1.data.warm() } else { Ok(()) }
    }
}
