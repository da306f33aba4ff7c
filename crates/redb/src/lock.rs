//! Keeping stock redb away from a file that is in a pool.
//!
//! A store's `flock` keeps out other pools. Stock redb holds byte-range locks, which on Linux do
//! not conflict with that.

use std::fs::File;
use std::io;
use std::ops::Bound::Unbounded;
use std::os::unix::fs::MetadataExt;

use numapool::Store;
use numapool::fs::FileStore;
use redb::backends::FileBackend;
use redb::{Database, DatabaseError, ReadOnlyDatabase, StorageBackend, StorageError};

/// Held until it is dropped.
#[expect(dead_code, reason = "the fields hold the locks")]
pub(crate) enum Lock {
    /// An exclusive lock on every byte.
    Writer(Exclusive),
    /// A shared lock on every byte would admit writers that share a file, and turn away readers.
    /// Which bytes a reader must lock and probe is redb's business, so one of its own does that.
    Reader(ReadOnlyDatabase),
}

pub(crate) struct Exclusive(FileBackend);

impl Lock {
    pub(crate) fn take(store: &FileStore) -> Result<Self, DatabaseError> {
        let stock = FileBackend::new(reopen(store).map_err(StorageError::from)?);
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

/// The same file without direct I/O, which stock redb cannot do.
fn reopen(store: &FileStore) -> io::Result<File> {
    let identity = |file: &File| file.metadata().map(|about| (about.dev(), about.ino()));
    let descriptor = store.descriptor().ok_or(io::ErrorKind::Unsupported)?.try_clone_to_owned()?;
    let file = File::options().read(true).write(!store.is_read_only()).open(store.path())?;
    if identity(&file)? != identity(&descriptor.into())? {
        let message = format!("{:?} was replaced while it was being opened", store.path());
        return Err(io::Error::other(message));
    }
    Ok(file)
}
