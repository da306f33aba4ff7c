//! Growing and shrinking a file, and dropping pages from it or from the pool.

use std::ops::Range;

use numapool_descriptor::WriteLatch;
use numapool_ids::PageId;
use numapool_sync::atomic::Ordering;

use super::invalidate::DirtyLatches;
use super::maintainer::Maintainer;
use crate::error::{ErrorKind, Result};
use crate::file::FileState;
use crate::worker::{Tally, Worker};

impl Maintainer {
    pub(crate) fn extend(&self, file: &FileState, count: u64) -> Result<u64> {
        let _resizing = file.lock_for_resize()?;
        file.check_usable()?;
        let first = file.extent.pages();
        if count > 0 {
            self.grow(file, first.saturating_add(count).saturating_mul(self.page_size()))?;
        }
        Ok(first)
    }

    /// Makes the file at least `bytes` long.
    pub(crate) fn grow_to(&self, file: &FileState, bytes: u64) -> Result<()> {
        let _resizing = file.lock_for_resize()?;
        file.check_usable()?;
        if bytes > file.storage.len() { self.grow(file, bytes) } else { Ok(()) }
    }

    pub(crate) fn truncate(&self, worker: &Worker, file: &FileState, pages: u64) -> Result<()> {
        let _resizing = file.lock_for_resize()?;
        file.check_open().and(file.check_writable())?;
        let before = file.extent.pages();
        if pages > before {
            let message =
                format!("cannot truncate to page {pages}: the file ends before page {before}");
            return Err(file.error(ErrorKind::PastEnd, message));
        }
        if pages == before { Ok(()) } else { self.shrink(worker, file, pages * self.page_size()) }
    }

    /// `latch` gives the page in which the file will end, at a moment when no copy of it is in
    /// flight, as one might grow the file again.
    pub(crate) fn set_size<'b>(
        &self,
        worker: &Worker,
        file: &FileState,
        bytes: u64,
        latch: impl FnOnce(u64) -> Result<WriteLatch<'b>>,
    ) -> Result<()> {
        let _resizing = file.lock_for_resize()?;
        file.check_usable()?;
        let (last, kept) = (bytes / self.page_size(), (bytes % self.page_size()) as usize);
        if kept > 0 && file.storage.has_codec() {
            return Err(file.error(ErrorKind::Config, "a file with a codec has only whole pages"));
        }
        let mut last = (kept > 0 && last < file.extent.pages()).then(|| latch(last)).transpose()?;
        last.iter_mut().for_each(WriteLatch::leave_unchanged);
        if bytes < file.storage.len() {
            self.shrink(worker, file, bytes)?;
        } else if bytes > file.storage.len() {
            self.grow(file, bytes)?;
        }
        // This is how the page now reads from the store, so it needs no write.
        last.iter_mut().for_each(|last| last.bytes_mut()[kept..].fill(0));
        Ok(())
    }

    pub(crate) fn discard(&self, worker: &Worker, file: &FileState, number: u64) -> Result<()> {
        let page = file.check_bounds(number)?;
        let _pause = file.extent.pause_moves();
        let found = self.buffers.find_exact(page).map(|frame| (page, frame));
        for (_, latch) in self.invalidate_clean(worker, file, found.into_iter().collect())? {
            let had_changes = &self.buffers.meta(latch.frame().id()).poisoned_with_changes;
            if latch.frame().status().is_poisoned() && had_changes.load(Ordering::Relaxed) {
                file.recovery.lose_page(number);
            }
            self.buffers.invalidate(latch);
        }
        file.wal.images.forget(number..number + 1);
        Ok(())
    }

    pub(crate) fn deallocate(
        &self,
        worker: &Worker,
        file: &FileState,
        pages: Range<u64>,
    ) -> Result<()> {
        let _resizing = file.lock_for_resize()?;
        file.check_usable()?;
        if pages.is_empty() {
            return Ok(());
        }
        file.check_bounds(pages.end - 1)?;
        file.extent.stop_loads_of(pages.clone());
        let outcome = self.invalidate_clean_in(worker, file, pages.clone()).and_then(|dirty| {
            self.destroy(worker, file, pages.clone(), dirty, || file.storage.deallocate(pages))
        });
        file.extent.stop_loads_of(0..0);
        outcome
    }

    fn grow(&self, file: &FileState, bytes: u64) -> Result<()> {
        let pages = bytes.div_ceil(self.page_size());
        if pages > PageId::PAGES_PER_FILE {
            return Err(file.error(ErrorKind::Limit, "a file has at most 2^40 pages"));
        }
        file.storage.grow(bytes).map_err(|error| file.failed(error))?;
        file.sync.request();
        file.extent.set_pages(pages);
        Ok(())
    }

    fn shrink(&self, worker: &Worker, file: &FileState, bytes: u64) -> Result<()> {
        let (before, pages) = (file.extent.pages(), bytes.div_ceil(self.page_size()));
        let outcome = self.invalidate_clean_from(worker, file, pages).and_then(|dirty| {
            self.destroy(worker, file, pages..before, dirty, || file.storage.resize(bytes))
        });
        file.extent.set_pages(if outcome.is_ok() { pages } else { before });
        outcome
    }

    /// Lets `in_store` destroy `pages`, and then forgets those of them that are `dirty`.
    fn destroy(
        &self,
        worker: &Worker,
        file: &FileState,
        pages: Range<u64>,
        dirty: DirtyLatches<'_>,
        in_store: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        file.wal.images.forget(pages.clone());
        let outcome = self
            .flush_whole_log(worker, file)
            .and_then(|()| file.without_copies(Tally::Own(worker), pages.clone(), in_store));
        if outcome.is_ok() || file.extent.is_abandoned() {
            dirty.into_iter().for_each(|(_, latch)| self.buffers.invalidate(latch));
            file.recovery.restore(|lost| pages.contains(&lost), || file.wal.epoch());
        }
        outcome
    }

    fn page_size(&self) -> u64 {
        self.buffers.frames.page_size() as u64
    }
}
