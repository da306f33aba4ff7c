//! Finding a file's cached pages without reading the others.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::Residency;
use crate::error::{Error, check};
use crate::mapping::{Access, Mapping};

/// How much of a file is mapped at a time, which bounds the page tables.
const WINDOW: u64 = 1 << 30;

impl Residency {
    /// The part of a file that is in the kernel's page cache, in whole pages.
    /// Pages that are not cached stay so.
    pub fn of_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let unreadable = Error::reading(path);
        // Opening a pipe would otherwise wait for its writer.
        let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
            // A regular file under a lease, which a plain open waits out.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => File::open(path),
            opened => opened,
        };
        let file = file.map_err(&unreadable)?;
        let metadata = file.metadata().map_err(&unreadable)?;
        if !metadata.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }
        if is_hugetlbfs(&file) {
            // Mapping it would reserve huge pages, and `mincore` would still see none.
            let cause =
                "it is in hugetlbfs, which has no page cache: ask about a process that maps it";
            return Err(unreadable(io::Error::other(cause)));
        }
        match survey(&file, metadata.len()) {
            Ok(Some(residency)) => Ok(residency),
            Ok(None) => Err(Error::CacheHidden(path.to_owned())),
            Err(error) => Err(unreadable(io::Error::other(error))),
        }
    }
}

fn is_hugetlbfs(file: &File) -> bool {
    let mut found = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: there is room for the answer, which is read only if the call wrote it.
    unsafe {
        libc::fstatfs(file.as_raw_fd(), found.as_mut_ptr()) == 0
            && found.assume_init().f_type as u32 == libc::HUGETLBFS_MAGIC as u32
    }
}

/// `None` if the kernel does not say what is cached.
fn survey(file: &File, len: u64) -> Result<Option<Residency>, Error> {
    let mut total = Residency::default();
    if len == 0 {
        return Ok(Some(total));
    }
    // Rather than refuse, `mincore` calls every page cached, even one far past the end.
    // Believing that would read the whole file.
    if cached_pages(&Mapping::file(file, (len / WINDOW + 2) * WINDOW, 1)?)? == [true] {
        return Ok(None);
    }
    for offset in (0..len).step_by(WINDOW as usize) {
        let window = Mapping::file(file, offset, WINDOW.min(len - offset) as usize)?;
        let cached = cached_pages(&window)?;
        if cached.contains(&true) {
            map_cached(&window, &cached)?;
            total.add(&Residency::at(window.addresses())?);
        }
    }
    Ok(Some(total))
}

/// Only mapped pages show in the kernel's accounts.
fn map_cached(window: &Mapping, cached: &[bool]) -> Result<(), Error> {
    // Otherwise a fault, even on a cached page, may start read-ahead.
    window.advise(&(0..window.len()), "madvise(MADV_RANDOM)", libc::MADV_RANDOM)?;
    let mut start = 0;
    for run in cached.chunk_by(|a, b| a == b) {
        let end = start + run.len() * window.page_size();
        if run[0] {
            match window.populate(start..end, Access::Read) {
                // The file has shrunk.
                Err(error) if error.errno() == Some(libc::EFAULT) => break,
                result => result?,
            }
        }
        start = end;
    }
    Ok(())
}

fn cached_pages(window: &Mapping) -> Result<Vec<bool>, Error> {
    let mut flags = vec![0u8; window.len() / window.page_size()];
    // SAFETY: the window is mapped, and there is a byte for each of its pages.
    let result = unsafe { libc::mincore(window.at(0), window.len(), flags.as_mut_ptr()) };
    check("mincore", window.len(), result)?;
    Ok(flags.into_iter().map(|flags| flags & 1 == 1).collect())
}
