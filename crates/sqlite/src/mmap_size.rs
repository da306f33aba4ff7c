//! `PRAGMA mmap_size`, which here says how much of the file SQLite may read in place in the pool.

use crate::stock::StockFile;

/// SQLite fetches pages only once the pragma has been given, so the VFS gives it, with this value.
/// It means the whole file, and unlike a program's own value it does not show.
pub(crate) const UNASKED: i64 = i64::MAX - 0x706f_6f6c;

#[derive(Default)]
pub(crate) struct MmapSize {
    /// What the stock VFS would answer.
    shown: i64,
    /// Nothing is mapped, so SQLite's bound on the size of a mapping does not apply to this.
    limit: i64,
    /// Whether it was ever above 0, which is what SQLite itself sets on opening.
    pub(crate) is_set: bool,
}

impl MmapSize {
    /// Takes a new value, unless it is negative, and gives the old.
    pub(crate) fn replace(&mut self, new: i64, stock: StockFile) -> i64 {
        let old = self.shown;
        match new {
            ..0 => {}
            0 | UNASKED => *self = Self { shown: 0, limit: new, ..*self },
            _ => *self = Self { shown: stock.allowed_mmap_size(new), limit: new, ..*self },
        }
        self.is_set |= new > 0;
        old
    }

    #[inline]
    pub(crate) fn covers(&self, end: i64) -> bool {
        end <= self.limit
    }
}
