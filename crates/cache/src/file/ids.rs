//! Giving out file ids, and taking them back.

use std::sync::Arc;

use numapool_ids::{FileId, PageId};
use numapool_sync::Mutex;

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(super) struct FileIds(Arc<Mutex<Unused>>);

#[derive(Default)]
struct Unused {
    returned: Vec<FileId>,
    next: u32,
}

/// A file id, which is free again when this is dropped.
pub(super) struct IdLease(pub(super) FileId, FileIds);

impl FileIds {
    pub(super) fn lease(&self) -> Result<IdLease> {
        let mut unused = self.0.lock();
        let id = match unused.returned.pop() {
            Some(id) => id,
            None if unused.next < PageId::FILES => {
                unused.next += 1;
                FileId::new(unused.next - 1)
            }
            None => {
                let message = format!("a pool holds at most {} files", PageId::FILES);
                return Err(Error::new(ErrorKind::Limit, message));
            }
        };
        Ok(IdLease(id, self.clone()))
    }
}

impl Drop for IdLease {
    fn drop(&mut self) {
        self.1.0.lock().returned.push(self.0);
    }
}
