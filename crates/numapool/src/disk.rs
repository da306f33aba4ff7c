//! The files that a pool has opened by path.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use numapool_fs::{FileIdentity, FileStore, OpenError};
use parking_lot::Mutex;

use crate::shared::Shared;
use crate::{Error, ErrorKind, FileOptions, PageFile, Result, local};

/// The process, or the system, has as many files open as it may.
const OUT_OF_DESCRIPTORS: [i32; 2] = [libc::EMFILE, libc::ENFILE];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    Open,
}

pub(crate) struct DiskFile {
    store: Arc<FileStore>,
    file: numapool_cache::File,
    options: FileOptions,
}

#[derive(Default)]
pub(crate) struct DiskFiles(Mutex<List>);

#[derive(Default)]
struct List {
    open: HashMap<FileIdentity, Arc<DiskFile>>,
    /// Closed after a failed sync. Their descriptors keep their identities from being reused.
    failed: Vec<Arc<DiskFile>>,
}

impl Shared {
    pub(crate) fn open_on_disk(
        self: &Arc<Self>,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<PageFile> {
        let mut outcome = self.try_open(path, mode, options);
        let code = outcome.as_ref().err().and_then(|error| error.io_error()?.raw_os_error());
        if code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) {
            self.close_unused()?;
            outcome = self.try_open(path, mode, options);
        }
        let disk = outcome.map_err(|error| error.in_file(path))?;
        Ok(PageFile { file: disk.file.clone(), pool: self.clone(), disk: Some(disk) })
    }

    fn try_open(
        self: &Arc<Self>,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<Arc<DiskFile>> {
        self.cache.check_open()?;
        let settings = options.settings(self)?;
        let (worker, mut list) = (local::worker(self)?, self.disk.0.lock());
        let named = FileIdentity::of(path).ok().and_then(|identity| list.find(identity));
        if let Some(disk) = named.filter(|_| mode == Mode::Open) {
            return disk.share(options);
        }
        let how = numapool_fs::OpenOptions::new().read_only(options.read_only);
        let how = if options.direct { how.direct(self.cache.page_size()) } else { how };
        let store = match mode {
            Mode::Create => {
                how.create(path).map_err(|cause| refused("cannot create the file", cause))
            }
            Mode::Open => how.open(path).map_err(|cause| refused("cannot open the file", cause)),
        };
        let store = Arc::new(store?);
        let identity = store.identity();
        // Readers share the lock, so a rename meanwhile may have led to a file that is listed.
        if let Some(disk) = list.find(identity) {
            return disk.share(options);
        }
        let file = self.cache.open(path, store.clone(), settings).inspect_err(|_| {
            if mode == Mode::Create {
                // It is empty, and would be in the way of another attempt.
                let _ = store.remove();
            }
        })?;
        let disk = Arc::new(DiskFile { store, file, options: options.clone() });
        list.open.insert(identity, disk.clone());
        if !options.read_only {
            // The caller now answers for a failed sync, by whatever name they came.
            for failed in list.failed.extract_if(.., |failed| failed.store.identity() == identity) {
                failed.file.abandon(&worker).expect("a closed file has nothing to wait for");
            }
        }
        Ok(disk)
    }

    /// Closes the files that nobody has a handle on. One that cannot be saved stays open, for a
    /// checkpoint to report.
    fn close_unused(self: &Arc<Self>) -> Result<()> {
        let worker = local::worker(self)?;
        // The lock keeps others from being handed one of them meanwhile.
        let mut list = self.disk.0.lock();
        for disk in list.open.values().filter(|disk| Arc::strong_count(disk) == 1) {
            let saved =
                disk.file.begin_checkpoint().and_then(|checkpoint| checkpoint.finish(&worker));
            let _ = saved.and_then(|()| disk.file.close(&worker));
        }
        list.release_closed();
        Ok(())
    }
}

fn refused(message: &str, cause: OpenError) -> Error {
    let kind = match cause {
        OpenError::Io(cause) => return Error::new(ErrorKind::Io, message).caused_by(cause),
        OpenError::Locked => ErrorKind::Locked,
        _ => ErrorKind::Config,
    };
    Error::new(kind, message).caused_by(cause)
}

impl List {
    fn find(&mut self, identity: FileIdentity) -> Option<Arc<DiskFile>> {
        let disk = self.open.get(&identity)?.clone();
        (!self.release_if_closed(&disk)).then_some(disk)
    }

    fn release_if_closed(&mut self, disk: &Arc<DiskFile>) -> bool {
        if !disk.file.is_closed() {
            return false;
        }
        // A stale handle keeps its file's descriptor, so the lock is given up by hand.
        disk.store.unlock();
        let identity = disk.store.identity();
        if self.open.get(&identity).is_some_and(|listed| Arc::ptr_eq(listed, disk)) {
            self.failed.extend(self.open.remove(&identity));
        }
        self.failed.retain(|failed| failed.file.awaits_recovery());
        true
    }

    fn release_closed(&mut self) {
        for disk in Vec::from_iter(self.open.values().cloned()) {
            self.release_if_closed(&disk);
        }
    }
}

impl DiskFiles {
    pub(crate) fn release_if_closed(&self, disk: &Arc<DiskFile>) {
        self.0.lock().release_if_closed(disk);
    }

    pub(crate) fn release_closed(&self) {
        self.0.lock().release_closed();
    }

    pub(crate) fn release_all(&self) {
        self.0.lock().open.drain().for_each(|(_, disk)| disk.store.unlock());
    }
}

impl DiskFile {
    fn share(self: Arc<Self>, options: &FileOptions) -> Result<Arc<Self>> {
        if self.options.agrees_with(options) {
            return Ok(self);
        }
        let message = format!("it is open already, with other options: {:?}", self.options);
        Err(Error::new(ErrorKind::Config, message))
    }

    /// Deletes and closes the file, or does neither.
    pub(crate) fn remove(&self, worker: &numapool_cache::Worker) -> Result<()> {
        if self.options.read_only {
            let message = "cannot remove a file that is open for reading only";
            return Err(Error::new(ErrorKind::ReadOnly, message).in_file(self.file.name()));
        }
        let failed = |cause: io::Error| {
            Error::new(ErrorKind::Io, "cannot remove the file")
                .caused_by(cause)
                .in_file(self.file.name())
        };
        let mut made_durable = Ok(());
        self.file.abandon_after(worker, || {
            let is_there = || {
                FileIdentity::of(self.store.path())
                    .is_ok_and(|named| named == self.store.identity())
            };
            match (is_there(), self.store.remove().map_err(failed)) {
                // The name is gone, and only syncing its directory failed.
                (true, Err(error)) if !is_there() => made_durable = Err(error),
                (_, outcome) => return outcome,
            }
            Ok(())
        })?;
        made_durable
    }
}
