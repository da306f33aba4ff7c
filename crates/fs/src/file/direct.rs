//! Switching a file to direct I/O.

use std::fs::File;

use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_getfl, fcntl_setfl, statx};
use rustix::io::Errno;

use super::{Alignment, OpenError};

/// For file systems that report nothing, as all do before Linux 6.1. It suits disks with sectors of up to 4 KiB.
const ASSUMED: Alignment = Alignment { memory: 4096, offset: 4096 };

pub(super) fn enable(file: &File, page_size: usize) -> Result<Alignment, OpenError> {
    let alignment = reported(file).unwrap_or(ASSUMED);
    // Such a file may accept O_DIRECT and then silently go through the page cache.
    if alignment.offset == 0 {
        return Err(OpenError::DirectRefused);
    }
    match fcntl_getfl(file).and_then(|flags| fcntl_setfl(file, flags | OFlags::DIRECT)) {
        Ok(()) => {}
        Err(Errno::INVAL) => return Err(OpenError::DirectRefused),
        Err(errno) => return Err(OpenError::Io(errno.into())),
    }
    if page_size == 0 || !page_size.is_multiple_of(alignment.smallest_page()) {
        return Err(OpenError::PageSize { page_size, alignment });
    }
    Ok(alignment)
}

fn reported(file: &File) -> Option<Alignment> {
    let status = statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN).ok()?;
    (status.stx_mask & StatxFlags::DIOALIGN.bits() != 0).then_some(Alignment {
        memory: status.stx_dio_mem_align as usize,
        offset: status.stx_dio_offset_align as usize,
    })
}
