//! One file's view of its log. Files that share a cache need not share a log.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use numapool_ids::NodeRank;
use numapool_store::{BoxError, catch_panic};
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};
use numapool_sync::atomic::{AtomicBool, AtomicU64};
use numapool_sync::{Mutex, seq_cst_pair};

use super::lsn::{Epoch, Lsn};
use crate::error::{Error, ErrorKind, Result};
use crate::worker::{Counter, Worker};

/// Makes the log durable up to and including a position.
pub(crate) type WalFlush = dyn Fn(u64) -> Result<(), BoxError> + Send + Sync;

/// Nodes beyond so many share their part of [`FileWal::unflushed_ends`].
const STRIPES: usize = 8;

/// The LSNs that one file was given, and how far they are durable.
pub(crate) struct FileWal {
    flush: Option<Arc<WalFlush>>,
    has_lsns: AtomicBool,
    epoch: AtomicU64,
    /// The least LSN of the current epoch, to spare most changes the lock.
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
    /// The least LSN of each epoch that no finished checkpoint covers. A full-page image is logged
    /// once in an epoch, so all of the epoch is needed for as long as the page may be written.
    oldest: BTreeMap<Epoch, Lsn>,
    /// How often an LSN was given that a flush had already asked for.
    rewinds: u64,
}

impl FileWal {
    pub(crate) fn new(flush: Option<Arc<WalFlush>>, nodes: usize) -> Self {
        Self {
            flush,
            has_lsns: AtomicBool::new(false),
            epoch: AtomicU64::new(1),
            oldest_in_epoch: AtomicU64::new(u64::MAX),
            unflushed_ends: (0..nodes.min(STRIPES)).map(|_| CachePadded::default()).collect(),
            requested_end: AtomicU64::new(0),
            durable_end: AtomicU64::new(0),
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
        self.history.lock().oldest.retain(|&other, _| other >= epoch);
    }

    /// The redo point: the LSN from which the log is needed to recover this file.
    pub(crate) fn redo_lsn(&self) -> Option<Lsn> {
        self.history.lock().oldest.values().copied().min()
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
        self.flush.is_some() && newest.is_some_and(|lsn| lsn.get() >= self.durable_end.load(SeqCst))
    }

    pub(crate) fn newest_unflushed(&self) -> Option<Lsn> {
        Lsn::from_end(self.unflushed_ends.iter().map(|end| end.load(SeqCst)).max()?)
    }

    /// Makes the log durable up to `newest`, unless it is.
    pub(crate) fn flush_to(&self, worker: &Worker, newest: Option<Lsn>) -> Result<()> {
        let needed = newest.filter(|_| self.needs_flush(newest));
        let Some((flush, lsn)) = self.flush.as_deref().zip(needed) else { return Ok(()) };
        worker.count(Counter::LogWaits, 1);
        let rewinds = {
            let history = self.history.lock();
            self.requested_end.fetch_max(lsn.end(), SeqCst);
            history.rewinds
        };
        seq_cst_pair();
        catch_panic(|| flush(lsn.get())).map_err(|cause| {
            let message = format!("cannot make the log durable up to position {}", lsn.get());
            Error::new(ErrorKind::Log, message).caused_by(cause)
        })?;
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
