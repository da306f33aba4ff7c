//! Writing pages to their stores: the one path that eviction, the writer and checkpoints share.
//!
//! A page is copied under its latch and written from the copy. So no latch is held while the log
//! or the store works, adjacent pages make one write, and a codec gets bytes that hold still.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use numapool_descriptor::{Frame, ReadLatch, Touch, WriteLatch, Writing};
use numapool_ids::{FileId, NodeRank, PageId};
use numapool_store::{AlignedBytes, Operation, Transfer, is_zeros, write_fully};
use numapool_sync::atomic::Ordering;

use crate::error::foreign;
use crate::roster::Member;
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

/// The most writes that one batch has in flight.
const RUNS: usize = 32;
/// The longest merged write, unless a page is longer.
const RUN_BYTES: usize = 256 << 10;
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
}

/// Copies of adjacent pages of one file.
struct Run<'c> {
    file: Member,
    node: NodeRank,
    first: u64,
    count: u64,
    /// The pages that turn clean by this write.
    pages: Vec<Writing<'c>>,
    copies: AlignedBytes,
    newest: Option<u64>,
    /// Whether the store was told that this write begins.
    begun: bool,
}

/// Pages on their way out. Its owner must [`flush`](Self::flush) it before waiting for anything,
/// since others may be waiting for these pages.
pub(crate) struct Batch<'c, 'w> {
    cache: &'c Cache,
    worker: &'w Worker,
    origin: Origin,
    runs: Vec<Run<'c>>,
    pages: usize,
    /// The first for each file.
    failures: Vec<(FileId, Error)>,
}

impl<'c, 'w> Batch<'c, 'w> {
    pub(crate) fn new(cache: &'c Cache, worker: &'w Worker, origin: Origin) -> Self {
        Self { cache, worker, origin, runs: Vec::new(), pages: 0, failures: Vec::new() }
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
            self.cache.mark_written(writing);
            return true;
        }
        self.copy(latch.frame(), page, latch.bytes()).pages.push(writing);
        drop(latch);
        self.flush_if_full();
        true
    }

    /// Takes on a seized page, unless its store has it already. It stays dirty.
    pub(crate) fn add_held(&mut self, latch: &WriteLatch<'c>, page: PageId) {
        if latch.frame().status().is_changed() {
            self.copy(latch.frame(), page, latch.bytes());
            self.flush_if_full();
        }
    }

    fn copy(&mut self, frame: Frame<'c>, page: PageId, bytes: &[u8]) -> &mut Run<'c> {
        let continues = |run: &Run<'_>| {
            let adjacent = run.file.id == page.file() && run.first + run.count == page.number();
            adjacent && run.copies.len() < RUN_BYTES
        };
        if !self.runs.last().is_some_and(continues) {
            let partition = self.cache.partition_of(frame);
            self.runs.push(Run {
                file: partition
                    .member(page.file())
                    .expect("a latched page's file is on the roster"),
                node: partition.node,
                first: page.number(),
                count: 0,
                pages: Vec::new(),
                copies: self.worker.staging().take(),
                newest: None,
                begun: false,
            });
        }
        let positions = &self.cache.cold(frame.id()).positions;
        let run = self.runs.last_mut().expect("there is a run");
        if run.count == 1 {
            // From one page straight to a whole run: steps between would litter the heap.
            run.copies.reserve(RUN_BYTES);
        }
        run.copies.push(bytes);
        run.newest = run.newest.max(positions.newest());
        run.count += 1;
        self.pages += 1;
        run
    }

    fn flush_if_full(&mut self) {
        let most = (self.cache.frame_count / POOL_PART).min(BATCH_BYTES / self.cache.page_size());
        if self.runs.len() >= RUNS || self.pages >= most {
            self.flush();
        }
    }

    /// Writes what was added, and waits until that is done.
    pub(crate) fn flush(&mut self) {
        let (cache, mut runs) = (self.cache, std::mem::take(&mut self.runs));
        self.pages = 0;
        let mut outcomes = self.flush_logs(&runs);
        for (run, outcome) in runs.iter_mut().zip(&mut outcomes) {
            if outcome.is_ok() && !run.file.closed.load(Ordering::Acquire) {
                *outcome = run.prepare(cache).map_err(|error| cache.count_error(error));
            }
        }

        let engine = cache.engine.as_ref().filter(|_| runs.len() > 1);
        let (sender, receiver) = engine.map(|_| mpsc::channel()).unzip();
        for (index, run) in runs.iter_mut().enumerate().filter(|(_, run)| run.begun) {
            let (file, copies) = (run.file.clone(), std::mem::take(&mut run.copies));
            let page_size = cache.page_size();
            let mut write = Write {
                file,
                offset: run.first * page_size as u64,
                page_size,
                copies,
                ended: false,
            };
            outcomes[index] = match engine.zip(sender.clone()) {
                Some((engine, done)) if !run.file.storage.buffered => {
                    engine.submit(run.node, Box::new(Submitted { write, index, done }));
                    // Stands unless the engine reports back.
                    Err(Error::new(ErrorKind::Io, "the I/O engine dropped a write"))
                }
                _ => {
                    let store = &*write.file.storage.store;
                    let result = foreign(|| write_fully(store, &write.copies, write.offset));
                    run.copies = write.end(result.is_ok());
                    result.map_err(|cause| write_failed(cache, cause))
                }
            };
        }
        drop(sender);
        for (index, result) in receiver.into_iter().flatten() {
            outcomes[index] = result.map(drop).map_err(|cause| write_failed(cache, cause));
        }

        // Every page is let go before the user hears of any failure.
        let failed: Vec<_> = runs
            .into_iter()
            .zip(outcomes)
            .filter_map(|(run, outcome)| self.land(run, outcome))
            .collect();
        failed.into_iter().for_each(|(file, error)| self.fail(&file, error));
    }

    /// Flushes the log once for each file, and tells for each run whether it may be written.
    fn flush_logs(&self, runs: &[Run<'c>]) -> Vec<Result<()>> {
        let mut flushed: Vec<(FileId, Result<()>)> = Vec::new();
        let flush = |run: &Run<'c>| {
            let file = &run.file;
            if !self.cache.needs_log_flush(file, run.newest) {
                return Ok(());
            }
            if let Some((_, outcome)) = flushed.iter().find(|(id, _)| *id == file.id) {
                return outcome.clone();
            }
            let of_file = runs.iter().filter(|other| other.file.id == file.id);
            let newest = of_file.filter_map(|run| run.newest).max();
            let outcome = self.cache.flush_log(self.worker, file, newest);
            flushed.push((file.id, outcome.clone()));
            outcome
        };
        runs.iter().map(flush).collect()
    }

    fn land(&self, mut run: Run<'c>, outcome: Result<()>) -> Option<(Member, Error)> {
        run.copies.truncate(0);
        self.worker.staging().set(run.copies);
        if let Err(error) = outcome {
            let error = if error.page().is_some() { error } else { error.at_page(run.first) };
            return Some((run.file.clone(), error.in_file(&run.file.name)));
        }
        // The duty comes first: a checkpoint that finds a page clean must find its sync owed.
        run.file.durability.owe_sync();
        run.pages.into_iter().for_each(|writing| self.cache.mark_written(writing));
        let counter = match self.origin {
            Origin::Foreground => Counter::ForegroundWrites,
            Origin::Writer => Counter::WriterWrites,
            Origin::Checkpoint => Counter::CheckpointWrites,
        };
        self.worker.count(counter, run.count);
        self.worker.count(Counter::WriteCalls, 1);
        None
    }

    fn fail(&mut self, file: &Member, error: Error) {
        if self.has_failed(file.id) {
            return;
        }
        if self.origin == Origin::Writer {
            file.durability.defer(&error);
        }
        if self.origin != Origin::Checkpoint {
            // Our caller may be loading other pages, which a panic would leave in the table.
            let _ = catch_unwind(AssertUnwindSafe(|| self.cache.host.report(&error)));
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

impl Cache {
    fn mark_written(&self, writing: Writing<'_>) {
        let frame = writing.frame();
        writing.succeed(|| {
            self.cold(frame.id()).positions.written();
            self.partition_of(frame).dirty.remove(frame.place().1);
        });
    }
}

impl Run<'_> {
    /// Turns the copies into what is stored, and tells the store that the write begins.
    fn prepare(&mut self, cache: &Cache) -> Result<()> {
        let offset = self.first * cache.page_size() as u64;
        if let Some(codec) = &self.file.codec {
            for (number, copy) in
                (self.first..).zip(self.copies.chunks_exact_mut(cache.page_size()))
            {
                foreign(|| codec.store(number, copy)).map_err(|cause| {
                    Error::new(ErrorKind::Corrupt, "the codec refused to store it")
                        .caused_by(cause)
                        .at_page(number)
                })?;
            }
        } else {
            // A partial last page keeps its length, unless its padding was given data.
            let stored = self.file.storage.len().saturating_sub(offset);
            if stored < self.copies.len() as u64 && is_zeros(&self.copies[stored as usize..]) {
                self.copies.truncate(stored as usize);
            }
        }
        self.file.storage.begin_write(offset + self.copies.len() as u64)?;
        self.begun = true;
        Ok(())
    }
}

fn write_failed(cache: &Cache, cause: io::Error) -> Error {
    cache.count_error(Error::new(ErrorKind::Io, "cannot write").caused_by(cause))
}

/// A write that the store was told of. Dropped, it counts as failed.
struct Write {
    file: Member,
    offset: u64,
    page_size: usize,
    copies: AlignedBytes,
    ended: bool,
}

impl Write {
    /// Gives the buffer back.
    fn end(&mut self, written: bool) -> AlignedBytes {
        let last_page = self.copies.chunks(self.page_size).next_back().filter(|_| written);
        self.file.storage.end_write(self.offset..self.offset + self.copies.len() as u64, last_page);
        self.ended = true;
        std::mem::take(&mut self.copies)
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if !self.ended {
            self.end(false);
        }
    }
}

/// A write in the engine's hands.
struct Submitted {
    write: Write,
    index: usize,
    done: mpsc::Sender<(usize, io::Result<usize>)>,
}

impl Transfer for Submitted {
    fn operation(&mut self) -> Operation<'_> {
        Operation::write(&*self.write.file.storage.store, self.write.offset, &self.write.copies)
    }

    fn finish(mut self: Box<Self>, result: io::Result<usize>) {
        self.write.end(result.is_ok());
        let _ = self.done.send((self.index, result));
    }
}
