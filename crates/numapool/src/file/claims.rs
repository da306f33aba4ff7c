//! Taking turns at opening one file, without holding up those who open others.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use numapool_fs::FileIdentity;
use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

/// What two calls have in common if they mean the same file. A name is claimed before a file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Target {
    /// The device and inode of a folder, and a name in it. It stands for a file that is being created.
    Name(Option<(u64, u64)>, OsString),
    File(FileIdentity),
}

impl Target {
    pub(super) fn name(path: &Path) -> Self {
        let folder = path.parent().map(|parent| Path::new(".").join(parent));
        let folder = folder.and_then(|folder| fs::metadata(folder).ok());
        Self::Name(
            folder.map(|found| (found.dev(), found.ino())),
            path.file_name().unwrap_or_default().into(),
        )
    }
}

#[derive(Default)]
pub(super) struct Claims {
    held: Mutex<HashSet<Target>>,
    released: Condvar,
}

pub(super) struct Claim<'c>(&'c Claims, Target);

impl Claims {
    pub(super) fn claim(&self, target: Target, timeout: Duration) -> Result<Claim<'_>> {
        let mut held = self.held.lock();
        self.released.wait_while_for(&mut held, |held| held.contains(&target), timeout);
        held.insert(target.clone()).then(|| Claim(self, target)).ok_or_else(held_up)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
        self.0.released.notify_all();
    }
}

pub(super) fn held_up() -> Error {
    Error::new(ErrorKind::Timeout, "gave up waiting for another thread to open or close the file")
}
