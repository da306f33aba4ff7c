//! Seals: the 8 stored bytes where a page has its checksum. They tell its versions apart.

use super::group::field;
use crate::{AlignedBytes, Store};

pub(super) type Seal = [u8; 8];

/// Stands for the seal of a page that could not be read, and matches any.
pub(super) const UNREADABLE: Seal = [0xff; 8];
/// The unit in which a seal is read, so that direct I/O accepts it.
const BLOCK: usize = 4096;

/// Prepares copies for a [`DoubleWrite`](crate::DoubleWrite). That takes a read of the data store,
/// which threads can make side by side.
#[derive(Clone, Copy, Debug)]
pub struct Seals {
    pub(super) page_size: usize,
    pub(super) offset: usize,
}

/// A page that is about to be written, and what it will replace.
#[derive(Clone, Copy)]
pub struct PageCopy<'b> {
    pub(super) page: u64,
    pub(super) bytes: &'b [u8],
    pub(super) replaces: Seal,
}

impl Seals {
    /// Notes which version of `page` is in `data`, before `bytes` take its place.
    pub fn copy<'b>(self, data: &dyn Store, page: u64, bytes: &'b [u8]) -> PageCopy<'b> {
        let unit = if data.is_buffered() { 1 } else { BLOCK };
        let start = self.offset - self.offset % unit;
        let len =
            (self.offset + size_of::<Seal>()).next_multiple_of(unit).min(self.page_size) - start;
        let replaces = match AlignedBytes::read(data, self.start_of(page) + start as u64, len) {
            Ok(stored) if stored.len() == len => field(&stored, self.offset - start),
            Ok(_) => Seal::default(),
            // Writing may be what cures a bad sector.
            Err(_) => UNREADABLE,
        };
        PageCopy { page, bytes, replaces }
    }

    pub(super) fn of(self, page: &[u8]) -> Seal {
        field(page, self.offset)
    }

    pub(super) fn start_of(self, page: u64) -> u64 {
        page.saturating_mul(self.page_size as u64)
    }
}

impl std::fmt::Debug for PageCopy<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PageCopy({})", self.page)
    }
}
