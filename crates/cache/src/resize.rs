//! Growing and shrinking a file, and dropping single pages.

use numapool_descriptor::Company;
use numapool_ids::PageId;
use numapool_store::is_zeros;
use numapool_sync::atomic::Ordering;

use crate::access::Manner;
use crate::{ErrorKind, File, Result, Worker, WriteGuard};

impl File {
    /// Adds `count` pages of zeros, and gives the number of the first.
    pub fn extend(&self, count: u64) -> Result<u64> {
        let file = &*self.state;
        let _alone = file.resizing.lock();
        file.check_open().and(file.check_writable()).and(file.durability.check())?;
        let first = self.pages();
        let Some(pages) = first.checked_add(count).filter(|&pages| pages <= PageId::PAGES_PER_FILE)
        else {
            let message = format!("cannot add {count} pages to {first}: a file has at most 2^40");
            return Err(file.error(ErrorKind::Limit, message));
        };
        if count > 0 {
            self.resize_store(self.offset_of(pages))?;
            self.set_pages(pages);
        }
        Ok(first)
    }

    /// Keeps the first `pages` pages. If it fails, no page is lost.
    ///
    /// While it runs, the others already count as past the end.
    pub fn truncate(&self, worker: &Worker, pages: u64) -> Result<()> {
        let file = &*self.state;
        let _alone = file.resizing.lock();
        file.check_open().and(file.check_writable())?;
        let before = self.pages();
        if pages > before {
            let message = format!("cannot truncate {before} pages to {pages}");
            return Err(file.error(ErrorKind::PastEnd, message));
        }
        if pages == before { Ok(()) } else { self.shrink(worker, self.offset_of(pages)) }
    }

    /// Cuts or grows a file without a codec to exactly `bytes`. If it fails, nothing has changed.
    pub fn set_size(&self, worker: &Worker, bytes: u64) -> Result<()> {
        let (file, page_size) = (&*self.state, self.cache.page_size() as u64);
        let _alone = file.resizing.lock();
        file.check_open().and(file.check_writable()).and(file.durability.check())?;
        if file.codec.is_some() && !bytes.is_multiple_of(page_size) {
            return Err(file.error(ErrorKind::Config, "a file with a codec has only whole pages"));
        }
        if bytes.div_ceil(page_size) > PageId::PAGES_PER_FILE {
            let message = format!("cannot grow to {bytes} bytes: a file has at most 2^40 pages");
            return Err(file.error(ErrorKind::Limit, message));
        }
        let edge = (bytes % page_size != 0 && bytes / page_size < self.pages())
            .then(|| self.latch_unwritten(worker, bytes / page_size))
            .transpose()?;
        if bytes < self.size() {
            self.shrink(worker, bytes)?;
        } else if bytes > self.size() {
            self.resize_store(bytes)?;
            self.set_pages(bytes.div_ceil(page_size));
        }
        let kept = (bytes % page_size) as usize;
        if let Some(mut edge) = edge.filter(|edge| !is_zeros(&edge[kept..])) {
            edge.mark_unlogged();
            edge[kept..].fill(0);
        }
        Ok(())
    }

    /// Drops a page from the cache, with any change that was not yet written. The next read of it
    /// gets what the store has. If it was poisoned and had sound changes too, checkpoints fail
    /// until it is overwritten.
    pub fn discard(&self, worker: &Worker, number: u64) -> Result<()> {
        let page = self.state.admit(number)?;
        let found = self.cache.find_surely(page).map(|frame| (page, frame));
        let seized = self.cache.seize(worker, &self.state, found.into_iter().collect())?;
        for (_, latch) in seized {
            let had_changes = &self.cache.cold(latch.frame().id()).poisoned_with_changes;
            if latch.frame().status().is_poisoned() && had_changes.load(Ordering::Relaxed) {
                self.state.recovery.lose_page(number);
            }
            self.cache.discard(latch);
        }
        Ok(())
    }

    /// A write guard on a page of which no copy is in flight, as one might grow the file again.
    fn latch_unwritten(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        let deadline = self.cache.deadline();
        self.write_by(worker, number, Manner::ordinary(), Company::NoWrite, deadline)?
            .map_err(|refusal| self.state.refused(refusal, number))
    }

    /// The caller holds `resizing`.
    fn shrink(&self, worker: &Worker, bytes: u64) -> Result<()> {
        let (file, before) = (&*self.state, self.pages());
        let pages = bytes.div_ceil(self.cache.page_size() as u64);
        let outcome = self.cache.seize_from(worker, file, pages).and_then(|seized| {
            self.cache.flush_all_logs(worker).map_err(|error| error.in_file(&file.name))?;
            self.resize_store(bytes)?;
            seized.into_iter().for_each(|(_, latch)| self.cache.discard(latch));
            file.recovery.restore(|lost| lost >= pages, || file.log.epoch());
            Ok(())
        });
        self.set_pages(if outcome.is_ok() { pages } else { before });
        outcome
    }

    fn resize_store(&self, bytes: u64) -> Result<()> {
        let file = &*self.state;
        let failed = |error: crate::Error| self.cache.count_error(error.in_file(&file.name));
        file.storage.resize(bytes).map_err(failed)?;
        file.durability.owe_sync();
        Ok(())
    }

    fn set_pages(&self, pages: u64) {
        // Whoever sees the new count may load the new pages.
        self.state.limit.store(pages, Ordering::SeqCst);
        self.state.pages.store(pages, Ordering::Release);
    }
}
