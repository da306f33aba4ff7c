//! The open files, their ids, and the files that were closed with writes in doubt.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use numapool_ids::{FileId, PageId};
use numapool_store::Identity;
use numapool_sync::Mutex;
use numapool_sync::atomic::Ordering;

use crate::file::FileState;
use crate::recovery::Loss;
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Registry {
    open: CachePadded<Mutex<Open>>,
    ids: Arc<Mutex<Ids>>,
    /// Held while the cache closes.
    pub(crate) closing: Mutex<()>,
}

#[derive(Default)]
struct Open {
    files: BTreeMap<FileId, Arc<FileState>>,
    /// For each store that has an identity, its open files and whether they may write.
    stores: HashMap<Identity, (usize, bool)>,
    /// Of files that are closed. Weak, so that the store and its lock can go.
    losses: Vec<(Weak<FileState>, Loss)>,
    /// A failure of a file that has since lost its last handle, for the next checkpoint to tell of.
    untold: Option<Error>,
    sealed: bool,
}

impl Open {
    fn check_losses(&self) -> Result<()> {
        self.losses.first().map_or(Ok(()), |(_, loss)| Err(loss.error.clone()))
    }

    fn remove(&mut self, file: &FileState) -> bool {
        let was_open = self.files.remove(&file.id).is_some();
        if let Some(identity) = file.storage.identity.filter(|_| was_open)
            && let Some((files, _)) = self.stores.get_mut(&identity)
        {
            *files -= 1;
            if *files == 0 {
                self.stores.remove(&identity);
            }
        }
        file.closed.store(true, Ordering::Release);
        was_open
    }

    fn take_loss(&mut self, is_it: impl Fn(&Loss) -> bool) -> Option<Loss> {
        let index = self.losses.iter().position(|(_, loss)| is_it(loss))?;
        Some(self.losses.remove(index).1)
    }
}

#[derive(Default)]
struct Ids {
    returned: Vec<FileId>,
    next: u32,
}

/// A file id, which is free again when this is dropped.
pub(crate) struct Lease(FileId, Arc<Mutex<Ids>>);

impl Lease {
    pub(crate) fn id(&self) -> FileId {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.1.lock().returned.push(self.0);
    }
}

impl Registry {
    pub(crate) fn lease(&self) -> Result<Lease> {
        let mut ids = self.ids.lock();
        let id = match ids.returned.pop() {
            Some(id) => id,
            None if ids.next < PageId::FILES => {
                ids.next += 1;
                FileId::new(ids.next - 1)
            }
            None => {
                let message = format!("a pool holds at most {} files", PageId::FILES);
                return Err(Error::new(ErrorKind::Limit, message));
            }
        };
        Ok(Lease(id, self.ids.clone()))
    }

    pub(crate) fn insert(&self, file: &Arc<FileState>) -> Result<()> {
        let mut open = self.open.lock();
        if open.sealed {
            return Err(closed().in_file(&file.name));
        }
        if let Some(identity) = file.storage.identity {
            let (files, writes) = open.stores.entry(identity).or_insert((0, !file.read_only));
            if *files > 0 && (*writes || !file.read_only) {
                return Err(file.error(ErrorKind::Locked, "the pool has this store open already"));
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
        let mut open = self.open.lock();
        let inherited = file.recovery.inherited().and_then(|loss| loss.oldest);
        let error = file.durability.check().err().or(file.recovery.pending());
        open.losses.extend(error.map(|error| {
            let loss = Loss {
                error: error.in_file(&file.name),
                identity: file.storage.identity,
                oldest: inherited.into_iter().chain(file.log.oldest()).min(),
            };
            (Arc::downgrade(file), loss)
        }));
        open.remove(file);
    }

    /// Takes out a file, open or closed, whose own changes nobody wants. What it inherited is still
    /// missed, unless the store was `deleted`.
    pub(crate) fn forget(&self, file: &Arc<FileState>, deleted: bool) {
        let mut open = self.open.lock();
        let is_gone = |loss: &Loss| {
            deleted && loss.identity.is_some() && loss.identity == file.storage.identity
        };
        let inherited = file.recovery.inherited().filter(|loss| !is_gone(loss));
        if open.remove(file) {
            open.losses.extend(inherited.map(|loss| (Weak::new(), loss)));
        } else if inherited.is_none() {
            open.losses.retain(|(of, _)| of.as_ptr() != Arc::as_ptr(file));
        }
    }

    pub(crate) fn mark_recovered(&self, file: &FileState) {
        let mut open = self.open.lock();
        // A file that was restored from a backup has only its name in common with the lost one.
        if file.recovery.inherited().is_none()
            && let Some(loss) = open.take_loss(|loss| has_name_of(loss, file))
        {
            file.recovery.inherit(loss);
        }
        // Recovery gives no positions, and its changes are not durable yet.
        if let Some(position) = file.recovery.inherited().and_then(|loss| loss.oldest) {
            file.log.retain(position, file.log.epoch());
        }
        file.recovery.end(|| file.log.epoch());
    }

    /// The position from which the log is needed for any file, open or closed.
    pub(crate) fn oldest_position(&self) -> Option<u64> {
        let open = self.open.lock();
        let of_open = open.files.values().flat_map(|file| {
            [file.recovery.inherited().and_then(|loss| loss.oldest), file.log.oldest()]
        });
        of_open.chain(open.losses.iter().map(|(_, loss)| loss.oldest)).flatten().min()
    }

    pub(crate) fn defer(&self, error: Error) {
        self.open.lock().untold.get_or_insert(error);
    }

    pub(crate) fn take_untold(&self) -> Result<()> {
        self.open.lock().untold.take().map_or(Ok(()), Err)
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
        self.open.lock().files.values().cloned().collect()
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
