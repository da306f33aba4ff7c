//! One file's view of its log. Files that share a cache need not share a log.

use std::collections::BTreeMap;

use crossbeam_utils::CachePadded;
use numapool_ids::NodeRank;
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};
use numapool_sync::atomic::{AtomicBool, AtomicU64};
use numapool_sync::{Mutex, seq_cst_pair};

use super::images::ImagedPages;
use super::log::Log;
use super::lsn::{Epoch, Lsn};
use crate::error::Result;
use crate::worker::{Counter, Tally};

/// Nodes beyond so many share their part of [`FileWal::unflushed_ends`].
const STRIPES: usize = 8;
/// Evictors pass over at most so many pools' worth of pages to spare the log one flush.
const LAPS_WITHOUT_FLUSH: usize = 16;

/// The LSNs that one file was given, and how far they are durable.
pub(crate) struct FileWal {
    pub(crate) log: Option<Log>,
    pub(crate) images: ImagedPages,
    has_lsns: AtomicBool,
    epoch: AtomicU64,
    /// The least LSN of the current epoch, to spare most changes the lock.
    oldest_in_epoch: AtomicU64,
    /// The greatest end that no flush has covered, for each node.
    unflushed_ends: Box<[CachePadded<AtomicU64>]>,
    /// How far flushes were begun, and how far they succeeded. Both change under the lock.
    requested_end: AtomicU64,
    durable_end: AtomicU64,
    /// Evictions that passed a page over since the last flush. It is only a hint, so loom need not see it.
    put_off: CachePadded<std::sync::atomic::AtomicUsize>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The least LSN of each epoch that no finished checkpoint covers. A full-page image is logged
    /// once in an epoch, so all of the epoch is needed for as long as the page may be written.
    oldest: BTreeMap<Epoch, Lsn>,
    /// The epoch in which recovery ended, until a checkpoint covers it. Its changes have no LSNs.
    replayed: Option<Epoch>,
    /// How often pages were cut off or cleared, which has no LSN either, and how many of those
    /// times a sync has covered.
    destructions: u64,
    saved_destructions: u64,
    /// How often an LSN was given that a flush had already asked for.
    rewinds: u64,
}

impl History {
    /// The number of the last destruction, unless a sync has covered it.
    fn unsaved_destruction(&self) -> Option<u64> {
        (self.saved_destructions < self.destructions).then_some(self.destructions)
    }
}

impl FileWal {
    pub(crate) fn new(log: Option<Log>, nodes: usize) -> Self {
        Self {
            log,
            images: ImagedPages::default(),
            has_lsns: AtomicBool::new(false),
            epoch: AtomicU64::new(1),
            oldest_in_epoch: AtomicU64::new(u64::MAX),
            unflushed_ends: (0..nodes.min(STRIPES)).map(|_| CachePadded::default()).collect(),
            requested_end: AtomicU64::new(0),
            durable_end: AtomicU64::new(0),
            put_off: CachePadded::default(),
            history: Mutex::default(),
        }
    }

    /// Whether the file was given an LSN since it was opened.
    #[inline]
    pub(crate) fn has_lsns(&self) -> bool {
        self.has_lsns.load(Relaxed)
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
        let mut history = self.history.lock();
        history.oldest.retain(|&other, _| other >= epoch);
        history.replayed.take_if(|replayed| *replayed < epoch);
    }

    /// The redo point: the LSN from which the log is needed to recover this file.
    pub(crate) fn redo_lsn(&self) -> Option<Lsn> {
        let history = self.history.lock();
        history.replayed.map(|_| Lsn::new(0)).or_else(|| history.oldest.values().copied().min())
    }

    /// Keeps the whole log until the next checkpoint, for changes that were replayed from anywhere in it.
    pub(crate) fn note_replay(&self) {
        let mut history = self.history.lock();
        history.replayed = Some(self.epoch());
    }

    pub(crate) fn has_unsaved_replay(&self) -> bool {
        self.history.lock().replayed.is_some()
    }

    /// Call it once the sync that makes the destruction durable has been requested.
    pub(crate) fn note_destruction(&self) {
        self.history.lock().destructions += 1;
    }

    /// Runs `sync`. If that succeeds, it has saved the destructions that came before it.
    pub(crate) fn save_destructions(&self, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(before) = self.history.lock().unsaved_destruction() else { return sync() };
        sync()?;
        let mut history = self.history.lock();
        history.saved_destructions = history.saved_destructions.max(before);
        Ok(())
    }

    pub(crate) fn has_unsaved_destruction(&self) -> bool {
        self.history.lock().unsaved_destruction().is_some()
    }

    /// As [`redo_lsn`](Self::redo_lsn), for a file that can no longer be synced.
    pub(crate) fn redo_lsn_of_loss(&self) -> Option<Lsn> {
        if self.has_unsaved_destruction() { Some(Lsn::new(0)) } else { self.redo_lsn() }
    }

    /// Keeps the log from `lsn` on, until a checkpoint that begins after `epoch` succeeds.
    pub(crate) fn retain(&self, lsn: Lsn, epoch: Epoch) {
        let mut history = self.history.lock();
        history.oldest.entry(epoch).and_modify(|old| *old = lsn.min(*old)).or_insert(lsn);
        if epoch == self.epoch() {
            self.oldest_in_epoch.fetch_min(lsn.get(), SeqCst);
        }
    }

    /// Notes a change to a page on `node`, whose write latch was taken in `epoch`.
    pub(crate) fn record(&self, lsn: Lsn, epoch: Epoch, node: NodeRank) {
        if lsn.get() < self.oldest_in_epoch.load(SeqCst) {
            self.retain(lsn, epoch);
        }
        if !self.has_lsns() {
            self.has_lsns.store(true, Relaxed);
        }
        self.log.iter().for_each(|log| log.note(lsn));
        let unflushed = &self.unflushed_ends[node.index() % self.unflushed_ends.len()];
        unflushed.fetch_max(lsn.end(), SeqCst);
        seq_cst_pair();
        if lsn.get() < self.requested_end.load(SeqCst) {
            // The log may have started again, so no flush that began before now counts for this.
            let mut history = self.history.lock();
            history.rewinds += 1;
            self.requested_end.fetch_min(lsn.get(), SeqCst);
            self.durable_end.fetch_min(lsn.get(), SeqCst);
            unflushed.fetch_max(lsn.end(), SeqCst);
        }
    }

    /// Whether a page whose newest LSN is this must wait for the log.
    pub(crate) fn needs_flush(&self, newest: Option<Lsn>) -> bool {
        self.not_flushed(newest).is_some_and(|(log, lsn)| !log.is_durable(lsn))
    }

    /// Whether an evictor may pass over one more page that needs a flush. Without a limit, such pages
    /// could fill the pool and stay while the few others are evicted over and over.
    pub(crate) fn may_put_off_flush(&self, frames: usize) -> bool {
        self.put_off.fetch_add(1, Relaxed) < frames.saturating_mul(LAPS_WITHOUT_FLUSH)
    }

    fn not_flushed(&self, newest: Option<Lsn>) -> Option<(&Log, Lsn)> {
        self.log.as_ref().zip(newest).filter(|(_, lsn)| lsn.get() >= self.durable_end.load(SeqCst))
    }

    pub(crate) fn newest_unflushed(&self) -> Option<Lsn> {
        Lsn::from_end(self.unflushed_ends.iter().map(|end| end.load(SeqCst)).max()?)
    }

    /// Makes the log durable up to `newest`, unless it is.
    pub(crate) fn flush_to(&self, tally: Tally<'_>, newest: Option<Lsn>) -> Result<()> {
        let Some((log, lsn)) = self.not_flushed(newest) else { return Ok(()) };
        let rewinds = {
            let history = self.history.lock();
            self.requested_end.fetch_max(lsn.end(), SeqCst);
            history.rewinds
        };
        seq_cst_pair();
        // The engine's word stands in for a flush, so a log that starts again voids it likewise.
        if !log.is_durable(lsn) {
            tally.count(Counter::LogWaits, 1);
            log.flush(lsn)?;
        }
        self.put_off.store(0, Relaxed);
        let history = self.history.lock();
        if history.rewinds == rewinds {
            self.durable_end.fetch_max(lsn.end(), SeqCst);
            for end in &self.unflushed_ends {
                let _ = end.fetch_update(SeqCst, SeqCst, |end| (end <= lsn.end()).then_some(0));
            }
        }
        Ok(())
    }
}
