//! Growing and shrinking a file, and dropping single pages.

use numapool_descriptor::WriteLatch;
use numapool_ids::PageId;
use numapool_sync::atomic::Ordering;

use super::maintainer::Maintainer;
use crate::error::{ErrorKind, Result};
use crate::file::FileState;
use crate::worker::Worker;

impl Maintainer {
    pub(crate) fn extend(&self, file: &FileState, count: u64) -> Result<u64> {
        let _resizing = file.extent.resize_lock.lock();
        file.check_usable()?;
        let first = file.extent.pages();
        if count > 0 {
            self.grow(file, first.saturating_add(count).saturating_mul(self.page_size()))?;
        }
        Ok(first)
    }

    pub(crate) fn truncate(&self, worker: &Worker, file: &FileState, pages: u64) -> Result<()> {
        let _resizing = file.extent.resize_lock.lock();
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
        let _resizing = file.extent.resize_lock.lock();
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
        let found = self.buffers.find_exact(page).map(|frame| (page, frame));
        for (_, latch) in self.invalidate_clean(worker, file, found.into_iter().collect())? {
            let had_changes = &self.buffers.meta(latch.frame().id()).poisoned_with_changes;
            if latch.frame().status().is_poisoned() && had_changes.load(Ordering::Relaxed) {
                file.recovery.lose_page(number);
            }
            self.buffers.invalidate(latch);
        }
        Ok(())
    }

    fn grow(&self, file: &FileState, bytes: u64) -> Result<()> {
        let pages = bytes.div_ceil(self.page_size());
        if pages > PageId::PAGES_PER_FILE {
            return Err(file.error(ErrorKind::Limit, "a file has at most 2^40 pages"));
        }
        resize_store(file, bytes).map(|()| file.extent.set_pages(pages))
    }

    fn shrink(&self, worker: &Worker, file: &FileState, bytes: u64) -> Result<()> {
        let (before, pages) = (file.extent.pages(), bytes.div_ceil(self.page_size()));
        let outcome = self.invalidate_clean_from(worker, file, pages).and_then(|dirty| {
            self.flush_every_wal(worker)?;
            resize_store(file, bytes)?;
            dirty.into_iter().for_each(|(_, latch)| self.buffers.invalidate(latch));
            file.recovery.restore(|lost| lost >= pages, || file.wal.epoch());
            Ok(())
        });
        file.extent.set_pages(if outcome.is_ok() { pages } else { before });
        outcome
    }

    fn page_size(&self) -> u64 {
        self.buffers.frames.page_size() as u64
    }
}

fn resize_store(file: &FileState, bytes: u64) -> Result<()> {
    file.storage.resize(bytes).map_err(|error| file.failed(error))?;
    file.sync.request();
    Ok(())
}
