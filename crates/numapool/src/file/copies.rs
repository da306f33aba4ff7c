//! The double-write file beside a file on disk.

use std::io;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use numapool_fs::{FileStore, OpenError, OpenOptions};

use crate::Store;

/// Where a pool keeps the [double-write](crate::FileOptions::double_write) copies of the file at `path`,
/// in which symbolic links are already resolved: beside it, with `.doublewrite` added to its name.
pub fn double_write_path(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().with_added_extension("doublewrite")
}

/// It follows its data file to a new name, since that is where the next opening will look for it.
pub(super) struct CopiesFile {
    pub(super) file: FileStore,
    data: Weak<FileStore>,
}

impl CopiesFile {
    /// The copies are as secret as the data, so a new file gets the data's permissions.
    pub(super) fn open(data: &Arc<FileStore>) -> Result<Self, OpenError> {
        let path = double_write_path(data.path());
        let opened = match OpenOptions::new().open(&path) {
            Err(OpenError::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                let mode = data.path().metadata().map_or(0o600, |found| found.permissions().mode());
                OpenOptions::new().mode(mode & 0o666).create(&path)
            }
            opened => opened,
        };
        opened.map(|file| Self { file, data: Arc::downgrade(data) })
    }

    pub(super) fn follow(&self) -> io::Result<()> {
        let wanted = self.data.upgrade().map(|data| double_write_path(data.current_path()));
        wanted
            .filter(|wanted| *wanted != self.file.current_path())
            .map_or(Ok(()), |wanted| self.file.rename(&wanted))
    }
}

impl Store for CopiesFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.set_size(bytes).and_then(|()| self.follow())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.file.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync().and_then(|()| self.follow())
    }

    fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.file.allocate(bytes)
    }
}
