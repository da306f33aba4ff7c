//! Which pages of a file exist, and which may be loaded or moved just now.

use std::ops::Range;
use std::task::Waker;

use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use numapool_sync::{Mutex, Parking, Watch};

use super::move_gate::{GatePass, MoveGate};

/// The page from which on none is loaded, or else why none is. So one look tells a page that is past
/// the end from a file that is closed, however many closes turn back meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Limit(i64);

impl Limit {
    const CLOSING: Self = Self(-1);
    /// No other limit replaces this one.
    const ABANDONED: Self = Self(-2);

    /// `number` is that of a `PageId`, and so fits.
    #[inline]
    pub(super) fn admits(self, number: u64) -> bool {
        number.cast_signed() < self.0
    }

    /// `None` if the file is closed or closing.
    pub(super) fn end(self) -> Option<u64> {
        self.0.try_into().ok()
    }

    fn word(self) -> u64 {
        self.0.cast_unsigned()
    }
}

/// A file's length in pages, and how far it is on its way to being shorter or closed.
pub(crate) struct Extent {
    pages: AtomicU64,
    /// A [`Limit`]. It is below `pages` during a truncation or a close.
    limit: AtomicU64,
    /// For the tasks that watch `limit`.
    parking: Parking,
    /// The start and the end of the pages that are being deallocated. Loads of them wait.
    hole: [AtomicU64; 2],
    /// Set from the start of a close, and cleared if that turns back.
    closing: AtomicBool,
    closed: AtomicBool,
    moves: MoveGate,
    /// Held while the size changes, and to begin a close. A close must not keep it, since it waits
    /// for guards whose holders may want it.
    pub(super) resize_lock: Mutex<()>,
    /// Held while the file closes, and while a shrink latches one of its pages.
    pub(super) close_lock: Mutex<()>,
}

impl Extent {
    pub(super) fn new(pages: u64) -> Self {
        Self {
            pages: AtomicU64::new(pages),
            limit: AtomicU64::new(pages),
            parking: Parking::new(),
            hole: Default::default(),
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
    pub(super) fn limit(&self) -> Limit {
        Limit(self.limit.load(Ordering::SeqCst).cast_signed())
    }

    pub(crate) fn set_pages(&self, pages: u64) {
        // Whoever sees the new count may load the new pages.
        self.set_limit(pages);
        self.pages.store(pages, Ordering::Release);
    }

    /// A load of a page from `first` on either fails, or has mapped its frame when this returns.
    /// Those pages then stay in their frames.
    pub(crate) fn stop_loads_from(&self, first: u64) {
        self.set_limit(first);
        self.publish_stop();
    }

    /// As [`stop_loads_from`](Self::stop_loads_from) page 0, for a close that has begun.
    pub(crate) fn stop_all_loads(&self) {
        self.set_limit(Limit::CLOSING.word());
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
        self.moves
            .enter()
            .filter(|_| self.limit().admits(number) && !self.is_being_deallocated(number))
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
    fn set_limit(&self, word: u64) {
        let unless_abandoned = |old| (old != Limit::ABANDONED.word()).then_some(word);
        _ = self.limit.fetch_update(Ordering::SeqCst, Ordering::SeqCst, unless_abandoned);
    }

    /// The caller holds the lock on resizing.
    pub(super) fn begin_close(&self) {
        self.closing.store(true, Ordering::SeqCst);
    }

    pub(super) fn cancel_close(&self) {
        self.set_limit(self.pages());
        self.closing.store(false, Ordering::SeqCst);
    }

    pub(super) fn finish_close(&self) {
        self.closed.store(true, Ordering::Release);
    }

    /// Stops all loads for good. It needs no lock, since the locks' holders may hang.
    pub(super) fn abandon(&self) {
        // A swap, so that in loom too it follows any `set_limit` that has missed it.
        self.limit.swap(Limit::ABANDONED.word(), Ordering::SeqCst);
        self.publish_stop();
        self.parking.wake_tasks(&self.limit, usize::MAX);
    }

    /// Has `waker` woken when the file is abandoned. `None` if it is already.
    pub(super) fn watch_for_abandon(&self, waker: &Waker) -> Option<Watch> {
        let mut limits =
            std::iter::repeat_with(|| self.limit()).take_while(|&it| it != Limit::ABANDONED);
        limits.find_map(|limit| self.parking.watch(&self.limit, limit.word(), waker))
    }

    #[inline]
    pub(crate) fn is_abandoned(&self) -> bool {
        self.limit() == Limit::ABANDONED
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
