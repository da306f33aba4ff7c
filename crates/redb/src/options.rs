//! Opening and locking a database's file.

use std::io;
use std::path::Path;
use std::sync::Arc;

use numapool::fs::{FileStore, OpenError};
use numapool::{Affinity, BoxError, Error, ErrorKind, FileOptions, FormatCheck, Pool, Store};
use redb::{DatabaseError, StorageError};

use crate::Backend;
use crate::backend::for_redb;
use crate::bytes::ByteFile;
use crate::lock::Lock;

/// How a [`Backend`] is opened.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    affinity: Affinity,
    direct: bool,
    read_only: bool,
}

impl Options {
    /// Buffered and writable.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the database's pages should go.
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity, ..self }
    }

    /// Bypasses the kernel's page cache. Opening fails where the file system refuses that.
    pub fn direct(self, direct: bool) -> Self {
        Self { direct, ..self }
    }

    /// Refuses every change, and shares the file with other readers: for
    /// [`redb::Builder::open_read_only_with_backend`].
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// As [`Backend::create`], with these options.
    pub fn create(self, pool: &Pool, path: impl AsRef<Path>) -> Result<Backend, DatabaseError> {
        let (path, how) = (path.as_ref(), self.for_file(pool));
        let opened = match how.create(path) {
            Err(OpenError::Io(error)) if error.kind() == io::ErrorKind::AlreadyExists => {
                how.open(path)
            }
            created => created,
        };
        self.lock_and_attach(pool, path, opened)
    }

    /// As [`Backend::open`], with these options.
    pub fn open(self, pool: &Pool, path: impl AsRef<Path>) -> Result<Backend, DatabaseError> {
        self.lock_and_attach(pool, path.as_ref(), self.for_file(pool).open(path.as_ref()))
    }

    /// As [`Backend::attach`], with these options. Direct I/O is the store's own business.
    pub fn attach(
        self,
        pool: &Pool,
        name: impl AsRef<Path>,
        store: impl Store,
    ) -> Result<Backend, DatabaseError> {
        let options = FileOptions::new().affinity(self.affinity).read_only(self.read_only);
        // redb's files are arrays of bytes, whatever the pool's page size.
        let options = options.format_check(FormatCheck::Skip);
        let pages = pool.attach_with(name.as_ref(), store, &options).map_err(refused)?;
        let bytes = ByteFile { pages };
        Ok(Backend { bytes, lock: None.into(), read_only: self.read_only })
    }

    fn for_file(self, pool: &Pool) -> numapool::fs::OpenOptions {
        let how = numapool::fs::OpenOptions::new().read_only(self.read_only);
        if self.direct { how.direct(pool.page_size()) } else { how }
    }

    fn lock_and_attach(
        self,
        pool: &Pool,
        path: &Path,
        opened: Result<FileStore, OpenError>,
    ) -> Result<Backend, DatabaseError> {
        let failed = |kind, cause: BoxError| {
            refused(Error::new(kind, "cannot open the file").caused_by(cause).in_file(path))
        };
        let store = opened.map(Arc::new).map_err(|cause| match cause {
            OpenError::Locked => DatabaseError::DatabaseAlreadyOpen,
            OpenError::Io(cause) => failed(ErrorKind::Io, cause.into()),
            cause @ OpenError::CannotLock(_) => failed(ErrorKind::Io, cause.into()),
            cause => failed(ErrorKind::Config, cause.into()),
        })?;
        // The lock comes before the pool learns the length, which a writer could still change.
        let lock = Lock::take(&store)?;
        let backend = self.attach(pool, path, store)?;
        *backend.lock.lock() = Some(lock);
        Ok(backend)
    }
}

fn refused(error: Error) -> DatabaseError {
    StorageError::from(for_redb(error)).into()
}
