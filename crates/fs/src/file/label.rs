//! What can be learned of a file's format without giving the file a header.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::fs::{SeekFrom, XattrFlags, fgetxattr, fsetxattr, fsync, seek};
use rustix::io::{Errno, retry_on_intr};

const ATTRIBUTE: &str = "user.numapool.format";
const LONGEST: usize = 1024;

/// The text in the file's attribute `user.numapool.format`. `None` if it has none, or can have none.
pub fn read_label(file: BorrowedFd<'_>) -> io::Result<Option<String>> {
    let mut bytes = [0; LONGEST];
    match retry_on_intr(|| fgetxattr(file, ATTRIBUTE, &mut bytes)) {
        Ok(len) => Ok(Some(String::from_utf8_lossy(&bytes[..len]).into_owned())),
        Err(errno) if errno == Errno::NODATA || is_unavailable(errno) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Sets that attribute, durably. It does nothing where the file can have none.
pub fn write_label(file: BorrowedFd<'_>, text: &str) -> io::Result<()> {
    match retry_on_intr(|| fsetxattr(file, ATTRIBUTE, text.as_bytes(), XattrFlags::empty())) {
        // `fdatasync` would leave attributes out.
        Ok(()) => Ok(retry_on_intr(|| fsync(file))?),
        Err(errno) if is_unavailable(errno) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// The offset at which the file's first hole ends, or `None` if nothing was ever written to it.
pub fn first_data(file: BorrowedFd<'_>) -> Option<u64> {
    let position = seek(file, SeekFrom::Current(0));
    let found = seek(file, SeekFrom::Data(0));
    let _ = position.and_then(|position| seek(file, SeekFrom::Start(position)));
    match found {
        Err(Errno::NXIO) => None,
        found => Some(found.unwrap_or(0)),
    }
}

/// The file system has no attributes, or a sandbox or a security module keeps them from us.
fn is_unavailable(errno: Errno) -> bool {
    [Errno::OPNOTSUPP, Errno::NOSYS, Errno::PERM, Errno::ACCESS].contains(&errno)
}
