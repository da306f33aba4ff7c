//! Writing some pages of one file, on the calling thread.
//!
//! A page is copied under its latch and written from the copy. So no latch is held while the log
//! or the store works, adjacent pages make one write, and a codec gets bytes that hold still.

use numapool_descriptor::{Frame, ReadLatch, WriteLatch, Writing};
use numapool_ids::{NodeRank, PageId};
use numapool_store::AlignedBytes;

use super::flusher::Flusher;
use crate::error::{Error, Result};
use crate::file::{FileState, Run};
use crate::worker::{Counter, Tally};

/// The longest merged write, unless a page is longer.
pub(super) const RUN_BYTES: usize = 256 << 10;
/// The most that one batch holds in copies, unless a page is longer.
const BATCH_BYTES: usize = 2 << 20;
/// A batch keeps at most this part of the pool from being evicted.
const POOL_PART: usize = 8;

/// Who is writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Foreground,
    Writer,
    Checkpoint,
    /// As a checkpoint, except that it does without its pages rather than hang with their store.
    Shrink,
}

/// Pages on their way out. Its owner must [`flush`](Self::flush) it before waiting for anything,
/// since others may be waiting for these pages.
pub(crate) struct Batch<'c> {
    flusher: &'c Flusher,
    file: &'c FileState,
    tally: Tally<'c>,
    origin: Origin,
    runs: Vec<Run>,
    /// The pages that turn clean by these writes, each with the index of its run.
    writing: Vec<(usize, Writing<'c>)>,
    pages: usize,
    spare: Vec<AlignedBytes>,
    first_failure: Option<Error>,
}

impl<'c> Batch<'c> {
    pub(crate) fn new(
        flusher: &'c Flusher,
        file: &'c FileState,
        tally: Tally<'c>,
        origin: Origin,
    ) -> Self {
        let spare = match tally {
            Tally::Own(worker) => vec![worker.staging().take()],
            Tally::OfNode(..) => Vec::new(),
        };
        let (runs, writing) = (Vec::new(), Vec::new());
        Self { flusher, file, tally, origin, runs, writing, pages: 0, spare, first_failure: None }
    }

    /// Takes on the page if it is dirty and that needs no waiting for others.
    pub(crate) fn try_add(&mut self, frame: Frame<'c>, page: PageId) -> bool {
        frame.status().is_dirty() && frame.try_peek(page).is_some_and(|latch| self.add(latch, page))
    }

    /// Takes on the page if it is dirty and nobody else is writing it.
    pub(crate) fn add(&mut self, latch: ReadLatch<'c>, page: PageId) -> bool {
        let Some(writing) = latch.begin_write() else { return false };
        // A codec may encode the same bytes otherwise, and the log has no image to mend a tear.
        if !writing.is_needed() {
            self.flusher.buffers.finish_write(writing);
            return true;
        }
        self.copy(latch.frame(), page, latch.bytes());
        self.writing.push((self.runs.len() - 1, writing));
        drop(latch);
        self.flush_if_full();
        true
    }

    /// Takes on a page that is latched for invalidation, unless its store has it already. It stays dirty.
    pub(crate) fn add_held(&mut self, latch: &WriteLatch<'_>, page: PageId) {
        if latch.frame().status().is_changed() {
            self.copy(latch.frame(), page, latch.bytes());
            self.flush_if_full();
        }
    }

    fn copy(&mut self, frame: Frame<'_>, page: PageId, bytes: &[u8]) {
        let continues = |run: &Run| {
            run.first + (run.bytes.len() / bytes.len()) as u64 == page.number()
                && run.bytes.len() < RUN_BYTES
        };
        if !self.runs.last().is_some_and(continues) {
            let bytes = self.spare.pop().unwrap_or_default();
            self.runs.push(Run { first: page.number(), bytes, newest: None, outcome: Ok(()) });
        }
        let run = self.runs.last_mut().expect("there is a run");
        if run.bytes.len() == bytes.len() {
            // From one page straight to a whole run: steps between would litter the heap.
            run.bytes.reserve(RUN_BYTES);
        }
        run.bytes.push(bytes);
        run.newest = run.newest.max(self.flusher.buffers.meta(frame.id()).lsn.newest());
        self.pages += 1;
    }

    fn flush_if_full(&mut self) {
        let buffers = &self.flusher.buffers;
        if self.pages
            >= (buffers.frame_count() / POOL_PART).min(BATCH_BYTES / buffers.frames.page_size())
        {
            self.flush();
        }
    }

    /// Writes what was added.
    pub(crate) fn flush(&mut self) {
        if self.runs.is_empty() {
            return;
        }
        self.file.write_runs(self.tally, &mut self.runs);
        for (run, writing) in self.writing.drain(..) {
            if self.runs[run].outcome.is_ok() {
                self.flusher.buffers.finish_write(writing);
            }
        }
        let (mut pages, mut calls) = (0, 0);
        for Run { first, mut bytes, outcome, .. } in self.runs.drain(..) {
            match outcome {
                Ok(()) => {
                    pages += bytes.len().div_ceil(self.flusher.buffers.frames.page_size()) as u64;
                    calls += 1;
                }
                Err(error) if error.page().is_some() => _ = self.first_failure.get_or_insert(error),
                Err(error) => _ = self.first_failure.get_or_insert(error.at_page(first)),
            }
            bytes.truncate(0);
            self.spare.push(bytes);
        }
        self.pages = 0;
        self.tally.count(self.origin.counter(), pages);
        self.tally.count(Counter::WriteCalls, calls);
        if self.file.extent.is_abandoned() {
            self.forget_leftovers();
        }
    }

    /// Whoever abandoned the file had to leave the pages that were being written.
    #[cold]
    fn forget_leftovers(&self) {
        let Flusher { buffers, workers, .. } = self.flusher;
        if let Ok(worker) = workers.take(NodeRank::new(0), &buffers.frames) {
            buffers.forget_pages(worker.reader(), self.file.id);
        }
    }

    /// Writes the rest, and gives the first failure since the last call. Those pages are still dirty.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.flush();
        self.first_failure.take().map_or(Ok(()), Err)
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        if let (Tally::Own(worker), Some(bytes)) = (self.tally, self.spare.pop()) {
            worker.staging().set(bytes);
        }
    }
}

impl Origin {
    /// Whether it goes on after a failure, and tells its own caller in place of the host.
    pub(super) fn is_thorough(self) -> bool {
        matches!(self, Self::Checkpoint | Self::Shrink)
    }

    fn counter(self) -> Counter {
        match self {
            Self::Foreground => Counter::ForegroundWrites,
            Self::Writer => Counter::WriterWrites,
            Self::Checkpoint | Self::Shrink => Counter::CheckpointWrites,
        }
    }
}
