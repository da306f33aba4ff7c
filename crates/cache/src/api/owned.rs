//! A guard that borrows nothing.

use std::fmt;
use std::ops::Deref;

use numapool_descriptor::OwnedLatch;

/// Shared access to a page, which may be held across an `await`, sent to another thread, or kept
/// after its file and its pool are dropped. Dropping it does no I/O.
///
/// Like any guard, it keeps the page in its frame and makes writers of the page wait.
#[must_use]
pub struct OwnedReadGuard {
    latch: OwnedLatch,
    number: u64,
}

impl OwnedReadGuard {
    #[inline(always)]
    pub(super) fn new(latch: OwnedLatch, number: u64, page_len: usize) -> Self {
        Self { latch: latch.truncated(page_len), number }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.number
    }
}

impl Deref for OwnedReadGuard {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.latch.bytes()
    }
}

impl AsRef<[u8]> for OwnedReadGuard {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for OwnedReadGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OwnedReadGuard(page {})", self.page())
    }
}

static_assertions::assert_impl_all!(OwnedReadGuard: Send, Sync);
