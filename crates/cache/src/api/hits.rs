//! Hits that wait for nothing and run no user code, for a caller that has only a [`WorkerRef`].

use std::sync::atomic::Ordering::Relaxed;

use numapool_descriptor::Touch;
use numapool_ids::PageId;

use super::file::File;
use super::guard::{FrameHint, ReadGuard, WriteGuard};
use super::pin::PagePin;
use crate::worker::WorkerRef;

/// `None` says nothing about the page. It is also the answer to another cache's worker, and to one
/// whose next hit is to be sampled.
#[doc(hidden)]
impl File {
    #[inline(always)]
    pub fn read_at_once(&self, worker: WorkerRef<'_>, number: u64) -> Option<ReadGuard<'_>> {
        let buffers = &self.0.buffers;
        // The loader tells the estimator of the pages that it samples.
        let guess = move |page| (!buffers.estimator.samples(page)).then(|| buffers.guess(page));
        Some(ReadGuard::listed(&self.0, self.0.listed.read_at_once(worker.0, number, guess)?))
    }

    #[inline(always)]
    pub fn read_hinted_at_once(
        &self,
        worker: WorkerRef<'_>,
        number: u64,
        hint: FrameHint,
    ) -> Option<ReadGuard<'_>> {
        let reader = worker.unless_stopped()?;
        let guard = match self.0.listed.read_in(reader, number, hint.0) {
            Some(latch) => ReadGuard::listed(&self.0, latch),
            None => {
                let (page, buffers) = (PageId::new(self.0.id, number)?, &self.0.buffers);
                let latch = buffers.frames.get(hint.0)?.read_at_once(reader, page)?;
                buffers.note_request(hint.0, page, Touch::Use);
                ReadGuard::new(&self.0, latch)
            }
        };
        reader.count_hits(1);
        Some(guard)
    }

    /// Serves only a page that is listed in the directory, however many the thread holds.
    #[inline]
    pub fn read_listed(&self, worker: WorkerRef<'_>, number: u64) -> Option<ReadGuard<'_>> {
        let reader = worker.unless_stopped()?;
        let latch = self.0.listed.read(reader, number)?;
        reader.count_hits(1);
        Some(ReadGuard::listed(&self.0, latch))
    }

    #[inline]
    pub fn pin_listed(&self, worker: WorkerRef<'_>, number: u64) -> Option<PagePin<'_>> {
        let reader = worker.unless_stopped()?;
        let pin = self.0.listed.pin(reader, number)?;
        reader.count_hits(1);
        Some(PagePin::listed(&self.0, number, pin))
    }

    #[inline]
    pub fn write_at_once(&self, worker: WorkerRef<'_>, number: u64) -> Option<WriteGuard<'_>> {
        let (reader, buffers) = (worker.unless_stopped()?, &*self.0.buffers);
        let page = PageId::new(self.0.id, number)?;
        let is_writable = self.0.state.is_writable.load(Relaxed);
        if !is_writable || !reader.is_of(&buffers.frames) || buffers.estimator.samples(page) {
            return None;
        }
        let latch = buffers.frames.get(buffers.guess(page))?.write_at_once(reader, page)?;
        reader.count_hits(1);
        Some(WriteGuard::new(&self.0, latch))
    }
}
