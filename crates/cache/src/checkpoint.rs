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
    /// Each with its first failure.
    files: BTreeMap<FileId, (Arc<FileState>, Option<Error>)>,
    /// An error if a file that it should cover was closed after a failed sync.
    closed_files: Result<()>,
    pages: Vec<(PageId, FrameId)>,
    done: usize,
    /// Zero once a page has been waited for in vain, so that many stuck pages cost one wait.
    patience: Duration,
}

impl Cache {
    /// Begins a checkpoint of every open file.
    pub fn begin_checkpoint(self: &Arc<Self>) -> Result<Checkpoint> {
        self.files.check_open()?;
        let (files, closed_files) = self.files.open_files_and_losses();
        Ok(Checkpoint { closed_files, ..Checkpoint::begin(self, files) })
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
        let mut writes = Checkpoint::collect(&self.cache, vec![self.state.clone()]);
        writes.step(worker, usize::MAX);
        writes
            .files
            .into_values()
            .find_map(|(_, failure)| failure)
            .map_or(self.state.durability.check(), Err)
    }
}

impl Checkpoint {
    pub(crate) fn begin(cache: &Arc<Cache>, files: Vec<Arc<FileState>>) -> Self {
        files.iter().for_each(|file| file.durability.begin_epoch());
        Self::collect(cache, files)
    }

    fn collect(cache: &Arc<Cache>, files: Vec<Arc<FileState>>) -> Self {
        fence(Ordering::SeqCst);
        let files: BTreeMap<_, _> = files.into_iter().map(|file| (file.id, (file, None))).collect();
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
            closed_files: Ok(()),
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
                let (file, failure) =
                    self.files.get_mut(&page.file()).expect("its file was listed");
                failure.get_or_insert_with(|| file.refused(refusal, page.number()));
            }
        }
        for (file, error) in batch.finish() {
            self.files.get_mut(&file).expect("its file was listed").1.get_or_insert(error);
        }
        self.done = end;
        self.progress()
    }

    /// Writes the rest and syncs. On success, every change made before it began is durable.
    pub fn finish(self, worker: &Worker) -> Result<()> {
        let conclude = |(file, outcome): (Arc<FileState>, _)| file.durability.conclude(outcome);
        let closed_files = self.closed_files.clone();
        self.finish_each(worker).into_iter().map(conclude).fold(closed_files, Result::and)
    }

    pub(crate) fn finish_each(mut self, worker: &Worker) -> Vec<(Arc<FileState>, Result<()>)> {
        self.step(worker, usize::MAX);
        let sync = |(file, failure): (Arc<FileState>, Option<Error>)| {
            // A failed sync is the graver news.
            let outcome = self.cache.sync(worker, &file).and(failure.map_or(Ok(()), Err));
            (file, outcome)
        };
        self.files.into_values().map(sync).collect()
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
