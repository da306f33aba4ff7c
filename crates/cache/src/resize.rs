//! Growing and shrinking a file, and dropping single pages.

use numapool_ids::PageId;
use numapool_sync::atomic::Ordering;

use crate::durability::uninterrupted;
use crate::error::foreign;
use crate::log::NO_POSITION;
use crate::{ErrorKind, File, Result, Worker};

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
            self.resize_store(pages)?;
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
        if pages == before {
            return Ok(());
        }
        let outcome = self.cache.seize_from(worker, file, pages).and_then(|seized| {
            self.resize_store(pages)?;
            seized.into_iter().for_each(|(_, latch)| self.cache.discard(latch));
            Ok(())
        });
        self.set_pages(if outcome.is_ok() { pages } else { before });
        outcome
    }

    /// Drops a page from the cache, with any change that was not yet written. The next read of it
    /// gets what the store has.
    pub fn discard(&self, worker: &Worker, number: u64) -> Result<()> {
        let page = self.state.admit(number)?;
        let found = self.cache.find_surely(page).map(|frame| (page, frame));
        let seized = self.cache.seize(worker, &self.state, found.into_iter().collect())?;
        seized.into_iter().for_each(|(_, latch)| self.cache.discard(latch));
        Ok(())
    }

    fn resize_store(&self, pages: u64) -> Result<()> {
        let (file, bytes) = (&*self.state, self.offset_of(pages));
        let failed = |cause| {
            let message = format!("cannot change the size to {pages} pages");
            self.cache.count_error(file.error(ErrorKind::Io, message).caused_by(cause))
        };
        // Growing over a cut would turn the lost pages into zeros.
        let kept = self.stored_bytes().min(bytes);
        let size = foreign(|| uninterrupted(|| file.store.size())).map_err(failed)?;
        if size < kept {
            return Err(self.cache.count_error(file.cut_short(size)));
        }
        foreign(|| uninterrupted(|| file.store.set_size(bytes))).map_err(failed)?;
        file.stored_bytes.store(bytes, Ordering::Release);
        file.durability.owe_sync(NO_POSITION);
        Ok(())
    }

    fn set_pages(&self, pages: u64) {
        // Whoever sees the new count may load the new pages.
        self.state.limit.store(pages, Ordering::SeqCst);
        self.state.pages.store(pages, Ordering::Release);
    }
}
