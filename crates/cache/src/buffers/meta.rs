//! What the cache knows of a frame that a hit does not need.

use numapool_mover::Votes;
use numapool_sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use numapool_table::Link;

use crate::wal::PageLsn;

/// Stands for no file and for no slot.
pub(super) const NONE: u32 = u32::MAX;

/// The cold half of a buffer descriptor.
#[derive(Default)]
pub(crate) struct FrameMeta {
    pub(super) chain: Link,
    pub(super) list: ListEntry,
    pub(crate) lsn: PageLsn,
    /// Whether the page, while it is poisoned, also has sound changes that the store lacks.
    pub(crate) poisoned_with_changes: AtomicBool,
    pub(crate) votes: Votes,
}

impl FrameMeta {
    /// Exchanges what belongs to the pages of two frames, both of which the caller owns.
    pub(super) fn exchange(&self, other: &Self) {
        self.lsn.exchange(&other.lsn);
        self.votes.exchange(&other.votes);
        let (ours, theirs) = (&self.poisoned_with_changes, &other.poisoned_with_changes);
        ours.store(theirs.swap(ours.load(Relaxed), Relaxed), Relaxed);
    }
}

/// A frame's place on its file's list. The links change under that list's lock.
pub(super) struct ListEntry {
    /// Changed only by the frame's exclusive owner.
    pub(super) file: AtomicU32,
    pub(super) previous: AtomicU32,
    pub(super) next: AtomicU32,
}

impl Default for ListEntry {
    fn default() -> Self {
        let none = || AtomicU32::new(NONE);
        Self { file: none(), previous: none(), next: none() }
    }
}
