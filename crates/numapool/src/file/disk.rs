//! A file on disk and its double-write file: opening them, and deleting them.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use numapool_cache::{File, Worker};
use numapool_fs::{FileIdentity, FileStore, OpenError, OpenOptions};

use super::claims::Target;
use super::copies::CopiesFile;
use super::format;
use super::options::FileOptions;
use crate::inner::PoolInner;
use crate::{Error, ErrorKind, Result, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    Open,
}

/// The cache owns the stores, so that closing the file gives back their descriptors and locks.
pub(super) struct DiskFile {
    pub(super) identity: FileIdentity,
    /// The name under which it was opened.
    pub(super) name: Target,
    store: Weak<FileStore>,
    copies: Weak<CopiesFile>,
    options: FileOptions,
    /// Whether it was opened under a second name, such as a hard link.
    has_other_name: AtomicBool,
}

impl DiskFile {
    pub(super) fn open_store(
        pool: &PoolInner,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<FileStore> {
        let how = OpenOptions::new().read_only(options.read_only);
        let how = if options.direct { how.direct(pool.cache.page_size()) } else { how };
        match mode {
            Mode::Open => how.open(path).map_err(|cause| refused("cannot open the file", cause)),
            Mode::Create => {
                how.create(path).map_err(|cause| refused("cannot create the file", cause))
            }
        }
    }

    /// Puts the pool in front of `store`.
    pub(super) fn new(
        pool: &PoolInner,
        path: &Path,
        name: Target,
        store: &Arc<FileStore>,
        options: &FileOptions,
    ) -> Result<(File, Self)> {
        let mut settings = options.settings(pool)?;
        format::check(store, options, pool.cache.page_size())?;
        let copies = options.needs_file_for_copies().then(|| CopiesFile::open(store).map(Arc::new));
        let copies = copies
            .transpose()
            .map_err(|cause| refused("cannot open its double-write file", cause))?;
        if let Some(copies) = &copies {
            settings = settings.double_write(copies.clone());
        }
        let disk = Self {
            identity: store.identity(),
            name,
            store: Arc::downgrade(store),
            copies: copies.as_ref().map_or_else(Weak::new, Arc::downgrade),
            options: options.clone(),
            has_other_name: false.into(),
        };
        Ok((pool.cache.open(path, store.clone(), settings)?, disk))
    }

    /// Checks that the file may be handed out again, for `path` and `options`.
    pub(super) fn share(&self, path: &Path, options: &FileOptions, page_size: usize) -> Result<()> {
        if !self.options.agrees_with(options) {
            let message = format!("it is open already, with other options: {:?}", self.options);
            return Err(Error::new(ErrorKind::Config, message));
        }
        let Some(store) = self.store.upgrade() else { return Ok(()) };
        if self.options.format_check != options.format_check {
            format::check(&store, options, page_size)?;
        }
        if std::fs::canonicalize(path).is_ok_and(|path| path != store.current_path()) {
            self.has_other_name.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Has the store look for its name now. A file that was renamed would otherwise seem replaced
    /// by one that is then created in its old place.
    pub(super) fn follow_rename(&self) {
        let _ = self.store.upgrade().map(|store| store.is_unlinked());
        let _ = self.copies.upgrade().map(|copies| copies.follow());
    }

    /// Deletes and closes the file, or does neither.
    pub(super) fn remove(&self, file: &File, worker: &Worker) -> Result<()> {
        let refuse = |kind, message: &str| Error::new(kind, message).in_file(file.name());
        if self.options.read_only {
            return Err(refuse(
                ErrorKind::ReadOnly,
                "cannot remove a file that is open for reading only",
            ));
        }
        if self.has_other_name.load(Ordering::Relaxed) {
            let message = "cannot remove a file that was opened under two names; close it first";
            return Err(refuse(ErrorKind::Config, message));
        }
        let failed =
            |cause: io::Error| refuse(ErrorKind::Io, "cannot remove the file").caused_by(cause);
        let mut aftermath = Ok(());
        file.remove(worker, || {
            let store = self
                .store
                .upgrade()
                .ok_or_else(|| refuse(ErrorKind::Closed, "the file is closed"))?;
            let is_there =
                || FileIdentity::of(store.current_path()).is_ok_and(|named| named == self.identity);
            match (is_there(), store.remove().map_err(failed)) {
                // The name is gone, and only syncing its directory failed.
                (true, Err(error)) if !is_there() => aftermath = Err(error),
                (_, outcome) => outcome?,
            }
            if let Some(Err(cause)) = self.copies.upgrade().map(|copies| copies.remove()) {
                let error =
                    refuse(ErrorKind::Io, "the file is removed, but not its double-write file");
                aftermath = Err(error.caused_by(cause));
            }
            Ok(())
        })?;
        aftermath
    }
}

fn refused(message: &str, cause: OpenError) -> Error {
    let kind = match cause {
        OpenError::Io(cause) => return Error::new(ErrorKind::Io, message).caused_by(cause),
        OpenError::Locked => ErrorKind::Locked,
        OpenError::CannotLock(_) => ErrorKind::Io,
        _ => ErrorKind::Config,
    };
    Error::new(kind, message).caused_by(cause)
}
