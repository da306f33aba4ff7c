//! Noticing that a connection misses on one page after another, as in a table scan.

use std::ops::Range;

/// So many misses in a row start the reading ahead.
const STREAK: u32 = 4;

/// Whether a scan that would come to `next` may come to `page`. It steps over the inner pages that lie
/// among a tree's leaves.
#[inline]
pub(crate) fn follows(page: u64, next: u64) -> bool {
    page.wrapping_sub(next) < 3
}

#[derive(Default)]
pub(crate) struct ReadAhead {
    next: u64,
    streak: u32,
    /// After an error, so that a bad sector fails no more queries that do not need it.
    pub(crate) disabled: bool,
}

impl ReadAhead {
    /// The pages to load now that `page` has missed: `window` of them, or none.
    pub(crate) fn after_miss(&mut self, page: u64, window: u64) -> Range<u64> {
        self.streak = if follows(page, self.next) { STREAK.min(self.streak + 1) } else { 1 };
        self.next = page + 1 + if self.streak == STREAK && !self.disabled { window } else { 0 };
        page + 1..self.next
    }
}
