//! What a file still owes the disk, and what has gone wrong with it.

use numapool_sync::atomic::Ordering::{Acquire, Release, SeqCst};
use numapool_sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use numapool_sync::{Mutex, seq_cst_pair};

use crate::error::foreign;
use crate::file::FileState;
use crate::log::{LAST_POSITION, NO_POSITION};
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

/// In `unsynced`: a sync is owed, for changes that have no log position.
const UNLOGGED: u64 = LAST_POSITION + 1;

pub(crate) struct Durability {
    /// The oldest position written since the last sync began, if anything was written.
    unsynced: AtomicU64,
    /// The same for the sync that is running, or that failed.
    syncing: AtomicU64,
    /// Held during a sync, so that a second caller waits for what the first took on.
    sync_turn: Mutex<()>,
    sync_failed: AtomicBool,
    /// Counts the checkpoints begun. Never 0.
    epoch: AtomicU32,
    faults: Mutex<Faults>,
}

#[derive(Default)]
struct Faults {
    sync: Option<Error>,
    /// A write that failed in the background, for the next checkpoint to tell of.
    untold: Option<Error>,
    /// The last checkpoint failed, so its caller knows that the store is in trouble.
    told: bool,
}

impl Durability {
    /// A file that was just opened owes a sync: what an earlier process wrote may be only cached.
    pub(crate) fn new(read_only: bool) -> Self {
        Self {
            unsynced: AtomicU64::new(if read_only { NO_POSITION } else { UNLOGGED }),
            syncing: AtomicU64::new(NO_POSITION),
            sync_turn: Mutex::default(),
            sync_failed: AtomicBool::new(false),
            epoch: AtomicU32::new(1),
            faults: Mutex::default(),
        }
    }

    /// Records, after a write or a change of size, that a sync is owed.
    pub(crate) fn owe_sync(&self, oldest: u64) {
        // Only the first write after a sync writes this line. If the load finds the duty already
        // there, the fence puts our write before the sync that takes it on.
        let oldest = oldest.min(UNLOGGED);
        fence(SeqCst);
        if self.unsynced.load(SeqCst) > oldest {
            self.unsynced.fetch_min(oldest, SeqCst);
        }
    }

    pub(crate) fn oldest(&self) -> u64 {
        let unsynced = self.unsynced.load(Acquire);
        unsynced.min(self.syncing.load(Acquire))
    }

    /// Read after a page is marked dirty: a checkpoint that this misses will find the page.
    #[inline]
    pub(crate) fn epoch(&self) -> u32 {
        seq_cst_pair();
        self.epoch.load(SeqCst)
    }

    pub(crate) fn begin_epoch(&self) {
        let _ = self.epoch.fetch_update(SeqCst, SeqCst, |epoch| Some(epoch.wrapping_add(1).max(1)));
    }

    /// Fails once a sync has: the store may since have dropped what was written to it.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if !self.sync_failed.load(Acquire) {
            return Ok(());
        }
        self.faults.lock().sync.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn defer(&self, error: &Error) {
        let mut faults = self.faults.lock();
        if !faults.told {
            faults.untold.get_or_insert_with(|| error.clone());
        }
    }

    /// A checkpoint's answer for this file. Each spell of trouble fails at least one checkpoint.
    pub(crate) fn conclude(&self, outcome: Result<()>) -> Result<()> {
        let mut faults = self.faults.lock();
        let untold = faults.untold.take();
        faults.told = outcome.is_err();
        outcome.and(untold.map_or(Ok(()), Err))
    }
}

impl Cache {
    /// Makes all that was written to `file` before this call durable.
    pub(crate) fn sync(&self, worker: &Worker, file: &FileState) -> Result<()> {
        let durability = &file.durability;
        let _turn = durability.sync_turn.lock();
        durability.check()?;
        let take_on = |oldest| {
            durability.syncing.store(oldest, Release);
            (oldest != NO_POSITION).then_some(NO_POSITION)
        };
        if durability.unsynced.fetch_update(SeqCst, SeqCst, take_on).is_err() {
            return Ok(());
        }
        fence(SeqCst);
        worker.count(Counter::Syncs, 1);
        if let Err(cause) = foreign(|| uninterrupted(|| file.store.sync())) {
            let message =
                "a sync failed, so writes may be lost; close the file, open it again and recover";
            let error =
                self.count_error(file.error(ErrorKind::SyncFailed, message).caused_by(cause));
            durability.faults.lock().sync = Some(error.clone());
            durability.sync_failed.store(true, Release);
            return Err(error);
        }
        durability.syncing.store(NO_POSITION, Release);
        Ok(())
    }
}

/// Repeats a call on a store for as long as a signal interrupts it.
pub(crate) fn uninterrupted<T>(call: impl Fn() -> std::io::Result<T>) -> std::io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
