//! A file that is held under `flock`.

use std::fs::File;
use std::ops::Deref;
use std::process;

use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};

use super::OpenError;

#[derive(Debug)]
pub(super) struct LockedFile {
    file: File,
    owner: u32,
}

impl LockedFile {
    pub(super) fn new(file: File, shared: bool) -> Result<Self, OpenError> {
        let operation = if shared {
            FlockOperation::NonBlockingLockShared
        } else {
            FlockOperation::NonBlockingLockExclusive
        };
        match retry_on_intr(|| flock(&file, operation)) {
            Ok(()) => Ok(Self { file, owner: process::id() }),
            Err(Errno::WOULDBLOCK) => Err(OpenError::Locked),
            Err(errno) => Err(OpenError::CannotLock(errno.into())),
        }
    }

    pub(super) fn unlock(&self) {
        // A forked child shares the lock. Closing alone would leave it with the child,
        // and an unlock by the child would take it from the parent.
        if process::id() == self.owner {
            let _ = flock(&self.file, FlockOperation::Unlock);
        }
    }
}

impl Deref for LockedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        self.unlock();
    }
}
