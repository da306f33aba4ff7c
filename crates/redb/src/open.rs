//! Opening and locking a database's file.

use std::io;
use std::path::Path;
use std::sync::Arc;

use numapool::fs::{FileStore, OpenError};
use numapool::{Affinity, BoxError, Error, ErrorKind, FileOptions, FormatCheck, Pool, Store};
use redb::{DatabaseError, StorageError};

use crate::backend::{Backend, for_redb};
use crate::lock::Lock;

type Opened = Result<Backend, DatabaseError>;

impl Backend {
    /// Opens the file at `path`, or creates it if it does not exist, like
    /// [`redb::Database::create`].
    ///
    /// If the file is in use, this returns [`DatabaseError::DatabaseAlreadyOpen`].
    pub fn create(pool: &Pool, path: impl AsRef<Path>) -> Opened {
        Options::new().create(pool, path)
    }

    /// Like [`create`](Self::create), but the file must exist.
    pub fn open(pool: &Pool, path: impl AsRef<Path>) -> Opened {
        Options::new().open(pool, path)
    }

    /// Keeps the database in a [`Store`] of your own. `name` appears in errors and statistics.
    ///
    /// The backend takes no file lock, so keeping other writers out is up to the store.
    pub fn attach(pool: &Pool, name: impl AsRef<Path>, store: impl Store) -> Opened {
        Options::new().attach(pool, name, store)
    }
}

/// Options for opening a [`Backend`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    affinity: Affinity,
    direct: bool,
    read_only: bool,
}

impl Options {
    /// Returns the defaults: the file is writable and uses the kernel's page cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the NUMA nodes that hold the database's pages.
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity, ..self }
    }

    /// Uses direct I/O (`O_DIRECT`). Opening fails if the file system does not support it.
    pub fn direct(self, direct: bool) -> Self {
        Self { direct, ..self }
    }

    /// Refuses every change, and shares the file with other readers. Use it with
    /// [`redb::Builder::open_read_only_with_backend`].
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Like [`Backend::create`], with these options.
    pub fn create(self, pool: &Pool, path: impl AsRef<Path>) -> Opened {
        let (path, how) = (path.as_ref(), self.for_file(pool));
        let opened = match how.create(path) {
            Err(OpenError::Io(error)) if error.kind() == io::ErrorKind::AlreadyExists => {
                how.open(path)
            }
            created => created,
        };
        self.lock_and_attach(pool, path, opened)
    }

    /// Like [`Backend::open`], with these options.
    pub fn open(self, pool: &Pool, path: impl AsRef<Path>) -> Opened {
        self.lock_and_attach(pool, path.as_ref(), self.for_file(pool).open(path.as_ref()))
    }

    /// Like [`Backend::attach`], with these options. [`direct`](Self::direct) has no effect.
    pub fn attach(self, pool: &Pool, name: impl AsRef<Path>, store: impl Store) -> Opened {
        self.backend(pool, name.as_ref(), store, None)
    }

    fn backend(self, pool: &Pool, name: &Path, store: impl Store, lock: Option<Lock>) -> Opened {
        let options = FileOptions::new().affinity(self.affinity).read_only(self.read_only);
        // redb's files are arrays of bytes, whatever the pool's page size.
        let options = options.format_check(FormatCheck::Skip);
        let pages = pool.attach_with(name, store, &options).map_err(refused)?;
        Ok(Backend::new(pages, lock, self.read_only))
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
    ) -> Opened {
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
        self.backend(pool, path, store, Some(lock))
    }
}

fn refused(error: Error) -> DatabaseError {
    StorageError::from(for_redb(error)).into()
}
