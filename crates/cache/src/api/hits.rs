//! Hits that wait for nothing and run no user code, for a caller that has only a [`WorkerRef`].

use std::sync::atomic::Ordering::Relaxed;

use numapool_descriptor::{ReadLatch, ReaderRef, Touch};
use numapool_ids::PageId;

use super::file::File;
use super::guard::{FrameHint, ReadGuard, WriteGuard};
use super::pin::PagePin;
use crate::worker::WorkerRef;

/// Counts the hit that `hold` gives. A closure here would not always be inlined.
macro_rules! counted {
    ($reader:ident, $hold:expr) => {{
        let hold = if $reader.has_stopped() { None } else { $hold }?;
        ReaderRef::count_hits($reader, 1);
        hold
    }};
}

/// `None` says nothing about the page, and is also the answer to another cache's worker.
#[doc(hidden)]
impl File {
    /// Serves a page that is listed in the directory.
    #[inline(always)]
    pub fn read_listed(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
    ) -> Option<ReadGuard<'_>> {
        Some(ReadGuard::listed(
            &self.0,
            counted!(reader, self.0.listed.read_at_once(reader, number)),
        ))
    }

    /// The same, if the hint is right.
    #[inline(always)]
    pub fn read_listed_in(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
        hint: FrameHint,
    ) -> Option<ReadGuard<'_>> {
        let latch = counted!(reader, self.0.listed.read_in(reader, number, hint.0));
        Some(ReadGuard::listed(&self.0, latch))
    }

    #[inline]
    pub fn pin_listed(&self, WorkerRef(reader): WorkerRef<'_>, number: u64) -> Option<PagePin<'_>> {
        Some(PagePin::listed(&self.0, number, counted!(reader, self.0.listed.pin(reader, number))))
    }

    /// Serves the listed pages that those decline, and others through their descriptors if the hint
    /// or else the page table's guess is right.
    #[inline(always)]
    pub fn read_at_once(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
        hint: FrameHint,
    ) -> Option<ReadGuard<'_>> {
        if reader.has_stopped() || !reader.is_of(&self.0.buffers.frames) {
            return None;
        }
        let latch = self
            .0
            .listed
            .read(reader, number)
            .or_else(|| self.read_unlisted(reader, number, hint))?;
        reader.count_hits(1);
        Some(ReadGuard::new(&self.0, latch))
    }

    #[inline(always)]
    fn read_unlisted(
        &self,
        reader: ReaderRef<'_>,
        number: u64,
        hint: FrameHint,
    ) -> Option<ReadLatch<'_>> {
        let (page, buffers) = (PageId::new(self.0.id, number)?, &*self.0.buffers);
        let hinted = buffers.frames.get(hint.0).filter(|frame| frame.has(page));
        hinted.or_else(|| buffers.frames.get(buffers.guess(page)))?.try_read(
            reader,
            page,
            Touch::Use,
        )
    }

    #[inline]
    pub fn write_at_once(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
    ) -> Option<WriteGuard<'_>> {
        let (page, buffers) = (PageId::new(self.0.id, number)?, &*self.0.buffers);
        if !self.0.state.is_writable.load(Relaxed) || !reader.is_of(&buffers.frames) {
            return None;
        }
        let frame = buffers.frames.get(buffers.guess(page))?;
        Some(WriteGuard::new(&self.0, counted!(reader, frame.write_at_once(reader, page))))
    }
}
