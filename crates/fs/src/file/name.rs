//! Whether an open file can still be found by its name.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::FileIdentity;

/// What NFS and FUSE rename a file to that is deleted while it is open.
const HIDDEN: [&[u8]; 2] = [b".nfs", b".fuse_hidden"];

/// Where a file was last seen, or `None` if it had no name when it was opened.
#[derive(Debug)]
pub(super) struct Name(Mutex<Option<PathBuf>>);

impl Name {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self(Mutex::new(path))
    }

    pub(super) fn last_seen(&self) -> Option<PathBuf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// True if the name was deleted or leads to another file. A mere renaming is followed.
    pub(super) fn is_lost(&self, file: &File, identity: FileIdentity) -> io::Result<bool> {
        let mut name = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(path) = name.as_mut() else { return Ok(false) };
        if let Ok(found) = FileIdentity::of(&path) {
            return Ok(found != identity);
        }
        // The path is also out of reach after a `chroot` or a change of user, so ask the kernel.
        match fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) {
            Ok(moved) if FileIdentity::of(&moved).is_ok_and(|found| found == identity) => {
                let is_lost = is_hidden(&moved);
                if !is_lost {
                    *path = moved;
                }
                Ok(is_lost)
            }
            Ok(gone) if gone.as_os_str().as_bytes().ends_with(b" (deleted)") => Ok(true),
            _ => Ok(file.metadata()?.nlink() == 0),
        }
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| HIDDEN.iter().any(|mark| name.as_bytes().starts_with(mark)))
}
