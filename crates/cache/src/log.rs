//! Log positions: keeping pages behind their log, and knowing the oldest change not yet durable.
//!
//! A change's position moves from its page's `first` to `in_flight`, then to its file's
//! `unsynced`, then to `syncing`, and if that fails to the file's `Loss`. It is written to each
//! place before it leaves the one before, and read in the same order, so no reader misses it.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use numapool_descriptor::{Refusal, Touch};
use numapool_store::BoxError;
use numapool_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use numapool_sync::atomic::{AtomicU32, AtomicU64};

use crate::error::foreign;
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

pub(crate) type Flush = dyn Fn(u64) -> Result<(), BoxError> + Send + Sync;

/// Stands for no position where the least one is wanted.
pub(crate) const NO_POSITION: u64 = u64::MAX;
/// Positions above this count as this.
pub(crate) const LAST_POSITION: u64 = u64::MAX - 2;

/// The log positions of one frame's changes.
pub(crate) struct PagePositions {
    /// One more than the newest, or 0.
    end: AtomicU64,
    /// The oldest since the last copy was taken.
    first: AtomicU64,
    /// The oldest in copies that have not reached the store.
    in_flight: AtomicU64,
    /// The file's checkpoint epoch at the last logged change, or 0 if that is not known.
    epoch: AtomicU32,
}

impl Default for PagePositions {
    fn default() -> Self {
        let none = || AtomicU64::new(NO_POSITION);
        Self { end: AtomicU64::new(0), first: none(), in_flight: none(), epoch: AtomicU32::new(0) }
    }
}

impl PagePositions {
    /// For the frame's exclusive owner, when it loses its page.
    #[inline]
    pub(crate) fn reset(&self) {
        self.end.store(0, Relaxed);
        self.first.store(NO_POSITION, Release);
        self.in_flight.store(NO_POSITION, Release);
        self.epoch.store(0, Relaxed);
    }

    /// For the holder of the write latch.
    pub(crate) fn record(&self, position: u64, epoch: u32) {
        let position = position.min(LAST_POSITION);
        self.end.store(self.end.load(Relaxed).max(position + 1), Relaxed);
        self.first.store(self.first.load(Relaxed).min(position), Release);
        self.epoch.store(epoch, Relaxed);
    }

    pub(crate) fn epoch(&self) -> u32 {
        self.epoch.load(Relaxed)
    }

    /// How far the log must be durable before the page is written.
    pub(crate) fn newest(&self) -> Option<u64> {
        self.end.load(Relaxed).checked_sub(1)
    }

    /// For whoever copies the page, under its latch. Gives the oldest position in the copy.
    pub(crate) fn take_off(&self) -> u64 {
        let oldest = self.oldest();
        self.in_flight.store(oldest, Release);
        self.first.store(NO_POSITION, Release);
        oldest
    }

    /// For the same thread, once the file knows of the write.
    pub(crate) fn land(&self) {
        self.in_flight.store(NO_POSITION, Release);
    }

    pub(crate) fn oldest(&self) -> u64 {
        let first = self.first.load(Acquire);
        first.min(self.in_flight.load(Acquire))
    }
}

pub(crate) struct Log {
    flush: Option<Arc<Flush>>,
    /// One more than the furthest position that was flushed.
    durable_end: CachePadded<AtomicU64>,
}

impl Log {
    pub(crate) fn new(flush: Option<Arc<Flush>>) -> Self {
        Self { flush, durable_end: AtomicU64::new(0).into() }
    }

    /// The flush, and its argument, that must precede a page whose newest position is this.
    fn needed(&self, newest: Option<u64>) -> Option<(&Flush, u64)> {
        let position = newest.filter(|&position| position >= self.durable_end.load(Acquire))?;
        Some((self.flush.as_deref()?, position))
    }

    pub(crate) fn is_behind(&self, newest: Option<u64>) -> bool {
        self.needed(newest).is_some()
    }
}

impl Cache {
    pub(crate) fn flush_log(&self, worker: &Worker, newest: Option<u64>) -> Result<()> {
        let Some((flush, position)) = self.log.needed(newest) else { return Ok(()) };
        worker.count(Counter::LogWaits, 1);
        foreign(|| flush(position)).map_err(|cause| {
            let message = format!("cannot make the log durable up to position {position}");
            self.count_error(Error::new(ErrorKind::Log, message).caused_by(cause))
        })?;
        self.log.durable_end.fetch_max(position + 1, AcqRel);
        Ok(())
    }

    /// The least log position of any change that is not yet durable: dirty, being written, or
    /// written and not synced. It waits for write guards that have not yet named a position,
    /// and fails for a page that was poisoned before it had one.
    pub fn oldest_dirty_position(&self, worker: &Worker) -> Result<Option<u64>> {
        let files = self.files.open_files();
        let (mut oldest, deadline) = (NO_POSITION, self.deadline());
        for (page, frame) in self.dirty_pages(|_| true) {
            let frame = self.frames.get(frame).expect("the id came from a frame");
            let positions = &self.cold(frame.id()).positions;
            // This stands in for a guard's later position, so it counts even if it is synced next.
            let mut position = positions.oldest();
            if position == NO_POSITION {
                if let Err(refusal @ (Refusal::Busy | Refusal::Poisoned)) =
                    frame.read(worker.reader(), page, Touch::None, deadline)
                    && let Some(file) = files.iter().find(|file| file.id == page.file())
                {
                    return Err(file.refused(refusal, page.number()));
                }
                position = positions.oldest();
            }
            oldest = oldest.min(position);
        }
        let written = self.files.open_files().into_iter().map(|file| file.durability.oldest());
        let oldest = written.chain(self.files.oldest_lost_position()).fold(oldest, u64::min);
        Ok(Some(oldest).filter(|&position| position <= LAST_POSITION))
    }
}
