//! Checkpoints: write what is dirty now, in file order, then sync. Files are done side by side.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use numapool_descriptor::{Frame, LatchError, Touch};
use numapool_ids::{FileId, FrameId, NodeRank, PageId};
use numapool_sync::Deadline;
use numapool_sync::atomic::{Ordering, fence};

use super::maintainer::Maintainer;
use crate::error::{Error, Result};
use crate::file::{FileState, SLOW, Transfers};
use crate::flush::{Batch, Jobs, Origin, WriteBack, side_by_side};
use crate::wal::{Epoch, FileWal, Lsn};
use crate::worker::{Tally, Worker};

/// How far a checkpoint has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Pages dealt with.
    pub done: u64,
    /// Pages that were dirty when it began.
    pub total: u64,
}

/// A checkpoint that has begun. It holds nothing between steps, and promises nothing until
/// [`finish`](Self::finish) succeeds.
#[must_use]
pub struct Checkpoint {
    maintainer: Arc<Maintainer>,
    files: BTreeMap<FileId, Covered>,
    /// For a checkpoint of the whole cache: an error if a closed file has lost changes.
    closed_files: Option<Result<()>>,
    pages: Vec<(PageId, FrameId)>,
    done: usize,
    /// Zero once a page has been waited for in vain, so that many stuck pages cost one wait.
    timeout: Duration,
}

/// A file in a checkpoint.
struct Covered {
    file: Arc<FileState>,
    /// The epoch that the checkpoint began.
    epoch: Epoch,
    /// The newest LSN then. It is flushed even if its page has gone, since a log that starts
    /// again must never be asked for it.
    unflushed: Option<Lsn>,
    first_failure: Option<Error>,
    outcome: OnceLock<Result<()>>,
}

impl Checkpoint {
    pub(crate) fn of_all_files(maintainer: &Arc<Maintainer>) -> Result<Self> {
        maintainer.files.check_open()?;
        let (files, closed_files) = maintainer.files.open_files_and_losses();
        Ok(Self { closed_files: Some(closed_files), ..Self::begin(maintainer, files) })
    }

    /// Writes the file's dirty pages, and does not sync it.
    pub(crate) fn flush(
        maintainer: &Arc<Maintainer>,
        worker: &Worker,
        file: &Arc<FileState>,
    ) -> Result<()> {
        let mut writes = Self::collect(maintainer, vec![file.clone()], FileWal::epoch);
        writes.step(worker, usize::MAX);
        let failure = writes.files.into_values().find_map(|covered| covered.first_failure);
        failure.map_or(file.sync.check(), Err)
    }

    pub(crate) fn begin(maintainer: &Arc<Maintainer>, files: Vec<Arc<FileState>>) -> Self {
        Self::collect(maintainer, files, FileWal::begin_epoch)
    }

    fn collect(
        maintainer: &Arc<Maintainer>,
        files: Vec<Arc<FileState>>,
        epoch: fn(&FileWal) -> Epoch,
    ) -> Self {
        let cover = |file: Arc<FileState>| {
            let (unflushed, epoch) = (file.wal.newest_unflushed(), epoch(&file.wal));
            (
                file.id,
                Covered { file, epoch, unflushed, first_failure: None, outcome: OnceLock::new() },
            )
        };
        let files: BTreeMap<_, _> = files.into_iter().map(cover).collect();
        fence(Ordering::SeqCst);
        // A page that moved could slip past the search.
        let pauses: Vec<_> = files.values().map(|each| each.file.extent.pause_moves()).collect();
        let mut pages = match files.values().next() {
            Some(only) if files.len() == 1 => maintainer.buffers.dirty_pages_of(&only.file),
            _ => maintainer.buffers.dirty_pages(|page| files.contains_key(&page.file())),
        };
        drop(pauses);
        pages.sort_unstable();
        Self {
            maintainer: maintainer.clone(),
            files,
            closed_files: None,
            pages,
            done: 0,
            timeout: maintainer.wait_timeout,
        }
    }

    pub(super) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { done: self.done as u64, total: self.pages.len() as u64 }
    }

    /// Deals with up to `limit` more pages. A failure does not stop it, so that as much as
    /// possible is saved; `finish` reports the first.
    pub fn step(&mut self, worker: &Worker, limit: usize) -> Progress {
        let end = self.done.saturating_add(limit).min(self.pages.len());
        let (flusher, is_alone) = (&self.maintainer.flusher, self.files.len() == 1);
        let start = |pages: &[(PageId, FrameId)]| {
            let covered = self.files.get_mut(&pages[0].0.file()).expect("its file was listed");
            let file = &covered.file;
            if file.transfers.is_hung() {
                covered.first_failure = Some(file.stalled());
                return None;
            }
            // A write that is in flight already may be the first sign that the store hangs.
            let here = is_alone && !file.transfers.is_writing();
            Some(WriteBack::start(flusher, worker, file, pages, (Origin::Checkpoint, here)))
        };
        let by_file = self.pages[self.done..end].chunk_by(|a, b| a.0.file() == b.0.file());
        for writes in side_by_side(by_file.filter_map(start), |writes| _ = writes.pause()) {
            let (busy, outcome) = writes.finish();
            let outcome = match outcome {
                Err(error) if error.is_stalled() => Err(error),
                outcome => match (outcome, self.save_busy(worker, &writes.file, &busy)) {
                    (Err(first), Err(second)) => Err(first.or_earlier(second)),
                    (first, second) => first.and(second),
                },
            };
            let covered = self.files.get_mut(&writes.file.id).expect("its file was listed");
            match outcome {
                // It is the graver news, since the file must not be called again.
                Err(error) if error.is_stalled() => covered.first_failure = Some(error),
                outcome => covered.first_failure = covered.first_failure.take().or(outcome.err()),
            }
        }
        self.done = end;
        self.progress()
    }

    /// Sees to it that each of `pages`, as it is now, is in its store.
    fn save_busy(
        &mut self,
        worker: &Worker,
        file: &FileState,
        pages: &[(PageId, FrameId)],
    ) -> Result<()> {
        let flusher = &*self.maintainer.flusher;
        let (mut batch, mut first) =
            (Batch::new(flusher, file, Tally::Own(worker), Origin::Checkpoint), Ok(()));
        // A page may have moved since it was listed, so each is looked up again, and then stays.
        let _pause = (!pages.is_empty()).then(|| file.extent.pause_moves());
        for &(page, _) in pages {
            let Some(frame) = flusher.buffers.find_exact(page) else { continue };
            let saved = save(&mut batch, worker, file, (page, frame), self.timeout)?;
            if saved == Err(LatchError::Busy) {
                self.timeout = Duration::ZERO;
            }
            first =
                first.and_then(|()| saved.map_err(|error| file.latch_error(error, page.number())));
        }
        first.and(batch.finish())
    }

    /// Writes the rest and syncs. On success, every change made before it began is durable.
    pub fn finish(self, worker: &Worker) -> Result<()> {
        let conclude = |(file, outcome): (Arc<FileState>, _)| file.sync.conclude(outcome);
        let (maintainer, closed_files) = (self.maintainer.clone(), self.closed_files.clone());
        let outcome = self.finish_each(worker).into_iter().map(conclude).fold(Ok(()), Result::and);
        match closed_files {
            Some(closed_files) => closed_files.and(outcome).and(maintainer.files.take_unreported()),
            None => outcome,
        }
    }

    pub(super) fn finish_each(mut self, worker: &Worker) -> Vec<(Arc<FileState>, Result<()>)> {
        self.step(worker, usize::MAX);
        let (flusher, is_alone) = (&*self.maintainer.flusher, self.files.len() == 1);
        let mut nodes = (0..flusher.buffers.nodes()).map(NodeRank::from_index).cycle();
        let start = |covered: Covered| {
            let (job, covered) = (Jobs::default(), Arc::new(covered));
            if !is_alone {
                let (node, shared) = (nodes.next().expect("a cache has a node"), covered.clone());
                job.spawn(flusher, &covered.file, node, move |tally| _ = shared.finish(tally));
            }
            (job, covered)
        };
        let pause = |(job, _): &(Jobs, _)| _ = job.wait(Deadline::after(SLOW));
        let started = side_by_side(self.files.into_values().map(start), pause);

        let finish = |(job, covered): (Jobs, Arc<Covered>)| {
            let Covered { file, epoch, .. } = &*covered;
            // A sync may rightly take minutes, and this one is the checkpoint's own.
            while !job.wait(Deadline::after(SLOW)) {
                if file.extent.is_abandoned() {
                    return (file.clone(), file.check_recovered(*epoch));
                }
            }
            (file.clone(), covered.finish(Tally::Own(worker)))
        };
        started.into_iter().map(finish).collect()
    }
}

impl Covered {
    /// Does what follows the writing of the file's pages, unless an I/O thread has.
    fn finish(&self, tally: Tally<'_>) -> Result<()> {
        self.outcome.get_or_init(|| self.sync_and_verify(tally)).clone()
    }

    fn sync_and_verify(&self, tally: Tally<'_>) -> Result<()> {
        let (file, written) = (&self.file, self.first_failure.clone().map_or(Ok(()), Err));
        if written.as_ref().is_err_and(Error::is_stalled) {
            return written;
        }
        // A failed sync is the graver news.
        file.sync(tally).and(written)?;
        file.flush_wal(tally, self.unflushed)?;
        file.verify(self.epoch).map(|()| file.wal.retire_before(self.epoch))
    }
}

/// Sees to it that the page, as it is now, is in `batch` or in its store. The outer error is that
/// the store hangs.
fn save<'c>(
    batch: &mut Batch<'c>,
    worker: &Worker,
    file: &FileState,
    (page, frame): (PageId, Frame<'c>),
    timeout: Duration,
) -> Result<Result<(), LatchError>> {
    let is_saved = || !frame.status().is_dirty() || !frame.has(page);
    while !is_saved() && !batch.try_add(frame, page) {
        batch.flush();
        // A write in flight may predate the page's last change, or fail.
        if !file.transfers.wait_unless(Transfers::is_hung, |by| {
            frame.await_write(page, by) != Err(LatchError::Busy)
        }) {
            return Err(file.stalled());
        }
        match frame
            .read(worker.reader(), page, Touch::None, Deadline::after(timeout))
            .map(|latch| batch.add(latch, page))
        {
            Ok(false) => {}
            // While moves pause, a page leaves its frame only when it is clean or no longer wanted.
            Ok(true) | Err(LatchError::Gone) => break,
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(Ok(()))
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.progress()).finish()
    }
}
