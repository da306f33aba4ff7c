//! Log sequence numbers, which users know as log positions, and what a page keeps of them.

use numapool_sync::atomic::AtomicU64;
use numapool_sync::atomic::Ordering::Relaxed;

/// A position in the write-ahead log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(u64);

impl Lsn {
    /// The very last position counts as the one before it, so that each has an [`end`](Self::end).
    pub(crate) fn new(position: u64) -> Self {
        Self(position.min(u64::MAX - 1))
    }

    pub(crate) fn get(self) -> u64 {
        self.0
    }

    /// One more than the position, so that an atomic can use 0 for none.
    pub(super) fn end(self) -> u64 {
        self.0 + 1
    }

    pub(super) fn from_end(end: u64) -> Option<Self> {
        end.checked_sub(1).map(Self)
    }
}

/// The time from the beginning of one checkpoint of a file to that of the next, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(pub(super) u64);

/// What the log knows of one frame's page. It changes only under the page's latch.
#[derive(Default)]
pub(crate) struct PageLsn {
    /// The end of the newest LSN since the page was clean.
    end: AtomicU64,
    /// The epoch of the last logged change, or 0 if that is not known.
    epoch: AtomicU64,
}

impl PageLsn {
    /// For the frame's exclusive owner, when it loses its page.
    #[inline]
    pub(crate) fn reset(&self) {
        self.end.store(0, Relaxed);
        self.epoch.store(0, Relaxed);
    }

    /// For the exclusive owner of two frames whose pages change places.
    pub(crate) fn exchange(&self, other: &Self) {
        for (ours, theirs) in [(&self.end, &other.end), (&self.epoch, &other.epoch)] {
            ours.store(theirs.swap(ours.load(Relaxed), Relaxed), Relaxed);
        }
    }

    /// The page is clean, so its next LSN may be of a log that has started again.
    pub(crate) fn written(&self) {
        self.end.store(0, Relaxed);
    }

    pub(crate) fn record(&self, lsn: Lsn, epoch: Epoch) {
        self.end.store(self.end.load(Relaxed).max(lsn.end()), Relaxed);
        self.epoch.store(epoch.0, Relaxed);
    }

    pub(crate) fn was_logged_in(&self, epoch: Epoch) -> bool {
        self.epoch.load(Relaxed) == epoch.0
    }

    /// How far the log must be durable before the page is written.
    pub(crate) fn newest(&self) -> Option<Lsn> {
        Lsn::from_end(self.end.load(Relaxed))
    }
}
