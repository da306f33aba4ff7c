//! Checkpoints: write what is dirty now, in file order, then sync.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use numapool_descriptor::{Frame, Refusal, Touch};
use numapool_ids::{FileId, FrameId, PageId};
use numapool_sync::Deadline;
use numapool_sync::atomic::{Ordering, fence};

use crate::file::FileState;
use crate::log::{Epoch, FileLog};
use crate::write_back::{Batch, Origin};
use crate::{Cache, Error, File, Result, Worker};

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
    cache: Arc<Cache>,
    files: BTreeMap<FileId, Covered>,
    /// For a checkpoint of the whole cache: an error if a closed file has lost changes.
    closed_files: Option<Result<()>>,
    pages: Vec<(PageId, FrameId)>,
    done: usize,
    /// Zero once a page has been waited for in vain, so that many stuck pages cost one wait.
    patience: Duration,
}

/// A file in a checkpoint.
struct Covered {
    file: Arc<FileState>,
    /// The epoch that the checkpoint began.
    epoch: Epoch,
    /// The newest position then. It is flushed even if its page has gone, since a log that starts
    /// again must never be asked for it.
    unflushed: Option<u64>,
    first_failure: Option<Error>,
}

impl Cache {
    /// Begins a checkpoint of every open file.
    pub fn begin_checkpoint(self: &Arc<Self>) -> Result<Checkpoint> {
        self.files.check_open()?;
        let (files, closed_files) = self.files.open_files_and_losses();
        Ok(Checkpoint { closed_files: Some(closed_files), ..Checkpoint::begin(self, files) })
    }

    /// At least every page that was dirty throughout the call and that `wanted` accepts.
    pub(crate) fn dirty_pages(&self, wanted: impl Fn(PageId) -> bool) -> Vec<(PageId, FrameId)> {
        let mut found = Vec::new();
        for id in self.partition_ids() {
            self.partitions[id.index()].dirty.for_each(|slot| {
                let frame = self.frames.at(id, slot);
                found.extend(
                    frame.page().filter(|&page| wanted(page)).map(|page| (page, frame.id())),
                );
            });
        }
        found
    }
}

impl File {
    /// Begins a checkpoint of this file.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        self.state.check_open()?;
        Ok(Checkpoint::begin(&self.cache, vec![self.state.clone()]))
    }

    /// Hands this file's dirty pages to its store, and does not sync it.
    pub fn flush(&self, worker: &Worker) -> Result<()> {
        self.state.check_open()?;
        let mut writes = Checkpoint::collect(&self.cache, vec![self.state.clone()], FileLog::epoch);
        writes.step(worker, usize::MAX);
        writes
            .files
            .into_values()
            .find_map(|covered| covered.first_failure)
            .map_or(self.state.durability.check(), Err)
    }
}

impl Checkpoint {
    pub(crate) fn begin(cache: &Arc<Cache>, files: Vec<Arc<FileState>>) -> Self {
        Self::collect(cache, files, FileLog::begin_epoch)
    }

    fn collect(
        cache: &Arc<Cache>,
        files: Vec<Arc<FileState>>,
        epoch: fn(&FileLog) -> Epoch,
    ) -> Self {
        let cover = |file: Arc<FileState>| {
            let (unflushed, epoch) = (file.log.newest_unflushed(), epoch(&file.log));
            (file.id, Covered { file, epoch, unflushed, first_failure: None })
        };
        let files: BTreeMap<_, _> = files.into_iter().map(cover).collect();
        fence(Ordering::SeqCst);
        let mut pages = match files.keys().next() {
            Some(&file)
                if files.len() == 1 && cache.frame_counts(file).sum::<usize>() <= FEW_FRAMES =>
            {
                let dirty =
                    cache.pages_of(file).into_iter().filter(|(_, frame)| frame.status().is_dirty());
                dirty.map(|(page, frame)| (page, frame.id())).collect()
            }
            _ => cache.dirty_pages(|page| files.contains_key(&page.file())),
        };
        pages.sort_unstable();
        Self {
            cache: cache.clone(),
            files,
            closed_files: None,
            pages,
            done: 0,
            patience: cache.wait_timeout,
        }
    }

    /// Sets how long it waits for a page that others hold, in place of the cache's setting.
    pub fn wait_timeout(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { done: self.done as u64, total: self.pages.len() as u64 }
    }

    /// Deals with up to `limit` more pages. A failure does not stop it, so that as much as
    /// possible is saved; `finish` reports the first.
    pub fn step(&mut self, worker: &Worker, limit: usize) -> Progress {
        let end = self.done.saturating_add(limit).min(self.pages.len());
        let mut batch = Batch::new(&self.cache, worker, Origin::Checkpoint);
        for &(page, frame) in &self.pages[self.done..end] {
            let frame = self.cache.frames.get(frame).expect("the id came from a frame");
            if let Err(refusal) = save(&mut batch, worker, frame, page, self.patience) {
                if refusal == Refusal::Busy {
                    self.patience = Duration::ZERO;
                }
                let Covered { file, first_failure, .. } =
                    self.files.get_mut(&page.file()).expect("its file was listed");
                first_failure.get_or_insert_with(|| file.refused(refusal, page.number()));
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
        let conclude = |(file, outcome): (Arc<FileState>, _)| file.durability.conclude(outcome);
        let (cache, closed_files) = (self.cache.clone(), self.closed_files.clone());
        let outcome = self.finish_each(worker).into_iter().map(conclude).fold(Ok(()), Result::and);
        match closed_files {
            Some(closed_files) => closed_files.and(outcome).and(cache.files.take_untold()),
            None => outcome,
        }
    }

    pub(crate) fn finish_each(mut self, worker: &Worker) -> Vec<(Arc<FileState>, Result<()>)> {
        self.step(worker, usize::MAX);
        let finish = |Covered { file, epoch, unflushed, first_failure }| {
            // A failed sync is the graver news.
            let saved = self.cache.sync(worker, &file).and(first_failure.map_or(Ok(()), Err));
            let outcome = saved
                .and_then(|()| self.cache.flush_log(worker, &file, unflushed))
                .and_then(|()| self.cache.verify(&file, epoch));
            if outcome.is_ok() {
                file.log.retire_before(epoch);
            }
            (file, outcome)
        };
        self.files.into_values().map(finish).collect()
    }
}

impl Cache {
    /// Checks that a file whose dirty pages were all saved lacks no other change.
    fn verify(&self, file: &FileState, epoch: Epoch) -> Result<()> {
        let stored = if file.read_only { Ok(()) } else { file.storage.verify() };
        let stored = stored.or_else(|error| {
            // A file that was closed or removed meanwhile is anybody's to change.
            let _settled = file.closing.load(Ordering::SeqCst).then(|| file.shutting.lock());
            if file.closed.load(Ordering::Acquire) { Ok(()) } else { Err(self.count_error(error)) }
        });
        stored.and(file.recovery.check(epoch)).map_err(|error| error.in_file(&file.name))
    }
}

/// Sees to it that the page, as it is now, is in `batch` or in its store.
fn save<'c>(
    batch: &mut Batch<'c, '_>,
    worker: &Worker,
    frame: Frame<'c>,
    page: PageId,
    patience: Duration,
) -> Result<(), Refusal> {
    let is_saved = || !frame.status().is_dirty() || !frame.has(page);
    if is_saved() || batch.try_add(frame, page) {
        return Ok(());
    }
    batch.flush();
    let mut attempt = || {
        // A write in flight may predate the page's last change, or fail. It ends by itself, so
        // only the wait for a guard is limited.
        frame.await_write(page, Deadline::NEVER)?;
        let latch = frame.read(worker.reader(), page, Touch::None, Deadline::after(patience))?;
        Ok(batch.add(latch, page))
    };
    loop {
        match attempt() {
            Ok(false) if !is_saved() => {}
            // A page leaves its frame only when it is clean or no longer wanted.
            Ok(_) | Err(Refusal::Gone) => return Ok(()),
            Err(refusal) => return Err(refusal),
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.progress()).finish()
    }
}
