//! Transfers on an open file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use numapool_store::{Identity, Metadata, Store};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{Errno, ReadWriteFlags, pread, preadv, preadv2, pwrite};

use super::descriptor::above_stdio;
use super::lock::LockedFile;
use super::name::Name;
use super::{Alignment, FileIdentity};

/// A regular file as a [`Store`], opened by [`OpenOptions`](crate::OpenOptions).
///
/// It holds an `flock` until it is dropped, which keeps out other stores but not programs that take no lock.
/// The lock is the opening process's to give up. A forked child keeps it only if that process dies without dropping the store.
/// As with any write, growing a file past the process's `RLIMIT_FSIZE` raises `SIGXFSZ`.
#[derive(Debug)]
pub struct FileStore {
    pub(super) file: LockedFile,
    pub(super) path: PathBuf,
    pub(super) name: Name,
    pub(super) identity: FileIdentity,
    pub(super) alignment: Option<Alignment>,
    pub(super) read_only: bool,
    /// It is in tmpfs, which has no disk to wait for but refuses `RWF_NOWAIT`.
    pub(super) in_memory: bool,
}

impl FileStore {
    /// Where the file was when it was opened: absolute, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the file is now, if it was merely renamed, and otherwise where it was last seen.
    pub fn current_path(&self) -> PathBuf {
        let _ = self.is_unlinked();
        self.name.last_seen().unwrap_or_else(|| self.path.clone())
    }

    /// The open file's identity.
    pub fn identity(&self) -> FileIdentity {
        self.identity
    }

    /// What transfers must keep to, if the file is direct.
    pub fn alignment(&self) -> Option<Alignment> {
        self.alignment
    }

    /// Whether the file was opened for reading only.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Opens the same file once more, buffered and without a lock.
    pub fn reopen(&self) -> io::Result<File> {
        let open = |path: &Path| {
            above_stdio(|| File::options().read(true).write(!self.read_only).open(path))
        };
        let by_descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = open(by_descriptor.as_ref()).or_else(|_| open(&self.path))?;
        if FileIdentity::from_metadata(&file.metadata()?)? != self.identity {
            return Err(io::Error::other("the path now names another file"));
        }
        Ok(file)
    }

    /// Gives up the lock early, for an owner that is done with the file and cannot yet drop it.
    pub fn unlock(&self) {
        self.file.unlock();
    }

    /// Removes the file's [name](Self::current_path) and makes that durable. A name that is now another file's is left alone.
    pub fn remove(&self) -> io::Result<()> {
        self.check_writable()?;
        let path = self.current_path();
        if FileIdentity::of(&path)? != self.identity {
            return Err(io::Error::other("the path now names another file"));
        }
        // Opened first: once the name is gone, a failure cannot be mended by trying again.
        let directory = open_directory(&path)?;
        fs::remove_file(&path)?;
        sync_directory(&directory)
    }

    /// Gives the file another name, in place of any file that has it, and makes that durable.
    pub fn rename(&self, to: &Path) -> io::Result<()> {
        self.check_writable()?;
        let (from, directory) = (self.current_path(), open_directory(to)?);
        if FileIdentity::of(&from)? != self.identity {
            return Err(io::Error::other("the path now names another file"));
        }
        fs::rename(from, to)?;
        sync_directory(&directory)
    }

    pub(super) fn sync_creation(&self) -> io::Result<()> {
        self.file.sync_all()?;
        sync_directory(&open_directory(&self.path)?)
    }

    fn check_writable(&self) -> io::Result<()> {
        if self.read_only {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is open read-only"));
        }
        Ok(())
    }

    fn change_space(&self, how: FallocateFlags, bytes: Range<u64>) -> io::Result<()> {
        self.check_writable()?;
        check_range(bytes.end, 0)?;
        // The kernel refuses a length of zero.
        if bytes.is_empty() {
            return Ok(());
        }
        let len = bytes.end - bytes.start;
        Ok(fallocate(&*self.file, how | FallocateFlags::KEEP_SIZE, bytes.start, len)?)
    }

    /// The kernel says only "invalid argument" of a misaligned transfer.
    fn explain(&self, errno: Errno) -> io::Error {
        match self.alignment {
            Some(Alignment { memory, offset }) if errno == Errno::INVAL => io::Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "{errno}: direct I/O on this file needs buffers aligned to {memory} bytes, \
                     and offsets and lengths to {offset}"
                ),
            ),
            _ => errno.into(),
        }
    }
}

impl Store for FileStore {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.check_writable()?;
        check_range(bytes, 0)?;
        self.file.set_len(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        check_range(offset, buffer.len())?;
        pread(&*self.file, buffer, offset).map_err(|errno| self.explain(errno))
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.check_writable()?;
        check_range(offset, buffer.len())?;
        // Direct I/O cannot write the unaligned end of a file without making the file longer.
        if let Some(alignment) = self.alignment
            && !buffer.len().is_multiple_of(alignment.offset)
            && offset + buffer.len() as u64 == self.size()?
        {
            return match buffer.len() - buffer.len() % alignment.offset {
                0 => self.reopen()?.write_at(buffer, offset),
                aligned => self.write_at(&buffer[..aligned], offset),
            };
        }
        pwrite(&*self.file, buffer, offset).map_err(|errno| self.explain(errno))
    }

    fn sync(&self) -> io::Result<()> {
        // A read-only file has nothing to sync, and its file system may refuse to try.
        if self.read_only { Ok(()) } else { self.file.sync_data() }
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        preadv(&*self.file, with_room(buffers, offset)?, offset)
            .map_err(|errno| self.explain(errno))
    }

    fn try_read_vectored_at(
        &self,
        buffers: &mut [IoSliceMut<'_>],
        offset: u64,
    ) -> io::Result<usize> {
        // A direct read waits for the disk even under RWF_NOWAIT.
        if !self.is_buffered() {
            return Err(ErrorKind::WouldBlock.into());
        }
        if self.in_memory {
            return self.read_vectored_at(buffers, offset);
        }
        let buffers = with_room(buffers, offset)?;
        match preadv2(&*self.file, buffers, offset, ReadWriteFlags::NOWAIT) {
            // Linux 5.9 and 5.10 may return 0 before the end.
            Ok(0) if !buffers.is_empty() && offset < self.size()? => {
                Err(ErrorKind::WouldBlock.into())
            }
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Err(ErrorKind::WouldBlock.into()),
            result => Ok(result?),
        }
    }

    fn is_buffered(&self) -> bool {
        self.alignment.is_none()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }

    fn fills_buffers(&self) -> bool {
        true
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let found = self.file.metadata()?;
        let (device, inode, created) = (found.dev(), found.ino(), found.created().ok());
        let mut metadata = Metadata::new(found.len());
        metadata.modified = found.modified().ok();
        metadata.identity = Some(Identity { device, inode, created });
        Ok(metadata)
    }

    fn is_unlinked(&self) -> io::Result<bool> {
        self.name.is_lost(&self.file, self.identity)
    }

    fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.change_space(FallocateFlags::empty(), bytes)
    }

    fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.change_space(FallocateFlags::PUNCH_HOLE, bytes)
    }
}

fn open_directory(file: &Path) -> io::Result<File> {
    File::open(file.parent().unwrap_or(file)).map_err(|error| match Errno::from_io_error(&error) {
        // Kept as it is, since the caller can mend it by closing other files.
        Some(Errno::MFILE | Errno::NFILE) => error,
        _ => directory_failed(&error),
    })
}

fn sync_directory(directory: &File) -> io::Result<()> {
    match directory.sync_all() {
        // EINVAL: this file system has no way to sync a directory.
        Err(error) if error.kind() != ErrorKind::InvalidInput => Err(directory_failed(&error)),
        _ => Ok(()),
    }
}

fn directory_failed(cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot sync the file's directory: {cause}"))
}

/// The kernel's offsets are signed, and some calls take −1 for the file's position.
fn check_range(offset: u64, length: usize) -> io::Result<()> {
    if offset.saturating_add(length as u64) > i64::MAX as u64 {
        let message = format!("{length} bytes at offset {offset} end past the limit of any file");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(())
}

/// Checks a vectored read's range and skips its leading empty buffers: one call takes
/// only the first 1,024, and reading nothing would look like the end of the file.
fn with_room<'list, 'bytes>(
    buffers: &'list mut [IoSliceMut<'bytes>],
    offset: u64,
) -> io::Result<&'list mut [IoSliceMut<'bytes>]> {
    check_range(offset, buffers.iter().map(|buffer| buffer.len()).sum())?;
    let empty = buffers.iter().take_while(|buffer| buffer.is_empty()).count();
    Ok(&mut buffers[empty..])
}
