//! Telling whether two paths name one file.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::OpenError;

/// A regular file's device and inode: the same through every name and link, and unique while the file is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// The identity of the file at `path`, which is neither opened nor locked.
    pub fn of(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::from_metadata(&fs::metadata(path)?)
    }

    pub(super) fn from_metadata(metadata: &Metadata) -> Result<Self, OpenError> {
        Err(OpenError::NotRegular(match metadata.file_type() {
            kind if kind.is_file() => {
                return Ok(Self { device: metadata.dev(), inode: metadata.ino() });
            }
            kind if kind.is_dir() => "a directory",
            kind if kind.is_fifo() => "a FIFO",
            kind if kind.is_socket() => "a socket",
            kind if kind.is_block_device() => "a block device",
            kind if kind.is_char_device() => "a character device",
            _ => "a special file",
        }))
    }
}
