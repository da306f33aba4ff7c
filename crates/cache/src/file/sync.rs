//! Whether a file needs a sync, and the failures that its next checkpoint must report.

use numapool_sync::atomic::Ordering::{Acquire, Release, SeqCst};
use numapool_sync::atomic::{AtomicBool, fence};
use numapool_sync::{Deadline, Mutex};

use crate::error::{Error, Result};
use crate::worker::{Counter, Tally};

pub(crate) struct SyncState {
    /// Whether anything was written since the last sync began.
    requested: AtomicBool,
    /// Held during a sync, so that a second caller waits for what the first took on.
    running: Mutex<()>,
    has_failed: AtomicBool,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    sync: Option<Error>,
    /// A write that failed in the background, for the next checkpoint to report.
    unreported: Option<Error>,
    /// The last checkpoint failed, so its caller knows that the store is in trouble.
    is_known: bool,
}

impl SyncState {
    /// A file that was just opened needs a sync: what an earlier process wrote may be only cached.
    pub(super) fn new(read_only: bool) -> Self {
        Self {
            requested: AtomicBool::new(!read_only),
            running: Mutex::default(),
            has_failed: AtomicBool::new(false),
            failures: Mutex::default(),
        }
    }

    /// Records, after a write or a change of size, that the next checkpoint must sync.
    pub(crate) fn request(&self) {
        // Only the first write after a sync writes this line. If the load finds the request already
        // there, the fence puts our write before the sync that takes it on.
        fence(SeqCst);
        if !self.requested.load(SeqCst) {
            self.requested.swap(true, SeqCst);
        }
    }

    /// Runs `sync` if it was requested. A failure is final.
    pub(super) fn sync(
        &self,
        tally: Tally<'_>,
        deadline: Deadline,
        sync: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _running = self.running.lock_until(deadline).ok_or_else(Error::stalled)?;
        self.check()?;
        if !self.requested.swap(false, SeqCst) {
            return Ok(());
        }
        fence(SeqCst);
        tally.count(Counter::Syncs, 1);
        sync().inspect_err(|error| {
            self.failures.lock().sync = Some(error.clone());
            self.has_failed.store(true, Release);
        })
    }

    /// Fails once a sync has: the store may since have dropped what was written to it.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.has_failed.load(Acquire) { self.failure() } else { Ok(()) }
    }

    #[cold]
    fn failure(&self) -> Result<()> {
        self.failures.lock().sync.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn report_later(&self, error: &Error) {
        let mut failures = self.failures.lock();
        if !failures.is_known {
            failures.unreported.get_or_insert_with(|| error.clone());
        }
    }

    pub(crate) fn take_unreported(&self) -> Option<Error> {
        self.failures.lock().unreported.take()
    }

    /// A checkpoint's answer for this file. Each spell of trouble fails at least one checkpoint.
    pub(crate) fn conclude(&self, outcome: Result<()>) -> Result<()> {
        let mut failures = self.failures.lock();
        let unreported = failures.unreported.take();
        failures.is_known = outcome.is_err();
        outcome.and(unreported.map_or(Ok(()), Err))
    }
}
