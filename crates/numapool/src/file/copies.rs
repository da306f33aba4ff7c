//! The double-write file beside a file on disk.

use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::{fs, io};

use numapool_fs::{FileStore, OpenError, OpenOptions};
use numapool_store::{AlignedBytes, write_fully};
use parking_lot::Mutex;

use crate::Store;

const COPIED_AT_ONCE: usize = 1 << 20;

/// Where a pool keeps the [double-write](crate::FileOptions::double_write) copies of the file at `path`,
/// in which symbolic links are already resolved: beside it, with `.doublewrite` added to its name.
pub fn double_write_path(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().with_added_extension("doublewrite")
}

/// It keeps the name that goes with its data file's, since that is where the next opening will look for it.
pub(super) struct CopiesFile {
    file: Mutex<FileStore>,
    data: Weak<FileStore>,
}

impl CopiesFile {
    pub(super) fn open(data: &Arc<FileStore>) -> Result<Self, OpenError> {
        let opened = match OpenOptions::new().open(double_write_path(data.path())) {
            Err(OpenError::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                create_beside(data.path())
            }
            opened => opened,
        };
        opened.map(|file| Self { file: file.into(), data: Arc::downgrade(data) })
    }

    pub(super) fn follow(&self) -> io::Result<()> {
        let (Some(data), mut file) = (self.data.upgrade(), self.file.lock()) else { return Ok(()) };
        let path = data.current_path();
        let (wanted, is_lost) = (double_write_path(&path), file.is_unlinked()?);
        // The name of a data file that is gone may be another's by now.
        if !is_lost && wanted == file.current_path() || data.is_unlinked()? {
            return Ok(());
        }
        if !is_lost {
            return file.rename(&wanted);
        }
        // It was deleted, or the copies of a file that took the data's old name have replaced it.
        let _ = fs::remove_file(&wanted);
        let new = create_beside(&path)?;
        for offset in (0..file.size()?).step_by(COPIED_AT_ONCE) {
            write_fully(&new, &AlignedBytes::read(&*file, offset, COPIED_AT_ONCE)?, offset)?;
        }
        new.sync().map(|()| *file = new)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        let file = self.file.lock();
        if file.is_unlinked()? { Ok(()) } else { file.remove() }
    }
}

/// The copies are as secret as the data, so a new file gets the data's permissions.
fn create_beside(data: &Path) -> Result<FileStore, OpenError> {
    let mode = data.metadata().map_or(0o600, |found| found.permissions().mode());
    OpenOptions::new().mode(mode & 0o666).create(double_write_path(data))
}

impl Store for CopiesFile {
    fn size(&self) -> io::Result<u64> {
        self.file.lock().size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.lock().set_size(bytes)?;
        self.follow()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.lock().read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.file.lock().write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.lock().sync()?;
        self.follow()
    }

    fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.file.lock().allocate(bytes)
    }
}
