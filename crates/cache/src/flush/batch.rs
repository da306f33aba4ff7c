//! Writing pages to their stores: the one path that eviction, the writer and checkpoints share.
//!
//! A page is copied under its latch and written from the copy. So no latch is held while the log
//! or the store works, adjacent pages make one write, and a codec gets bytes that hold still.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use numapool_descriptor::{Frame, ReadLatch, Touch, WriteLatch, Writing};
use numapool_ids::{FileId, NodeRank, PageId};
use numapool_store::{AlignedBytes, Engine};

use crate::buffers::{Buffers, FileRef};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::wal::Lsn;
use crate::worker::{Counter, Worker};

/// The most writes that one batch has in flight.
const RUNS: usize = 32;
/// The longest merged write, unless a page is longer.
const RUN_BYTES: usize = 256 << 10;
/// The most that one batch holds in copies, unless a page is longer.
const BATCH_BYTES: usize = 2 << 20;
/// A batch keeps at most this part of the pool from being evicted.
const POOL_PART: usize = 8;

/// What writes pages.
pub(crate) struct Flusher {
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) engine: Option<Arc<dyn Engine>>,
    pub(crate) host: Arc<dyn Host>,
}

/// Who is writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Foreground,
    Writer,
    Checkpoint,
}

/// Copies of adjacent pages of one file.
struct Run<'c> {
    file: FileRef,
    node: NodeRank,
    first: u64,
    count: u64,
    /// The pages that turn clean by this write.
    pages: Vec<Writing<'c>>,
    copies: AlignedBytes,
    newest: Option<Lsn>,
}

/// Pages on their way out. Its owner must [`flush`](Self::flush) it before waiting for anything,
/// since others may be waiting for these pages.
pub(crate) struct Batch<'c, 'w> {
    flusher: &'c Flusher,
    worker: &'w Worker,
    origin: Origin,
    runs: Vec<Run<'c>>,
    pages: usize,
    /// The first for each file.
    failures: Vec<(FileId, Error)>,
}

impl<'c, 'w> Batch<'c, 'w> {
    pub(crate) fn new(flusher: &'c Flusher, worker: &'w Worker, origin: Origin) -> Self {
        Self { flusher, worker, origin, runs: Vec::new(), pages: 0, failures: Vec::new() }
    }

    /// Takes on the page if it is dirty and that needs no waiting for others.
    pub(crate) fn try_add(&mut self, frame: Frame<'c>, page: PageId) -> bool {
        frame.status().is_dirty()
            && frame
                .try_read(self.worker.reader(), page, Touch::None)
                .is_some_and(|latch| self.add(latch, page))
    }

    /// Takes on the page if it is dirty and nobody else is writing it.
    pub(crate) fn add(&mut self, latch: ReadLatch<'c>, page: PageId) -> bool {
        let Some(writing) = latch.begin_write() else { return false };
        // A codec may encode the same bytes otherwise, and the log has no image to mend a tear.
        if !writing.is_needed() {
            self.flusher.buffers.finish_write(writing);
            return true;
        }
        self.copy(latch.frame(), page, latch.bytes()).pages.push(writing);
        drop(latch);
        self.flush_if_full();
        true
    }

    /// Takes on a page that is latched for invalidation, unless its store has it already. It stays dirty.
    pub(crate) fn add_held(&mut self, latch: &WriteLatch<'c>, page: PageId) {
        if latch.frame().status().is_changed() {
            self.copy(latch.frame(), page, latch.bytes());
            self.flush_if_full();
        }
    }

    fn copy(&mut self, frame: Frame<'c>, page: PageId, bytes: &[u8]) -> &mut Run<'c> {
        let buffers = &self.flusher.buffers;
        let continues = |run: &Run<'_>| {
            let adjacent = run.file.id == page.file() && run.first + run.count == page.number();
            adjacent && run.copies.len() < RUN_BYTES
        };
        if !self.runs.last().is_some_and(continues) {
            self.runs.push(Run {
                file: buffers.file_of(frame, page).expect("a latched page's file is listed"),
                node: buffers.node_of(frame),
                first: page.number(),
                count: 0,
                pages: Vec::new(),
                copies: self.worker.staging().take(),
                newest: None,
            });
        }
        let run = self.runs.last_mut().expect("there is a run");
        if run.count == 1 {
            // From one page straight to a whole run: steps between would litter the heap.
            run.copies.reserve(RUN_BYTES);
        }
        run.copies.push(bytes);
        run.newest = run.newest.max(buffers.meta(frame.id()).lsn.newest());
        run.count += 1;
        self.pages += 1;
        run
    }

    fn flush_if_full(&mut self) {
        let most = (self.flusher.buffers.frame_count() / POOL_PART)
            .min(BATCH_BYTES / self.flusher.buffers.frames.page_size());
        if self.runs.len() >= RUNS || self.pages >= most {
            self.flush();
        }
    }

    /// Writes what was added, and waits until that is done.
    pub(crate) fn flush(&mut self) {
        let mut runs = std::mem::take(&mut self.runs);
        self.pages = 0;
        let mut outcomes = self.flush_logs(&runs);
        let engine = self.flusher.engine.as_ref().filter(|_| runs.len() > 1);
        let (sender, receiver) = engine.map(|_| mpsc::channel()).unzip();
        for (index, run) in runs.iter_mut().enumerate() {
            if outcomes[index].is_err() || run.file.extent.is_closed() {
                continue;
            }
            let (file, first) = (run.file.clone(), run.first);
            let write = move |copies: &mut _| {
                file.storage.write_pages(first, copies).map_err(|error| file.failed(error))
            };
            outcomes[index] = match engine.zip(sender.clone()) {
                Some((engine, done)) if !run.file.storage.is_buffered => {
                    let mut copies = std::mem::take(&mut run.copies);
                    engine.spawn(
                        run.node,
                        Box::new(move || _ = done.send((index, write(&mut copies)))),
                    );
                    // Stands unless the engine reports back.
                    Err(run.file.error(ErrorKind::Io, "the I/O engine dropped a write"))
                }
                _ => write(&mut run.copies),
            };
        }
        drop(sender);
        receiver.into_iter().flatten().for_each(|(index, outcome)| outcomes[index] = outcome);

        // Every page is let go before the user hears of any failure.
        let finish = |(run, outcome)| self.finish_run(run, outcome);
        let failed: Vec<_> = runs.into_iter().zip(outcomes).filter_map(finish).collect();
        failed.into_iter().for_each(|(file, error)| self.fail(&file, error));
    }

    /// Flushes the log once for each file, and tells for each run whether it may be written.
    fn flush_logs(&self, runs: &[Run<'c>]) -> Vec<Result<()>> {
        let mut flushed: Vec<(FileId, Result<()>)> = Vec::new();
        let flush = |run: &Run<'c>| {
            let file = &run.file;
            if !file.wal.needs_flush(run.newest) {
                return Ok(());
            }
            if let Some((_, outcome)) = flushed.iter().find(|(id, _)| *id == file.id) {
                return outcome.clone();
            }
            let of_file = runs.iter().filter(|other| other.file.id == file.id);
            let newest = of_file.filter_map(|run| run.newest).max();
            let outcome = file.flush_wal(self.worker, newest);
            flushed.push((file.id, outcome.clone()));
            outcome
        };
        runs.iter().map(flush).collect()
    }

    fn finish_run(&self, mut run: Run<'c>, outcome: Result<()>) -> Option<(FileRef, Error)> {
        run.copies.truncate(0);
        self.worker.staging().set(run.copies);
        if let Err(error) = outcome {
            let error = if error.page().is_some() { error } else { error.at_page(run.first) };
            return Some((run.file.clone(), error));
        }
        // The sync is requested before the page turns clean, or a checkpoint could skip it.
        run.file.sync.request();
        run.pages.into_iter().for_each(|writing| self.flusher.buffers.finish_write(writing));
        let counter = match self.origin {
            Origin::Foreground => Counter::ForegroundWrites,
            Origin::Writer => Counter::WriterWrites,
            Origin::Checkpoint => Counter::CheckpointWrites,
        };
        self.worker.count(counter, run.count);
        self.worker.count(Counter::WriteCalls, 1);
        None
    }

    fn fail(&mut self, file: &FileRef, error: Error) {
        if self.has_failed(file.id) {
            return;
        }
        if self.origin == Origin::Writer {
            file.sync.report_later(&error);
        }
        if self.origin != Origin::Checkpoint {
            let _ = catch_unwind(AssertUnwindSafe(|| self.flusher.host.report(&error)));
        }
        self.failures.push((file.id, error));
    }

    pub(crate) fn has_failed(&self, file: FileId) -> bool {
        self.failures.iter().any(|(failed, _)| *failed == file)
    }

    /// Writes the rest, and gives the first failure of each file. Those pages are still dirty.
    pub(crate) fn finish(mut self) -> Vec<(FileId, Error)> {
        if !self.runs.is_empty() {
            self.flush();
        }
        self.failures
    }
}
