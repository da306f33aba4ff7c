//! Opening and creating files.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path};

use rustix::fs::{FsWord, OFlags, fcntl_getfl, fcntl_setfl, fstatfs};

use super::descriptor::above_stdio;
use super::lock::LockedFile;
use super::name::Name;
use super::{FileIdentity, FileStore, OpenError, direct};

/// How to open a [`FileStore`]. By default: for reading and writing, buffered.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    read_only: bool,
    direct_page_size: Option<usize>,
    mode: Option<u32>,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens for reading only, under a lock that other readers share and that excludes writers.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Bypasses the kernel's page cache, for transfers of whole pages of this size.
    ///
    /// Every transfer must then keep the file's [`Alignment`](crate::Alignment).
    pub fn direct(self, page_size: usize) -> Self {
        Self { direct_page_size: Some(page_size), ..self }
    }

    /// Gives a file that it creates these permission bits, less the umask. Default: `0o666`.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Opens and locks a regular file that exists.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<FileStore, OpenError> {
        let path = path.as_ref();
        // Merely opening a device can have effects, so look first.
        FileIdentity::of(path)?;
        let open = |flags: OFlags| {
            let (mut how, flags) = (File::options(), (flags | OFlags::NOCTTY).bits().cast_signed());
            above_stdio(|| how.read(true).write(!self.read_only).custom_flags(flags).open(path))
        };
        // Should the path become a FIFO or a terminal meanwhile, the flags keep the open harmless.
        let file = match open(OFlags::NONBLOCK) {
            // A file server holds a lease, and has now been asked to give it up.
            Err(error) if error.kind() == ErrorKind::WouldBlock => open(OFlags::empty()),
            file => file,
        }?;
        // With the flag left on, io_uring would not wait for the disk.
        fcntl_getfl(&file)
            .and_then(|flags| fcntl_setfl(&file, flags - OFlags::NONBLOCK))
            .map_err(io::Error::from)?;
        self.adopt(file, path)
    }

    /// Creates and locks an empty file where nothing exists, and makes its name durable.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<FileStore, OpenError> {
        if self.read_only {
            return Err(
                io::Error::new(ErrorKind::InvalidInput, "a new file cannot be read-only").into()
            );
        }
        let path = path.as_ref();
        let (mut how, mode) = (File::options(), self.mode.unwrap_or(0o666));
        let file =
            above_stdio(|| how.read(true).write(true).create_new(true).mode(mode).open(path))?;
        let identity = FileIdentity::from_metadata(&file.metadata()?)?;
        let created = self.adopt(file, path).and_then(|store| {
            store.sync_creation()?;
            Ok(store)
        });
        // Leave nothing in the way of another attempt, unless the file or its name is now someone else's.
        if created.as_ref().is_err_and(|error| !matches!(error, OpenError::Locked))
            && FileIdentity::of(path).is_ok_and(|named| named == identity)
        {
            let _ = fs::remove_file(path);
        }
        created
    }

    fn adopt(&self, file: File, path: &Path) -> Result<FileStore, OpenError> {
        let identity = FileIdentity::from_metadata(&file.metadata()?)?;
        let file = LockedFile::new(file, self.read_only)?;
        // The lock's last holder may have removed the file since the open, and writes to it would be lost.
        if FileIdentity::of(path)? != identity {
            return Err(io::Error::other("the file was replaced while it was being opened").into());
        }
        let in_memory =
            fstatfs(&*file).is_ok_and(|disk| disk.f_type == libc::TMPFS_MAGIC as FsWord);
        // Since Linux 6.6 it accepts the flag, though its files are nothing but page cache.
        if in_memory && self.direct_page_size.is_some() {
            return Err(OpenError::DirectRefused);
        }
        let alignment =
            self.direct_page_size.map(|size| direct::enable(&file, size)).transpose()?;
        // A file without a name, reached through /proc, has no canonical path.
        let canonical = fs::canonicalize(path).ok();
        let name = Name::new(canonical.clone());
        let path = canonical.map_or_else(|| path::absolute(path), Ok)?;
        let read_only = self.read_only;
        Ok(FileStore { file, path, name, identity, alignment, read_only, in_memory })
    }
}
