//! Recognising a checksummed store by its pages.

use std::io;

use crate::checksum::MARK;
use crate::{AlignedBytes, Crc32c, Store};

const SMALLEST_PAGE: u64 = 512;
const LARGEST_PAGE: u64 = 2 << 20;
/// The bytes that are searched at once.
const WINDOW: u64 = 64 << 10;

/// A stored page whose checksum is right, which proves the store's page size.
#[derive(Debug)]
#[non_exhaustive]
pub struct ChecksummedPage {
    /// The page's number.
    pub number: u64,
    /// The whole page, as it is stored.
    pub bytes: AlignedBytes,
}

impl ChecksummedPage {
    /// Looks for one, of any size, at `start`, the offset of the store's first data, and at its end.
    /// That takes up to seven reads of 64 KiB, and one for each page that seems to have a checksum.
    pub fn find(store: &dyn Store, start: u64, size: u64) -> io::Result<Option<Self>> {
        // A page's mark is at its end, so a large page has it in a later window.
        let large = sizes().filter(|&page| page >= WINDOW);
        let ends = large.map(|page| (start / page + 1) * page).filter(|&end| end < size);
        let mut windows: Vec<_> =
            ends.chain([size]).filter_map(|end| Some(end.checked_sub(1)? / WINDOW)).collect();
        windows.dedup();
        for offset in windows.into_iter().map(|window| window * WINDOW) {
            let window = AlignedBytes::read(store, offset, WINDOW as usize)?;
            for (sector, bytes) in (1..).zip(window.chunks_exact(SMALLEST_PAGE as usize)) {
                if bytes[bytes.len() - Crc32c::RESERVED..].starts_with(&MARK)
                    && let Some(page) = Self::ending_at(store, offset + sector * SMALLEST_PAGE)
                {
                    return Ok(Some(page));
                }
            }
        }
        Ok(None)
    }

    fn ending_at(store: &dyn Store, end: u64) -> Option<Self> {
        sizes().take_while(|&size| end.is_multiple_of(size)).find_map(|size| {
            // A direct store refuses the sizes that it cannot have been written with.
            let bytes = AlignedBytes::read(store, end - size, size as usize).ok()?;
            let number = end / size - 1;
            let is_marked = bytes.len() as u64 == size && !crate::is_zeros(&bytes);
            (is_marked && Crc32c::verify(number, &bytes).is_ok()).then_some(Self { number, bytes })
        })
    }
}

fn sizes() -> impl Iterator<Item = u64> {
    (SMALLEST_PAGE.ilog2()..=LARGEST_PAGE.ilog2()).map(|shift| 1 << shift)
}
