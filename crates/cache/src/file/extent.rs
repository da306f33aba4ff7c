//! Which pages of a file exist, and which may be loaded or moved just now.

use std::ops::Range;

use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use numapool_sync::{Mutex, seq_cst_pair};

use super::move_gate::{GatePass, MoveGate};

/// A file's length in pages, and how far it is on its way to being shorter or closed.
pub(crate) struct Extent {
    pages: AtomicU64,
    /// Pages from here on are not loaded. It is below `pages` during a truncation or a close.
    limit: AtomicU64,
    /// The start and the end of the pages that are being deallocated. Loads of them wait.
    hole: [AtomicU64; 2],
    /// Set from the start of a close, and cleared if that turns back.
    closing: AtomicBool,
    closed: AtomicBool,
    abandoned: AtomicBool,
    moves: MoveGate,
    /// Held while the size changes, and to begin a close. A close must not keep it, since it waits
    /// for guards whose holders may want it.
    pub(super) resize_lock: Mutex<()>,
    /// Held while the file closes.
    pub(super) close_lock: Mutex<()>,
}

impl Extent {
    pub(super) fn new(pages: u64) -> Self {
        Self {
            pages: AtomicU64::new(pages),
            limit: AtomicU64::new(pages),
            hole: Default::default(),
            abandoned: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            moves: MoveGate::default(),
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
        self.allow_loads_below(pages);
        self.pages.store(pages, Ordering::Release);
    }

    /// A load of a page from `first` on either fails, or has mapped its frame when this returns.
    /// Those pages then stay in their frames.
    pub(crate) fn stop_loads_from(&self, first: u64) {
        self.limit.store(first, Ordering::SeqCst);
        self.publish_stop();
    }

    /// As [`stop_loads_from`](Self::stop_loads_from), until it is called again with no pages.
    pub(crate) fn stop_loads_of(&self, pages: Range<u64>) {
        self.hole[0].store(pages.start, Ordering::SeqCst);
        self.hole[1].store(pages.end, Ordering::SeqCst);
        self.publish_stop();
    }

    fn publish_stop(&self) {
        fence(Ordering::SeqCst);
        drop(self.moves.pause());
    }

    /// Leave to move a page to another frame. A page that may not be loaded may not move either.
    pub(crate) fn begin_move(&self, number: u64) -> Option<GatePass<'_>> {
        self.moves.enter().filter(|_| number < self.limit() && !self.is_being_deallocated(number))
    }

    /// Keeps every page in its frame, unless it is evicted, until the result is dropped.
    pub(crate) fn pause_moves(&self) -> GatePass<'_> {
        self.moves.pause()
    }

    #[inline]
    pub(crate) fn is_being_deallocated(&self, number: u64) -> bool {
        number < self.hole[1].load(Ordering::SeqCst)
            && number >= self.hole[0].load(Ordering::SeqCst)
    }

    /// The file may have been abandoned while the caller hung, and then stays shut.
    fn allow_loads_below(&self, end: u64) {
        self.limit.store(end, Ordering::SeqCst);
        seq_cst_pair();
        if self.is_abandoned() {
            self.limit.store(0, Ordering::SeqCst);
        }
    }

    /// The caller holds the lock on resizing.
    pub(super) fn begin_close(&self) {
        self.closing.store(true, Ordering::SeqCst);
    }

    pub(super) fn cancel_close(&self) {
        self.allow_loads_below(self.pages());
        self.closing.store(false, Ordering::SeqCst);
    }

    pub(super) fn finish_close(&self) {
        self.closed.store(true, Ordering::Release);
    }

    /// Stops all loads for good. It needs no lock, since the locks' holders may hang.
    pub(super) fn abandon(&self) {
        self.abandoned.store(true, Ordering::SeqCst);
        seq_cst_pair();
        // A swap, so that it follows the store of any thread that has missed the flag.
        self.limit.swap(0, Ordering::SeqCst);
        self.publish_stop();
    }

    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }

    /// Whether it is closed, or in a close that may yet turn back.
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::SeqCst) || self.is_abandoned()
    }

    /// Whether it is closed for good. Any page that it still has is never written.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }
}
