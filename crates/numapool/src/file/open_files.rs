//! The files that a pool has open, from their opening until their last handle is gone.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use numapool_cache::{File, Worker};
use numapool_fs::{FileIdentity, FileStore, OpenError};
use parking_lot::Mutex;

use super::{FileOptions, format};
use crate::inner::PoolInner;
use crate::{Error, ErrorKind, Result, Store, thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    Open,
}

/// What all clones of a [`PageFile`](crate::PageFile) share. Dropping it closes the file, so that the pool has no
/// pages of a file that its user may now restore or attach again.
pub(crate) struct Handle {
    files: Arc<OpenFiles>,
    open: Arc<OpenFile>,
}

struct OpenFile {
    file: File,
    disk: Option<DiskFile>,
    /// Locked while the file is closed for lack of a handle, or is given one again.
    handle: Mutex<Weak<Handle>>,
}

struct DiskFile {
    store: Arc<FileStore>,
    options: FileOptions,
    /// Whether it was opened under a second name, such as a hard link.
    has_other_name: AtomicBool,
}

pub(crate) struct OpenFiles {
    on_disk: Mutex<HashMap<FileIdentity, Arc<OpenFile>>>,
    /// Files that could not be saved when they lost their last handle, by their address.
    orphans: Mutex<HashMap<usize, Arc<OpenFile>>>,
    pool: Arc<PoolInner>,
}

impl OpenFiles {
    pub(crate) fn new(pool: &Arc<PoolInner>) -> Arc<Self> {
        Arc::new(Self { on_disk: Mutex::default(), orphans: Mutex::default(), pool: pool.clone() })
    }

    pub(crate) fn open_on_disk(
        self: &Arc<Self>,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<Arc<Handle>> {
        loop {
            if let Some(file) = self.try_open(path, mode, options).map_err(|e| e.in_file(path))? {
                return Ok(file);
            }
        }
    }

    pub(crate) fn attach(
        self: &Arc<Self>,
        name: PathBuf,
        store: impl Store,
        options: &FileOptions,
    ) -> Result<Arc<Handle>> {
        // An orphan of this name may be the same store, which must not get its pages later.
        let message = "the last store of this name has changes that cannot be saved yet; \
            `Pool::abandon_unsaved` drops them";
        let file = self
            .pool
            .check_open()
            .and_then(|()| {
                let closed = self.close_orphans(|orphan| orphan.name() == name);
                closed.map_err(|cause| Error::new(cause.kind(), message).caused_by(cause))
            })
            .and_then(|()| self.open_store(&name, store, options))
            .map_err(|error| error.in_file(&name))?;
        Ok(self.new_handle(&OpenFile::new(file, None), &mut Weak::new()))
    }

    /// Tries again to close the orphans that `wanted` accepts. It fails if one stays open.
    pub(crate) fn close_orphans(self: &Arc<Self>, wanted: impl Fn(&File) -> bool) -> Result<()> {
        let orphans = Vec::from_iter(self.orphans.lock().values().cloned());
        let close = |orphan: &Arc<OpenFile>| {
            let outcome = self.close_if_unused(orphan, &orphan.handle.lock());
            if orphan.file.is_closed() { Ok(()) } else { outcome }
        };
        orphans.iter().filter(|orphan| wanted(&orphan.file)).map(close).fold(Ok(()), Result::and)
    }

    pub(crate) fn abandon_orphans(self: &Arc<Self>) -> Result<()> {
        let orphans = Vec::from_iter(self.orphans.lock().values().cloned());
        orphans.iter().try_for_each(|orphan| {
            let handle = orphan.handle.lock();
            if handle.strong_count() == 0 {
                orphan.file.abandon(&*thread::worker(&self.pool)?)?;
                self.release_if_closed(orphan);
            }
            Ok(())
        })
    }

    /// `None` if the file was found open, and has been closed since.
    fn try_open(
        self: &Arc<Self>,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<Option<Arc<Handle>>> {
        self.pool.check_open()?;
        options.settings(&self.pool)?;
        let mut on_disk = self.on_disk.lock();
        let named = FileIdentity::of(path).ok().filter(|_| mode == Mode::Open);
        let listed = match named.and_then(|identity| on_disk.get(&identity)) {
            Some(listed) => listed.clone(),
            None => {
                // A file that was renamed from here must learn that now, or it would seem replaced.
                let earlier = on_disk.values().filter(|_| mode == Mode::Create);
                let earlier = earlier.filter(|open| open.file.name().as_os_str() == path);
                earlier.flat_map(|open| &open.disk).for_each(|disk| _ = disk.store.is_unlinked());

                let store = Arc::new(self.open_file_store(path, mode, options)?);
                // Readers share the lock, so a rename meanwhile may have led to a listed file.
                if on_disk.contains_key(&store.identity()) {
                    return Ok(None);
                }
                let file = self.open_store(path, store.clone(), options).inspect_err(|_| {
                    if mode == Mode::Create {
                        // It is empty, and would be in the way of another attempt.
                        let _ = store.remove();
                    }
                })?;
                let (identity, options) = (store.identity(), options.clone());
                let disk = DiskFile { store, options, has_other_name: false.into() };
                let open = OpenFile::new(file, Some(disk));
                on_disk.insert(identity, open.clone());
                return Ok(Some(self.new_handle(&open, &mut open.handle.lock())));
            }
        };
        drop(on_disk);
        self.share(&listed, path, options)
    }

    fn open_file_store(&self, path: &Path, mode: Mode, options: &FileOptions) -> Result<FileStore> {
        let how = numapool_fs::OpenOptions::new().read_only(options.read_only);
        let how = if options.direct { how.direct(self.pool.cache.page_size()) } else { how };
        match mode {
            Mode::Open => how.open(path).map_err(|cause| refused("cannot open the file", cause)),
            Mode::Create => {
                how.create(path).map_err(|cause| refused("cannot create the file", cause))
            }
        }
    }

    fn open_store(&self, name: &Path, store: impl Store, options: &FileOptions) -> Result<File> {
        let settings = options.settings(&self.pool)?;
        format::check(&store, options, self.pool.cache.page_size())?;
        self.pool.cache.open(name, store, settings)
    }

    /// Another handle on a listed file, unless that is closed.
    fn share(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        path: &Path,
        options: &FileOptions,
    ) -> Result<Option<Arc<Handle>>> {
        let (disk, mut current) = (open.disk.as_ref().expect("it is on disk"), open.handle.lock());
        // An orphan that still cannot be saved is handed out again, with its changes.
        let _ = self.close_if_unused(open, &current);
        if open.file.is_closed() {
            self.release_if_closed(open);
            return Ok(None);
        }
        if !disk.options.agrees_with(options) {
            let message = format!("it is open already, with other options: {:?}", disk.options);
            return Err(Error::new(ErrorKind::Config, message));
        }
        if disk.options.format_check != options.format_check {
            format::check(&disk.store, options, self.pool.cache.page_size())?;
        }
        if std::fs::canonicalize(path).is_ok_and(|path| path != disk.store.current_path()) {
            disk.has_other_name.store(true, Ordering::Relaxed);
        }
        Ok(Some(current.upgrade().unwrap_or_else(|| self.new_handle(open, &mut current))))
    }

    fn new_handle(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        current: &mut Weak<Handle>,
    ) -> Arc<Handle> {
        let handle = Arc::new(Handle { files: self.clone(), open: open.clone() });
        *current = Arc::downgrade(&handle);
        handle
    }

    /// The caller has locked the file's `handle`.
    fn close_if_unused(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        handle: &Weak<Handle>,
    ) -> Result<()> {
        if handle.strong_count() > 0 || open.file.is_closed() {
            return Ok(());
        }
        let outcome = thread::worker(&self.pool).and_then(|worker| open.file.close_unused(&worker));
        if !open.file.is_closed() {
            self.orphans.lock().insert(Arc::as_ptr(open).addr(), open.clone());
        }
        self.release_if_closed(open);
        outcome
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

impl OpenFile {
    fn new(file: File, disk: Option<DiskFile>) -> Arc<Self> {
        Arc::new(Self { file, disk, handle: Mutex::default() })
    }
}

impl OpenFiles {
    fn release_if_closed(&self, open: &Arc<OpenFile>) {
        if !open.file.is_closed() {
            return;
        }
        self.orphans.lock().remove(&Arc::as_ptr(open).addr());
        let Some(disk) = &open.disk else { return };
        let mut on_disk = self.on_disk.lock();
        // A stale handle keeps its file's descriptor, so the lock is given up by hand.
        disk.store.unlock();
        let identity = disk.store.identity();
        if on_disk.get(&identity).is_some_and(|listed| Arc::ptr_eq(listed, open)) {
            on_disk.remove(&identity);
        }
    }

    pub(crate) fn release_closed(&self) {
        let on_disk = Vec::from_iter(self.on_disk.lock().values().cloned());
        on_disk.iter().for_each(|open| self.release_if_closed(open));
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        // The fork may have come in the middle of a change to these.
        if self.pool.is_inherited() {
            std::mem::forget((
                std::mem::take(&mut self.on_disk),
                std::mem::take(&mut self.orphans),
            ));
        }
    }
}

impl Handle {
    pub(super) fn file(&self) -> &File {
        &self.open.file
    }

    pub(super) fn pool(&self) -> &Arc<PoolInner> {
        &self.files.pool
    }

    pub(crate) fn release_if_closed(&self) {
        self.files.release_if_closed(&self.open);
    }

    /// Deletes and closes the file, or does neither.
    pub(crate) fn remove(&self, worker: &Worker) -> Result<()> {
        let file = &self.open.file;
        let Some(disk) = &self.open.disk else { return file.remove(worker, || Ok(())) };
        let refuse = |kind, message: &str| Error::new(kind, message).in_file(file.name());
        if disk.options.read_only {
            let message = "cannot remove a file that is open for reading only";
            return Err(refuse(ErrorKind::ReadOnly, message));
        }
        if disk.has_other_name.load(Ordering::Relaxed) {
            let message = "cannot remove a file that was opened under two names; close it first";
            return Err(refuse(ErrorKind::Config, message));
        }
        let failed =
            |cause: io::Error| refuse(ErrorKind::Io, "cannot remove the file").caused_by(cause);
        let mut made_durable = Ok(());
        file.remove(worker, || {
            let is_there = || {
                FileIdentity::of(disk.store.current_path())
                    .is_ok_and(|named| named == disk.store.identity())
            };
            match (is_there(), disk.store.remove().map_err(failed)) {
                // The name is gone, and only syncing its directory failed.
                (true, Err(error)) if !is_there() => made_durable = Err(error),
                (_, outcome) => return outcome,
            }
            Ok(())
        })?;
        made_durable
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.pool().is_inherited() {
            return std::mem::forget((self.files.clone(), self.open.clone()));
        }
        let outcome = self.files.close_if_unused(&self.open, &self.open.handle.lock());
        if let Err(error) = outcome {
            self.pool().report_unsaved(&error);
        }
    }
}
