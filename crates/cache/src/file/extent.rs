//! Which pages of a file exist, and which may be loaded just now.

use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};

/// A file's length in pages, and how far it is on its way to being shorter or closed.
pub(crate) struct Extent {
    pages: AtomicU64,
    /// Pages from here on are not loaded. It is below `pages` during a truncation or a close.
    limit: AtomicU64,
    /// Set from the start of a close, and cleared if that turns back.
    closing: AtomicBool,
    closed: AtomicBool,
    /// Held while the size changes, and to begin a close. A close must not keep it, since it waits
    /// for guards whose holders may want it.
    pub(crate) resize_lock: Mutex<()>,
    /// Held while the file closes.
    pub(crate) close_lock: Mutex<()>,
}

impl Extent {
    pub(super) fn new(pages: u64) -> Self {
        Self {
            pages: AtomicU64::new(pages),
            limit: AtomicU64::new(pages),
            closing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            resize_lock: Mutex::default(),
            close_lock: Mutex::default(),
        }
    }

    #[inline]
    pub(crate) fn pages(&self) -> u64 {
        self.pages.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn limit(&self) -> u64 {
        self.limit.load(Ordering::SeqCst)
    }

    pub(crate) fn set_pages(&self, pages: u64) {
        // Whoever sees the new count may load the new pages.
        self.limit.store(pages, Ordering::SeqCst);
        self.pages.store(pages, Ordering::Release);
    }

    /// A load of a page from `first` on either fails, or has mapped its frame when this returns.
    pub(crate) fn stop_loads_from(&self, first: u64) {
        self.limit.store(first, Ordering::SeqCst);
        fence(Ordering::SeqCst);
    }

    pub(crate) fn begin_close(&self) {
        let _between_resizes = self.resize_lock.lock();
        self.closing.store(true, Ordering::SeqCst);
    }

    pub(crate) fn cancel_close(&self) {
        self.limit.store(self.pages(), Ordering::SeqCst);
        self.closing.store(false, Ordering::SeqCst);
    }

    pub(super) fn finish_close(&self) {
        self.closed.store(true, Ordering::Release);
    }

    /// Whether it is closed, or in a close that may yet turn back.
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::SeqCst)
    }

    /// Whether it is closed for good. Any page that it still has is never written.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }
}
