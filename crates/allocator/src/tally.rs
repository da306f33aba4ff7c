//! Counts that a thread gathers by itself, so that it seldom writes a line that others write too.

// Plain std atomics: these are statistics and hints, and no protocol rests on them.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A smaller partition counts one by one: a few counts are a share of it that steering would notice.
const LARGE_PARTITION: u32 = 16_384;
const BATCH: u8 = 16;

/// One thread's part of one counter, which it has not yet added to the partition's.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pending(u8);

impl Pending {
    /// Counts one for a partition of so many frames. True if that was added to `shared`.
    #[inline]
    pub(crate) fn count(&mut self, shared: &AtomicU64, frames: u32) -> bool {
        self.0 += 1;
        let is_due = self.0 == BATCH || frames < LARGE_PARTITION;
        if is_due {
            shared.fetch_add(std::mem::take(&mut self.0).into(), Relaxed);
        }
        is_due
    }
}

/// What one thread has pending for one partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) new_pages: Pending,
    pub(crate) returns: Pending,
    pub(crate) from_free_list: Pending,
    pub(crate) from_queue: Pending,
    pub(crate) from_hand: Pending,
}
