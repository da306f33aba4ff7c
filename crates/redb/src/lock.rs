//! Keeping stock redb away from a file that is in a pool.
//!
//! A store's `flock` keeps out other pools. Stock redb holds byte-range locks, which on a local disk
//! do not conflict with that. On NFS and SMB, `flock` is itself a lock on every byte, so there the
//! byte-range locks do both jobs.

use std::fs::File;
use std::ops::Bound::Unbounded;
use std::sync::Arc;

use numapool::Store;
use numapool::fs::FileStore;
use redb::backends::FileBackend;
use redb::{Database, DatabaseError, ReadOnlyDatabase, StorageBackend, StorageError};

/// Both locks, held until this is dropped.
pub(crate) struct Lock {
    store: Arc<FileStore>,
    _ranges: Ranges,
}

#[expect(dead_code, reason = "the fields hold the locks")]
enum Ranges {
    /// An exclusive lock on every byte.
    Writer(Exclusive),
    /// A shared lock on every byte would admit writers that share a file, and turn away readers.
    /// Which bytes a reader must lock and probe is redb's business, so one of its own does that.
    Reader(ReadOnlyDatabase),
}

struct Exclusive(FileBackend);

impl Lock {
    pub(crate) fn take(store: &Arc<FileStore>) -> Result<Self, DatabaseError> {
        let ranges = match Ranges::lock(store) {
            // What is in the way may be the store's own lock.
            Err(DatabaseError::DatabaseAlreadyOpen) => {
                store.unlock();
                Ranges::lock(store)
            }
            ranges => ranges,
        };
        Ok(Self { _ranges: ranges?, store: store.clone() })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.store.unlock();
    }
}

impl Ranges {
    fn lock(store: &FileStore) -> Result<Self, DatabaseError> {
        // A reader reads the file, which stock redb cannot do directly. A writer's lock is on the
        // store's own open file, since SMB enforces it against every other.
        let file = match store.descriptor().filter(|_| !store.is_read_only()) {
            Some(descriptor) => descriptor.try_clone_to_owned().map(File::from),
            None => store.reopen(),
        };
        let stock = FileBackend::new(file.map_err(StorageError::from)?);
        if store.is_read_only() {
            let reader = Database::builder().set_cache_size(0).open_read_only_with_backend(stock);
            return reader.map(Self::Reader);
        }
        match stock.try_lock_range(Unbounded, Unbounded).map_err(StorageError::from)? {
            true => Ok(Self::Writer(Exclusive(stock))),
            false => Err(DatabaseError::DatabaseAlreadyOpen),
        }
    }
}

impl Drop for Exclusive {
    /// Closing the descriptor alone would leave the lock with a forked child.
    fn drop(&mut self) {
        let _ = self.0.close();
    }
}
