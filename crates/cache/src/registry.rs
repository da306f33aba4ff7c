//! The open files, their ids, and the files that were closed with writes in doubt.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use numapool_ids::{FileId, PageId};
use numapool_sync::Mutex;

use crate::file::FileState;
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
    losses: Vec<Loss>,
    sealed: bool,
}

/// A file that was closed after a failed sync. It fails the cache's checkpoints until its owner
/// answers for it, or one of them would let the log forget the writes that went missing.
struct Loss {
    /// Weak, so that the store and its lock can go.
    file: Weak<FileState>,
    error: Error,
    /// The least log position of those writes.
    oldest: u64,
}

impl Loss {
    fn is_of(&self, file: &Arc<FileState>) -> bool {
        self.file.as_ptr() == Arc::as_ptr(file)
    }
}

impl Open {
    fn check_losses(&self) -> Result<()> {
        self.losses.first().map_or(Ok(()), |loss| Err(loss.error.clone()))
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
        open.files.insert(file.id, file.clone());
        // Whoever can write to it again can recover it. Names need not be unique.
        let is_reopened = |loss: &Loss| !file.read_only && loss.error.file() == Some(&file.name);
        if let Some(index) = open.losses.iter().position(is_reopened) {
            open.losses.remove(index);
        }
        Ok(())
    }

    /// Takes out a file that is closed. Whoever misses it among the open ones finds its loss.
    pub(crate) fn close(&self, file: &Arc<FileState>) {
        let loss = file.durability.check().err().map(|error| Loss {
            file: Arc::downgrade(file),
            error,
            oldest: file.durability.oldest(),
        });
        let mut open = self.open.lock();
        open.files.remove(&file.id);
        open.losses.extend(loss);
    }

    /// Takes out a file, open or closed, whose changes nobody wants.
    pub(crate) fn forget(&self, file: &Arc<FileState>) {
        let mut open = self.open.lock();
        open.files.remove(&file.id);
        open.losses.retain(|loss| !loss.is_of(file));
    }

    pub(crate) fn has_lost(&self, file: &Arc<FileState>) -> bool {
        self.open.lock().losses.iter().any(|loss| loss.is_of(file))
    }

    pub(crate) fn oldest_lost_position(&self) -> Option<u64> {
        self.open.lock().losses.iter().map(|loss| loss.oldest).min()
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

    pub(crate) fn has(&self, file: &FileState) -> bool {
        self.open.lock().files.contains_key(&file.id)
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

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the pool is closed")
}
