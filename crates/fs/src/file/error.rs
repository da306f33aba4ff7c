//! Why a file could not become a store.

use std::io::{self, ErrorKind};

use super::Alignment;

/// Why a file could not be opened or created. The caller knows the path, and adds it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// Someone else holds a lock on the file that excludes this one.
    #[error("the file is locked by another pool or process")]
    Locked,
    /// The file system has no locks, or refused this one for another reason than a holder.
    #[error(
        "cannot lock the file with flock, which its file system may need a mount option for: {0}"
    )]
    CannotLock(io::Error),
    /// The path names something else, such as "a directory".
    #[error("it is {0}, not a regular file")]
    NotRegular(&'static str),
    /// The file system does no direct I/O on this file.
    #[error("the file system refuses direct I/O on this file; open it buffered")]
    DirectRefused,
    /// Pages of this size would not be aligned for direct I/O.
    #[error(
        "direct I/O on this file needs pages that are a multiple of {} bytes, not {page_size}",
        alignment.smallest_page()
    )]
    #[non_exhaustive]
    PageSize {
        /// The page size that was asked for.
        page_size: usize,
        /// What the file needs.
        alignment: Alignment,
    },
    /// The operating system's own refusal.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<OpenError> for io::Error {
    fn from(error: OpenError) -> Self {
        let kind = match error {
            OpenError::Io(error) => return error,
            OpenError::Locked => ErrorKind::ResourceBusy,
            OpenError::DirectRefused | OpenError::CannotLock(_) => ErrorKind::Unsupported,
            OpenError::NotRegular(_) | OpenError::PageSize { .. } => ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}
