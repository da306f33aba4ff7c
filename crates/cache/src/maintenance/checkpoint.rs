//! Checkpoints: write what is dirty now, in file order, then sync.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use numapool_descriptor::{Frame, LatchError, Touch};
use numapool_ids::{FileId, FrameId, PageId};
use numapool_sync::Deadline;
use numapool_sync::atomic::{Ordering, fence};

use super::maintainer::Maintainer;
use crate::error::{Error, Result};
use crate::file::FileState;
use crate::flush::{Batch, Origin};
use crate::wal::{Epoch, FileWal, Lsn};
use crate::worker::Worker;

/// A file with no more frames than this is searched for dirty pages. For a larger one it is
/// cheaper to search the dirty pages for the file.
const FEW_FRAMES: usize = 256;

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
            (file.id, Covered { file, epoch, unflushed, first_failure: None })
        };
        let files: BTreeMap<_, _> = files.into_iter().map(cover).collect();
        fence(Ordering::SeqCst);
        let mut pages = match files.keys().next() {
            Some(&file) if files.len() == 1 && maintainer.buffers.resident(file) <= FEW_FRAMES => {
                let dirty = maintainer
                    .buffers
                    .pages_of(file)
                    .into_iter()
                    .filter(|(_, frame)| frame.status().is_dirty());
                dirty.map(|(page, frame)| (page, frame.id())).collect()
            }
            _ => maintainer.buffers.dirty_pages(|page| files.contains_key(&page.file())),
        };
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

    pub(super) fn without_waiting(self) -> Self {
        Self { timeout: Duration::ZERO, ..self }
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { done: self.done as u64, total: self.pages.len() as u64 }
    }

    /// Deals with up to `limit` more pages. A failure does not stop it, so that as much as
    /// possible is saved; `finish` reports the first.
    pub fn step(&mut self, worker: &Worker, limit: usize) -> Progress {
        let end = self.done.saturating_add(limit).min(self.pages.len());
        let mut batch = Batch::new(&self.maintainer.flusher, worker, Origin::Checkpoint);
        for &(page, frame) in &self.pages[self.done..end] {
            let frame =
                self.maintainer.buffers.frames.get(frame).expect("the id came from a frame");
            if let Err(error) = save(&mut batch, worker, frame, page, self.timeout) {
                if error == LatchError::Busy {
                    self.timeout = Duration::ZERO;
                }
                let Covered { file, first_failure, .. } =
                    self.files.get_mut(&page.file()).expect("its file was listed");
                first_failure.get_or_insert_with(|| file.latch_error(error, page.number()));
            }
        }
        for (file, error) in batch.finish() {
            self.files
                .get_mut(&file)
                .expect("its file was listed")
                .first_failure
                .get_or_insert(error);
        }
        self.done = end;
        self.progress()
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
        let finish = |Covered { file, epoch, unflushed, first_failure }| {
            // A failed sync is the graver news.
            let saved = file.sync(worker).and(first_failure.map_or(Ok(()), Err));
            let outcome = saved
                .and_then(|()| file.flush_wal(worker, unflushed))
                .and_then(|()| file.verify(epoch));
            if outcome.is_ok() {
                file.wal.retire_before(epoch);
            }
            (file, outcome)
        };
        self.files.into_values().map(finish).collect()
    }
}

/// Sees to it that the page, as it is now, is in `batch` or in its store.
fn save<'c>(
    batch: &mut Batch<'c, '_>,
    worker: &Worker,
    frame: Frame<'c>,
    page: PageId,
    timeout: Duration,
) -> Result<(), LatchError> {
    let is_saved = || !frame.status().is_dirty() || !frame.has(page);
    if is_saved() || batch.try_add(frame, page) {
        return Ok(());
    }
    batch.flush();
    let mut attempt = || {
        // A write in flight may predate the page's last change, or fail. It ends by itself, so
        // only the wait for a guard is limited.
        frame.await_write(page, Deadline::NEVER)?;
        let latch = frame.read(worker.reader(), page, Touch::None, Deadline::after(timeout))?;
        Ok(batch.add(latch, page))
    };
    loop {
        match attempt() {
            Ok(false) if !is_saved() => {}
            // A page leaves its frame only when it is clean or no longer wanted.
            Ok(_) | Err(LatchError::Gone) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.progress()).finish()
    }
}
