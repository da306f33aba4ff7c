//! A store that costs next to nothing, so that only the pool's own work is seen.

use std::io;

use numapool::Store;

use crate::data::{PAGE, expected, set_word};

/// 1 TiB in which only the first word of each page is defined. Writes are dropped.
#[derive(Default)]
pub struct Stamps {
    /// Whether it stands for a file in the page cache. Otherwise it is taken to wait for a device, and
    /// is written by 32 threads, which all compete for the CPUs.
    pub is_buffered: bool,
}

impl Store for Stamps {
    fn size(&self) -> io::Result<u64> {
        Ok(1 << 40)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        set_word(buffer, 0, expected(offset / PAGE as u64, 0));
        Ok(buffer.len().min(PAGE))
    }

    fn write_at(&self, buffer: &[u8], _: u64) -> io::Result<usize> {
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn is_buffered(&self) -> bool {
        self.is_buffered
    }
}
