//! The files that a pool has open, from their opening until their last handle is gone.
//!
//! No lock that spans files is held while a store or the file system is called.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use numapool_cache::{File, Worker};
use numapool_fs::FileIdentity;
use parking_lot::{Mutex, MutexGuard};

use super::claims::{Claims, Target, held_up};
use super::disk::{DiskFile, Mode};
use super::format;
use super::options::FileOptions;
use crate::inner::PoolInner;
use crate::{Error, Result, Store, thread};

/// What all clones of a [`PageFile`](crate::PageFile) share. Dropping it closes the file, so that
/// the pool has no pages of a file that its user may now restore or attach again.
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

pub(crate) struct OpenFiles {
    listed: Mutex<Listed>,
    claims: Claims,
    pool: Arc<PoolInner>,
}

#[derive(Default)]
struct Listed {
    on_disk: HashMap<FileIdentity, Arc<OpenFile>>,
    /// The last file on disk that was opened under each name, however its folder was spelled.
    by_name: HashMap<Target, Arc<OpenFile>>,
    /// Files that could not be saved when they lost their last handle, by their address.
    orphans: HashMap<usize, Arc<OpenFile>>,
}

impl OpenFiles {
    pub(crate) fn new(pool: &Arc<PoolInner>) -> Arc<Self> {
        Arc::new(Self { listed: Mutex::default(), claims: Claims::default(), pool: pool.clone() })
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
        let open = || {
            self.pool.check_open()?;
            // An orphan of this name may be the same store, which must not get its pages later.
            let message = "the last store of this name has changes that cannot be saved yet; \
                `Pool::abandon_unsaved` drops them";
            let closed = self.close_orphans(|orphan| orphan.name() == name);
            closed.map_err(|cause| Error::new(cause.kind(), message).caused_by(cause))?;
            self.pool.cache.check_not_hung(&name)?;
            let settings = options.settings_for_attaching(&self.pool)?;
            format::check(&store, options, self.pool.cache.page_size())?;
            self.pool.cache.open(&name, store, settings)
        };
        let file = open().map_err(|error| error.in_file(&name))?;
        Ok(self.new_handle(&OpenFile::new(file, None), &mut Weak::new()))
    }

    /// Tries again to close the orphans that `wanted` accepts. It fails if one stays open.
    pub(crate) fn close_orphans(&self, wanted: impl Fn(&File) -> bool) -> Result<()> {
        let close = |orphan: &Arc<OpenFile>| {
            let outcome = self.close_if_unused(orphan, &*self.lock_handle(orphan)?);
            if orphan.file.is_closed() { Ok(()) } else { outcome }
        };
        self.orphans()
            .iter()
            .filter(|orphan| wanted(&orphan.file))
            .map(close)
            .fold(Ok(()), Result::and)
    }

    pub(crate) fn abandon_orphans(&self) -> Result<()> {
        self.orphans().iter().try_for_each(|orphan| {
            // Whoever keeps the lock for so long hangs in closing the file, so it has no handle.
            let handle = self.lock_handle(orphan).ok();
            if handle.as_ref().is_none_or(|handle| handle.strong_count() == 0) {
                orphan.file.abandon(&*thread::worker(&self.pool)?)?;
                self.unlist_if_closed(orphan);
            }
            Ok(())
        })
    }

    pub(crate) fn unlist_closed(&self) {
        let on_disk = Vec::from_iter(self.listed.lock().on_disk.values().cloned());
        on_disk.iter().for_each(|open| self.unlist_if_closed(open));
    }

    /// `None` if the file was closed or replaced meanwhile, so that the caller must look again.
    fn try_open(
        self: &Arc<Self>,
        path: &Path,
        mode: Mode,
        options: &FileOptions,
    ) -> Result<Option<Arc<Handle>>> {
        self.pool.check_open()?;
        options.settings(&self.pool)?;
        let claim = |target| self.claims.claim(target, self.pool.timeout);
        let name = Target::name(path);
        let _name = claim(name.clone())?;
        let named = FileIdentity::of(path).ok().filter(|_| mode == Mode::Open);
        let _file = named.map(|identity| claim(Target::File(identity))).transpose()?;
        let listed = self.listed.lock();
        let (same, namesake) = (
            named.and_then(|it| listed.on_disk.get(&it)).cloned(),
            listed.by_name.get(&name).cloned(),
        );
        drop(listed);
        if let Some(open) = same {
            return self.share(&open, path, options);
        }
        namesake.iter().flat_map(|open| &open.disk).for_each(DiskFile::follow_rename);

        let store = DiskFile::open_store(&self.pool, path, mode, options);
        let store = Arc::new(
            store.map_err(|error| self.pool.cache.check_not_hung(path).err().unwrap_or(error))?,
        );
        if mode == Mode::Open && named != Some(store.identity()) {
            return Ok(None);
        }
        let opened = DiskFile::new(&self.pool, path, name.clone(), &store, options);
        let (file, disk) = opened.inspect_err(|_| {
            if mode == Mode::Create {
                // It is empty, and would be in the way of another attempt.
                let _ = store.remove();
            }
        })?;
        let open = OpenFile::new(file, Some(disk));
        let handle = self.new_handle(&open, &mut open.handle.lock());
        let mut listed = self.listed.lock();
        listed.on_disk.insert(store.identity(), open.clone());
        listed.by_name.insert(name, open);
        Ok(Some(handle))
    }

    /// Another handle on a listed file, unless that is closed.
    fn share(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        path: &Path,
        options: &FileOptions,
    ) -> Result<Option<Arc<Handle>>> {
        let mut current = self.lock_handle(open)?;
        // An orphan that still cannot be saved is handed out again, with its changes.
        let _ = self.close_if_unused(open, &current);
        if open.file.is_closed() {
            self.unlist_if_closed(open);
            return Ok(None);
        }
        open.disk
            .iter()
            .try_for_each(|disk| disk.share(path, options, self.pool.cache.page_size()))?;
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

    fn lock_handle<'f>(&self, open: &'f OpenFile) -> Result<MutexGuard<'f, Weak<Handle>>> {
        open.handle
            .try_lock_for(self.pool.timeout)
            .ok_or_else(|| held_up().in_file(open.file.name()))
    }

    /// The caller has locked the file's `handle`.
    fn close_if_unused(&self, open: &Arc<OpenFile>, handle: &Weak<Handle>) -> Result<()> {
        if handle.strong_count() > 0 || open.file.is_closed() {
            return Ok(());
        }
        let outcome = thread::worker(&self.pool).and_then(|worker| open.file.close_unused(&worker));
        if !open.file.is_closed() {
            self.listed.lock().orphans.insert(Arc::as_ptr(open).addr(), open.clone());
        }
        self.unlist_if_closed(open);
        outcome
    }

    fn closing(
        &self,
        open: &Arc<OpenFile>,
        call: impl FnOnce(&File, &Worker) -> Result<()>,
    ) -> Result<()> {
        let outcome = call(&open.file, &*thread::worker(&self.pool)?);
        self.unlist_if_closed(open);
        outcome
    }

    fn orphans(&self) -> Vec<Arc<OpenFile>> {
        self.listed.lock().orphans.values().cloned().collect()
    }

    fn unlist_if_closed(&self, open: &Arc<OpenFile>) {
        if !open.file.is_closed() {
            return;
        }
        let mut listed = self.listed.lock();
        listed.orphans.remove(&Arc::as_ptr(open).addr());
        let Some(disk) = &open.disk else { return };
        let is_it = |other: &Arc<OpenFile>| Arc::ptr_eq(other, open);
        if listed.on_disk.get(&disk.identity).is_some_and(is_it) {
            listed.on_disk.remove(&disk.identity);
        }
        if listed.by_name.get(&disk.name).is_some_and(is_it) {
            listed.by_name.remove(&disk.name);
        }
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        // The fork may have come in the middle of a change to the lists.
        if self.pool.is_inherited() {
            std::mem::forget(std::mem::take(&mut self.listed));
        }
    }
}

impl OpenFile {
    fn new(file: File, disk: Option<DiskFile>) -> Arc<Self> {
        Arc::new(Self { file, disk, handle: Mutex::default() })
    }
}

impl Handle {
    pub(super) fn file(&self) -> &File {
        &self.open.file
    }

    pub(super) fn pool(&self) -> &Arc<PoolInner> {
        &self.files.pool
    }

    /// Runs a call that may close the file.
    pub(super) fn closing(&self, call: impl FnOnce(&File, &Worker) -> Result<()>) -> Result<()> {
        self.files.closing(&self.open, call)
    }

    /// A close for another thread to make. It is no handle, so dropping the last one still saves the file.
    pub(super) fn closer(&self) -> impl FnOnce() -> Result<()> + use<> {
        let (files, open) = (self.files.clone(), self.open.clone());
        move || files.closing(&open, File::close)
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.closing(|file, worker| match &self.open.disk {
            Some(disk) => disk.remove(file, worker),
            None => file.remove(worker, || Ok(())),
        })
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
