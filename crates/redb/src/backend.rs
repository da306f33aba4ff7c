//! redb's `StorageBackend`.

use std::ops::Bound;
use std::path::Path;
use std::{fmt, io};

use numapool::{Error, ErrorKind, Pool, Store};
use parking_lot::Mutex;
use redb::{BackendError, DatabaseError, StorageBackend};

use crate::Options;
use crate::bytes::ByteFile;
use crate::lock::Lock;

/// One database's storage in a pool. Give it to [`redb::Builder::create_with_backend`].
pub struct Backend {
    pub(crate) bytes: ByteFile,
    /// `None` for an attached store, and once it is closed.
    pub(crate) lock: Mutex<Option<Lock>>,
    pub(crate) read_only: bool,
}

impl Backend {
    /// Opens a file, which is created if there is none, as by [`redb::Database::create`].
    ///
    /// A file that is in use gives [`DatabaseError::DatabaseAlreadyOpen`].
    pub fn create(pool: &Pool, path: impl AsRef<Path>) -> Result<Self, DatabaseError> {
        Options::new().create(pool, path)
    }

    /// As [`create`](Self::create), but the file must exist.
    pub fn open(pool: &Pool, path: impl AsRef<Path>) -> Result<Self, DatabaseError> {
        Options::new().open(pool, path)
    }

    /// Keeps the database in your own store. `name` is for errors and statistics.
    ///
    /// It takes no lock beyond any that the store itself holds.
    pub fn attach(
        pool: &Pool,
        name: impl AsRef<Path>,
        store: impl Store,
    ) -> Result<Self, DatabaseError> {
        Options::new().attach(pool, name, store)
    }

    /// The pool's pages are right only while nobody else writes the file, so the lock on all of it
    /// is held from opening to closing. Refusing smaller ranges is how a backend tells redb that
    /// it cannot share a file with a writer.
    fn whole_lock(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        match (&*self.lock.lock(), start, end) {
            (Some(_), Bound::Unbounded | Bound::Included(0), Bound::Unbounded) => Ok(()),
            _ => Err(BackendError::Unsupported),
        }
    }

    fn check_writable(&self) -> Result<(), BackendError> {
        if self.read_only {
            let error = Error::new(ErrorKind::ReadOnly, "the file is open for reading only");
            return Err(for_redb(error.in_file(self.bytes.name())));
        }
        Ok(())
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.bytes.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.bytes.read(offset, out).map_err(for_redb)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.bytes.write(offset, data).map_err(for_redb)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.bytes.pages.set_size(len).map_err(for_redb)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.bytes.pages.checkpoint().map_err(for_redb)
    }

    fn close(&self) -> Result<(), BackendError> {
        let closed = self.bytes.close().map_err(for_redb);
        *self.lock.lock() = None;
        closed
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.lock_range(start, end).map(|()| true)
    }

    fn try_lock_shared_range(
        &self,
        start: Bound<u64>,
        end: Bound<u64>,
    ) -> Result<bool, BackendError> {
        self.whole_lock(start, end).map(|()| true)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.whole_lock(start, end).and_then(|()| self.check_writable())
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.whole_lock(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.whole_lock(start, end)
    }
}

impl Drop for Backend {
    /// redb closes a backend that it was given. Any other must not stay in the pool, locked.
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backend({:?}, {} bytes)", self.bytes.name(), self.bytes.len())
    }
}

pub(crate) fn for_redb(error: Error) -> BackendError {
    io::Error::from(error).into()
}
