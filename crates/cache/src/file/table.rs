//! The open files, and the changes that closed ones have lost.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use numapool_ids::{FileId, PageId};
use numapool_store::{Identity, Job};
use numapool_sync::{Deadline, Mutex};

use super::affinity::{Affinity, FileAffinity};
use super::extent::Extent;
use super::ids::FileIds;
use super::recovery::{Loss, Recovery};
use super::state::FileState;
use super::storage::Storage;
use super::sync::SyncState;
use super::transfers::{Budget, Transfers};
use crate::error::{Error, ErrorCount, ErrorKind, Result};
use crate::summary::Summary;
use crate::wal::{FileWal, Log, Lsn};

pub(crate) struct NewFile {
    pub(crate) name: PathBuf,
    pub(crate) storage: Storage,
    pub(crate) wal: FileWal,
    pub(crate) dirty_blocks: Summary,
    pub(crate) affinity: Affinity,
    pub(crate) read_only: bool,
}

pub(crate) struct FileTable {
    open: CachePadded<Mutex<Open>>,
    ids: FileIds,
    budget: Arc<Budget>,
    /// For the calls that span files.
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) errors: ErrorCount,
    /// Held while the cache closes.
    close_lock: Mutex<()>,
}

#[derive(Default)]
struct Open {
    files: BTreeMap<FileId, Arc<FileState>>,
    /// For each store that has an identity, its open files and whether they may write.
    stores: HashMap<Identity, (usize, bool)>,
    /// Files that were closed while a call of their store hung. It could still change them.
    hung: Vec<(PathBuf, Option<Identity>, Weak<()>)>,
    /// Of files that are closed.
    losses: Vec<(Weak<FileState>, Loss)>,
    /// A failure of a file that has since lost its last handle, for the next checkpoint to tell of.
    unreported: Option<Error>,
    sealed: bool,
}

impl Open {
    fn check_losses(&self) -> Result<()> {
        self.losses.first().map_or(Ok(()), |(_, loss)| Err(loss.error.clone()))
    }

    fn remove(&mut self, file: &FileState, stores: Weak<()>) -> bool {
        self.hung.retain(|(.., stores)| stores.strong_count() > 0);
        if stores.strong_count() > 0 {
            self.hung.push((file.name.clone(), file.storage.identity, stores));
        }
        let was_open = self.files.remove(&file.id).is_some();
        if let Some(identity) = file.storage.identity.filter(|_| was_open)
            && let Some((files, _)) = self.stores.get_mut(&identity)
        {
            *files -= 1;
            if *files == 0 {
                self.stores.remove(&identity);
            }
        }
        file.extent.finish_close();
        was_open
    }

    fn take_loss(&mut self, is_it: impl Fn(&Loss) -> bool) -> Option<Loss> {
        let index = self.losses.iter().position(|(_, loss)| is_it(loss))?;
        Some(self.losses.remove(index).1)
    }
}

impl FileTable {
    pub(crate) fn new(nodes: usize, frames: usize, transfer_timeout: Duration) -> Self {
        let budget = Budget::new(nodes, frames, transfer_timeout);
        Self {
            open: CachePadded::default(),
            ids: FileIds::default(),
            transfers: Transfers::new(&budget),
            budget,
            errors: ErrorCount::default(),
            close_lock: Mutex::default(),
        }
    }

    /// Fails if a file of this name or identity was closed, and its store may yet be written.
    pub(crate) fn check_not_hung(&self, name: &Path, identity: Option<Identity>) -> Result<()> {
        let is_it = |(its_name, its_identity, stores): &(PathBuf, _, Weak<()>)| {
            stores.strong_count() > 0
                && (its_name == name || identity.is_some() && identity == *its_identity)
        };
        let message = "it was closed while a call to its store hung, and that has not returned";
        match self.open.lock().hung.iter().any(is_it) {
            true => Err(Error::new(ErrorKind::Locked, message)),
            false => Ok(()),
        }
    }

    /// Fails if this store is open, or may yet be written. Then nothing may mend it.
    pub(crate) fn check_not_in_use(&self, name: &Path, identity: Option<Identity>) -> Result<()> {
        match identity.is_some_and(|identity| self.open.lock().stores.contains_key(&identity)) {
            true => Err(open_already()),
            false => self.check_not_hung(name, identity),
        }
    }

    /// Whether any thread is at work for a file, open or closed.
    pub(crate) fn has_transfers(&self) -> bool {
        let open = self.open.lock();
        open.hung.iter().any(|(.., stores)| stores.strong_count() > 0)
            || open.files.values().any(|file| file.transfers.is_busy())
    }

    pub(crate) fn open(&self, new: NewFile) -> Result<Arc<FileState>> {
        let NewFile { name, storage, wal, dirty_blocks, affinity, read_only } = new;
        self.check_not_hung(&name, storage.identity)?;
        let pages = storage.len().div_ceil(storage.offset_of(1));
        if pages > PageId::PAGES_PER_FILE {
            return Err(Error::new(ErrorKind::Limit, "a file has at most 2^40 pages"));
        }
        let lease = self.ids.lease()?;
        let file = Arc::new(FileState {
            id: lease.0,
            name,
            read_only,
            is_writable: (!read_only).into(),
            storage,
            transfers: Transfers::new(&self.budget),
            dirty_blocks,
            extent: Extent::new(pages),
            sync: SyncState::new(read_only),
            wal,
            recovery: Recovery::default(),
            affinity: FileAffinity::new(affinity),
            errors: self.errors.clone(),
            _lease: lease,
        });
        self.insert(&file).map(|()| file)
    }

    fn insert(&self, file: &Arc<FileState>) -> Result<()> {
        let mut open = self.open.lock();
        if open.sealed {
            return Err(closed().in_file(&file.name));
        }
        if let Some(identity) = file.storage.identity {
            let (files, writes) = open.stores.entry(identity).or_insert((0, !file.read_only));
            if *files > 0 && (*writes || !file.read_only) {
                return Err(open_already());
            }
            *files += 1;
        }
        open.files.insert(file.id, file.clone());
        let is_reopened = |loss: &Loss| match loss.identity.zip(file.storage.identity) {
            Some((lost, opened)) => lost == opened,
            None => has_name_of(loss, file) && file.storage.len() > 0,
        };
        if !file.read_only
            && let Some(loss) = open.take_loss(is_reopened)
        {
            file.recovery.inherit(loss);
        }
        Ok(())
    }

    /// Takes out a file that is closed. Whoever misses it among the open ones finds what it lost.
    pub(crate) fn close(&self, file: &Arc<FileState>) {
        // First, so that whoever finds the file closed can open it again.
        let stores = file.storage.release(file.transfers.deadline(), |drop| drop());
        let mut open = self.open.lock();
        let inherited = file.recovery.inherited().and_then(|loss| loss.redo_lsn);
        let error = file.check_lossless().err().filter(|_| !file.extent.is_closed());
        open.losses.extend(error.map(|error| {
            let loss = Loss {
                error,
                identity: file.storage.identity,
                log: file.wal.log.clone(),
                redo_lsn: inherited.into_iter().chain(file.wal.redo_lsn_of_loss()).min(),
            };
            (Arc::downgrade(file), loss)
        }));
        open.remove(file, stores);
        drop(open);
        file.transfers.shut();
    }

    /// Takes out a file, open or closed, whose own changes nobody wants. What it inherited is still
    /// missed, unless the store was `deleted`. Its stores get until `deadline` to be dropped, by `run`.
    pub(crate) fn forget(
        &self,
        file: &Arc<FileState>,
        deleted: bool,
        deadline: Deadline,
        run: impl FnOnce(Job),
    ) {
        file.is_writable.store(false, Relaxed);
        file.extent.abandon();
        let stores = file.storage.release(deadline, run);
        let mut open = self.open.lock();
        let is_gone = |loss: &Loss| {
            deleted && loss.identity.is_some() && loss.identity == file.storage.identity
        };
        let inherited = file.recovery.inherited().filter(|loss| !is_gone(loss));
        if open.remove(file, stores) {
            open.losses.extend(inherited.map(|loss| (Weak::new(), loss)));
        } else if inherited.is_none() {
            open.losses.retain(|(of, _)| of.as_ptr() != Arc::as_ptr(file));
        }
        drop(open);
        file.transfers.shut();
    }

    pub(crate) fn mark_recovered(&self, file: &FileState) {
        let mut open = self.open.lock();
        // A file that was restored from a backup has only its name in common with the lost one.
        if file.recovery.inherited().is_none()
            && let Some(loss) = open.take_loss(|loss| has_name_of(loss, file))
        {
            file.recovery.inherit(loss);
        }
        // Recovery gives no LSNs, and its changes are not durable yet.
        match file.recovery.inherited().and_then(|loss| loss.redo_lsn) {
            Some(lsn) => file.wal.retain(lsn, file.wal.epoch()),
            None => file.wal.note_replay(),
        }
        file.recovery.end(|| file.wal.epoch());
    }

    /// The LSN from which `log` is needed for any file, open or closed.
    pub(crate) fn redo_lsn(&self, log: Option<&Log>) -> Option<Lsn> {
        let open = self.open.lock();
        let files = open.files.values().filter(|file| file.wal.log.as_ref() == log);
        let of_open = files.flat_map(|file| {
            [file.recovery.inherited().and_then(|loss| loss.redo_lsn), file.wal.redo_lsn()]
        });
        let losses = open.losses.iter().filter(|(_, loss)| loss.log.as_ref() == log);
        of_open.chain(losses.map(|(_, loss)| loss.redo_lsn)).flatten().min()
    }

    pub(crate) fn report_later(&self, error: Error) {
        self.open.lock().unreported.get_or_insert(error);
    }

    pub(crate) fn take_unreported(&self) -> Result<()> {
        self.open.lock().unreported.take().map_or(Ok(()), Err)
    }

    pub(crate) fn check_losses(&self) -> Result<()> {
        self.open.lock().check_losses()
    }

    /// The open files and [`check_losses`](Self::check_losses) at one moment. Between two, a file
    /// that is closed or reopened could be missed by both.
    pub(crate) fn open_files_and_losses(&self) -> (Vec<Arc<FileState>>, Result<()>) {
        let open = self.open.lock();
        (open.files.values().cloned().collect(), open.check_losses())
    }

    /// In the order of their ids.
    pub(crate) fn open_files(&self) -> Vec<Arc<FileState>> {
        self.open_files_where(|_| true)
    }

    pub(crate) fn open_files_where(
        &self,
        wanted: impl Fn(&FileState) -> bool,
    ) -> Vec<Arc<FileState>> {
        self.open.lock().files.values().filter(|file| wanted(file)).cloned().collect()
    }

    /// The pool now has so many frames.
    pub(crate) fn set_frames(&self, frames: usize) {
        self.budget.set_frames(frames);
    }

    /// One balancing round of [`Affinity::Auto`]. `room` is each node's frames.
    pub(crate) fn review_affinities(&self, room: &[u64], pool_is_full: bool) {
        let files = self.open_files_where(|file| file.storage.exists);
        let sized: Vec<_> =
            files.iter().map(|file| (&file.affinity, file.extent.pages())).collect();
        FileAffinity::review(&sized, room, pool_is_full);
    }

    pub(crate) fn lock_for_close(&self) -> Result<impl Sized> {
        let deadline = Deadline::after(self.budget.timeout.saturating_mul(2));
        self.close_lock.lock_until(deadline).ok_or_else(Error::stalled)
    }

    /// Refuses new files, or takes them again.
    pub(crate) fn set_sealed(&self, sealed: bool) {
        self.open.lock().sealed = sealed;
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.open.lock().sealed { Err(closed()) } else { Ok(()) }
    }
}

fn has_name_of(loss: &Loss, file: &FileState) -> bool {
    loss.error.file() == Some(&file.name)
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the pool is closed")
}

fn open_already() -> Error {
    Error::new(ErrorKind::Locked, "the pool has this store open already")
}
