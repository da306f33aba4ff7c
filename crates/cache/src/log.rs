//! The write-ahead rule: nothing reaches a store before the log that describes it is durable.
//!
//! All of this is kept for each file, since files that share a pool need not share a log.

use std::collections::BTreeMap;

use crossbeam_utils::CachePadded;
use numapool_descriptor::{Refusal, Touch};
use numapool_ids::NodeRank;
use numapool_store::BoxError;
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};
use numapool_sync::atomic::{AtomicBool, AtomicU64};
use numapool_sync::{Mutex, seq_cst_pair};

use crate::error::foreign;
use crate::file::FileState;
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

pub(crate) type Flush = dyn Fn(u64) -> Result<(), BoxError> + Send + Sync;

/// Positions above this count as this, so that each has an end.
const LAST_POSITION: u64 = u64::MAX - 1;
/// Nodes beyond so many share their part of [`FileLog::unflushed_ends`].
const STRIPES: usize = 8;

/// How many checkpoints of a file have begun, plus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

/// What the log knows of one frame's page. It changes only under the page's latch.
#[derive(Default)]
pub(crate) struct PagePositions {
    /// One more than the newest position since the page was clean, or 0.
    end: AtomicU64,
    /// The epoch of the last logged change, or 0 if that is not known.
    epoch: AtomicU64,
}

impl PagePositions {
    /// For the frame's exclusive owner, when it loses its page.
    #[inline]
    pub(crate) fn reset(&self) {
        self.end.store(0, Relaxed);
        self.epoch.store(0, Relaxed);
    }

    /// The page is clean, so its next position may be of a log that has started again.
    pub(crate) fn written(&self) {
        self.end.store(0, Relaxed);
    }

    pub(crate) fn record(&self, position: u64, epoch: Epoch) {
        self.end.store(self.end.load(Relaxed).max(position.min(LAST_POSITION) + 1), Relaxed);
        self.epoch.store(epoch.0, Relaxed);
    }

    pub(crate) fn was_logged_in(&self, epoch: Epoch) -> bool {
        self.epoch.load(Relaxed) == epoch.0
    }

    /// How far the log must be durable before the page is written.
    pub(crate) fn newest(&self) -> Option<u64> {
        self.end.load(Relaxed).checked_sub(1)
    }
}

/// The positions that one file was given. An *end* is one more than a position, or 0 for none.
pub(crate) struct FileLog {
    has_positions: AtomicBool,
    epoch: AtomicU64,
    /// The least position of the current epoch, to spare most changes the lock.
    oldest_in_epoch: AtomicU64,
    /// The greatest end that no flush has covered, for each node.
    unflushed_ends: Box<[CachePadded<AtomicU64>]>,
    /// How far flushes were begun, and how far they succeeded. Both change under the lock.
    requested_end: AtomicU64,
    durable_end: AtomicU64,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The least position of each epoch that no finished checkpoint covers. A page's full image is
    /// logged once in an epoch, so all of it is needed for as long as the page may be written.
    oldest: BTreeMap<Epoch, u64>,
    /// How often a position was given that a flush had already asked for.
    rewinds: u64,
}

impl FileLog {
    pub(crate) fn new(nodes: usize) -> Self {
        Self {
            has_positions: AtomicBool::new(false),
            epoch: AtomicU64::new(1),
            oldest_in_epoch: AtomicU64::new(u64::MAX),
            unflushed_ends: (0..nodes.min(STRIPES)).map(|_| CachePadded::default()).collect(),
            requested_end: AtomicU64::new(0),
            durable_end: AtomicU64::new(0),
            history: Mutex::default(),
        }
    }

    /// Whether the file was given a position since it was opened.
    #[inline]
    pub(crate) fn has_positions(&self) -> bool {
        self.has_positions.load(Relaxed)
    }

    /// Read after a page is marked dirty: a checkpoint that this misses will find the page.
    #[inline]
    pub(crate) fn epoch(&self) -> Epoch {
        seq_cst_pair();
        Epoch(self.epoch.load(SeqCst))
    }

    /// For a checkpoint, before it lists the dirty pages.
    pub(crate) fn begin_epoch(&self) -> Epoch {
        let _history = self.history.lock();
        self.oldest_in_epoch.store(u64::MAX, SeqCst);
        Epoch(self.epoch.fetch_add(1, SeqCst) + 1)
    }

    /// The checkpoint that began `epoch` has succeeded.
    pub(crate) fn retire_before(&self, epoch: Epoch) {
        self.history.lock().oldest.retain(|&other, _| other >= epoch);
    }

    /// The position from which the log is needed to recover this file.
    pub(crate) fn oldest(&self) -> Option<u64> {
        self.history.lock().oldest.values().copied().min()
    }

    /// Keeps the log from `position` on, until a checkpoint that begins after `epoch` succeeds.
    pub(crate) fn retain(&self, position: u64, epoch: Epoch) {
        let mut history = self.history.lock();
        history.oldest.entry(epoch).and_modify(|old| *old = position.min(*old)).or_insert(position);
        if epoch == self.epoch() {
            self.oldest_in_epoch.fetch_min(position, SeqCst);
        }
    }

    /// Notes a change to a page on `node`, whose write latch was taken in `epoch`.
    pub(crate) fn record(&self, position: u64, epoch: Epoch, node: NodeRank) {
        let position = position.min(LAST_POSITION);
        if position < self.oldest_in_epoch.load(SeqCst) {
            self.retain(position, epoch);
        }
        if !self.has_positions() {
            self.has_positions.store(true, Relaxed);
        }
        let unflushed = &self.unflushed_ends[node.index() % self.unflushed_ends.len()];
        unflushed.fetch_max(position + 1, SeqCst);
        seq_cst_pair();
        if position < self.requested_end.load(SeqCst) {
            // The log may have started again, so no flush that began before now counts for this.
            let mut history = self.history.lock();
            history.rewinds += 1;
            self.requested_end.fetch_min(position, SeqCst);
            self.durable_end.fetch_min(position, SeqCst);
            unflushed.fetch_max(position + 1, SeqCst);
        }
    }

    pub(crate) fn is_durable(&self, newest: Option<u64>) -> bool {
        newest.is_none_or(|position| position < self.durable_end.load(SeqCst))
    }

    pub(crate) fn newest_unflushed(&self) -> Option<u64> {
        self.unflushed_ends.iter().map(|end| end.load(SeqCst)).max()?.checked_sub(1)
    }

    fn flush(&self, position: u64, flush: &Flush) -> Result<(), BoxError> {
        let rewinds = {
            let history = self.history.lock();
            self.requested_end.fetch_max(position + 1, SeqCst);
            history.rewinds
        };
        seq_cst_pair();
        foreign(|| flush(position))?;
        let history = self.history.lock();
        if history.rewinds == rewinds {
            self.durable_end.fetch_max(position + 1, SeqCst);
            for end in &self.unflushed_ends {
                let _ = end.fetch_update(SeqCst, SeqCst, |end| (end <= position + 1).then_some(0));
            }
        }
        Ok(())
    }
}

impl Cache {
    /// Whether a page of `file` whose newest position is this would need the log flushed.
    pub(crate) fn needs_log_flush(&self, file: &FileState, newest: Option<u64>) -> bool {
        self.log.is_some() && !file.log.is_durable(newest)
    }

    pub(crate) fn flush_log(
        &self,
        worker: &Worker,
        file: &FileState,
        newest: Option<u64>,
    ) -> Result<()> {
        let needed = newest.filter(|_| self.needs_log_flush(file, newest));
        let Some((flush, position)) = self.log.as_deref().zip(needed) else { return Ok(()) };
        worker.count(Counter::LogWaits, 1);
        file.log.flush(position, flush).map_err(|cause| {
            let message = format!("cannot make the log durable up to position {position}");
            self.count_error(Error::new(ErrorKind::Log, message).caused_by(cause))
        })
    }

    /// Makes every position so far durable. That comes before stored pages are destroyed, since
    /// their rows may have moved to any file.
    pub(crate) fn flush_all_logs(&self, worker: &Worker) -> Result<()> {
        if self.log.is_none() {
            return Ok(());
        }
        let flush = |file: &FileState| self.flush_log(worker, file, file.log.newest_unflushed());
        self.files.open_files().iter().try_for_each(|file| flush(file))
    }

    /// The position from which the log is needed: the least that any file was given since its last
    /// finished checkpoint began. It waits for write guards that have not yet named a position,
    /// and fails for a page that was poisoned before it had one.
    pub fn oldest_dirty_position(&self, worker: &Worker) -> Result<Option<u64>> {
        let (files, deadline) = (self.files.open_files(), self.deadline());
        let mut stand_ins = Vec::new();
        for (page, frame) in self.dirty_pages(|_| true) {
            let frame = self.frames.get(frame).expect("the id came from a frame");
            let positions = &self.cold(frame.id()).positions;
            let status = frame.status();
            if !status.is_pinned() && !status.is_poisoned() {
                continue;
            }
            // An earlier position stands in for the one that a guard has yet to name.
            if let Some(position) = positions.newest() {
                stand_ins.push(position);
            } else if let Err(refusal @ (Refusal::Busy | Refusal::Poisoned)) =
                frame.read(worker.reader(), page, Touch::None, deadline)
                && let Some(file) = files.iter().find(|file| file.id == page.file())
            {
                return Err(file.refused(refusal, page.number()));
            }
        }
        Ok(stand_ins.into_iter().chain(self.files.oldest_position()).min())
    }
}
