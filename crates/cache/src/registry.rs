//! The open files, and their ids.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    sealed: bool,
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
        Ok(())
    }

    pub(crate) fn remove(&self, file: &FileState) {
        self.open.lock().files.remove(&file.id);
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
