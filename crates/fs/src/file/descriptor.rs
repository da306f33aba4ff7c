//! Keeping files off the standard descriptors.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};

/// Runs `open`, and sees to it that the result is none of descriptors 0 to 2. In a program that has
/// closed its standard error, the next message would otherwise be written into the file.
pub(crate) fn above_stdio<T>(open: impl FnOnce() -> io::Result<T>) -> io::Result<T>
where
    T: From<OwnedFd> + Into<OwnedFd>,
{
    let _stdio = occupy_stdio();
    let opened = open()?.into();
    // Another thread may have freed one meanwhile. A clone is never below 3.
    Ok(if is_standard(&opened) { opened.try_clone()? } else { opened }.into())
}

/// Takes those of descriptors 0 to 2 that are free, with placeholders that cannot be written.
pub(crate) fn occupy_stdio() -> Vec<OwnedFd> {
    let placeholder = || rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    std::iter::from_fn(placeholder).take_while(is_standard).collect()
}

fn is_standard(descriptor: &OwnedFd) -> bool {
    descriptor.as_raw_fd() <= 2
}
