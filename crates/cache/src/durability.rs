//! What a file still owes the disk, and what has gone wrong with it.

use numapool_store::call_store;
use numapool_sync::Mutex;
use numapool_sync::atomic::Ordering::{Acquire, Release, SeqCst};
use numapool_sync::atomic::{AtomicBool, fence};

use crate::file::FileState;
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

pub(crate) struct Durability {
    /// Whether anything was written since the last sync began.
    unsynced: AtomicBool,
    /// Held during a sync, so that a second caller waits for what the first took on.
    sync_turn: Mutex<()>,
    sync_failed: AtomicBool,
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
            unsynced: AtomicBool::new(!read_only),
            sync_turn: Mutex::default(),
            sync_failed: AtomicBool::new(false),
            faults: Mutex::default(),
        }
    }

    /// Records, after a write or a change of size, that a sync is owed.
    pub(crate) fn owe_sync(&self) {
        // Only the first write after a sync writes this line. If the load finds the duty already
        // there, the fence puts our write before the sync that takes it on.
        fence(SeqCst);
        if !self.unsynced.load(SeqCst) {
            self.unsynced.swap(true, SeqCst);
        }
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

    pub(crate) fn take_untold(&self) -> Option<Error> {
        self.faults.lock().untold.take()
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
        if !durability.unsynced.swap(false, SeqCst) {
            return Ok(());
        }
        fence(SeqCst);
        worker.count(Counter::Syncs, 1);
        if let Err(cause) = call_store(|| file.storage.store.sync()) {
            let message = "a sync failed, so writes may be lost; close the file, open it again, \
                recover it and call `mark_recovered`";
            let error =
                self.count_error(file.error(ErrorKind::SyncFailed, message).caused_by(cause));
            durability.faults.lock().sync = Some(error.clone());
            durability.sync_failed.store(true, Release);
            return Err(error);
        }
        Ok(())
    }
}
