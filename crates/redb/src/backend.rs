//! redb's `StorageBackend`.

use std::ops::Bound;
use std::{fmt, io};

use numapool::{Error, ErrorKind, PageFile};
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use crate::bytes::ByteFile;
use crate::lock::Lock;

/// The storage of one redb database, cached in a pool. Pass it to
/// [`redb::Builder::create_with_backend`].
pub struct Backend {
    bytes: ByteFile,
    /// `None` for an attached store, and once it is closed.
    lock: Mutex<Option<Lock>>,
    read_only: bool,
}

impl Backend {
    pub(crate) fn new(pages: PageFile, lock: Option<Lock>, read_only: bool) -> Self {
        Self { bytes: ByteFile { pages }, lock: lock.into(), read_only }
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
            return Err(for_redb(error.in_file(self.bytes.pages.name())));
        }
        Ok(())
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.bytes.pages.size())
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
        write!(f, "Backend({:?}, {} bytes)", self.bytes.pages.name(), self.bytes.pages.size())
    }
}

pub(crate) fn for_redb(error: Error) -> BackendError {
    io::Error::from(error).into()
}
