//! Reading the `-shm` file, in words: see SQLite's "WAL-mode File Format".

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::{array, thread};

use crate::ffi::{self, Code};
use crate::stock::StockFile;
use crate::version::WalState;

const FORMAT: u32 = 3_007_000;
/// The header is there twice.
const HEADER: usize = 12;
const BACKFILLED: usize = 24;
const BACKFILL_ATTEMPTED: usize = 32;
/// Each region begins with so many page numbers, one for each frame...
const PAGE_NUMBERS: usize = 4096;
/// ...except that in the first the headers take the place of some.
const HEADERS: usize = 34;
const REGION_BYTES: i32 = 32 << 10;
const ATTEMPTS: usize = 20;

/// One region of the index, which for most purposes must be the first.
#[derive(Clone, Copy)]
pub(crate) struct WalIndex(NonNull<AtomicU32>);

impl WalIndex {
    /// # Safety
    /// `start` is a region that stays mapped while the result is used.
    pub(crate) unsafe fn new(start: NonNull<AtomicU32>) -> Self {
        Self(start)
    }

    fn word(self, index: usize) -> u32 {
        assert!(index < PAGE_NUMBERS);
        // SAFETY: by the rule of `new` it is mapped. A relaxed load may read a read-only mapping.
        unsafe { self.0.add(index).as_ref() }.load(Ordering::Relaxed)
    }

    /// `None` if the index awaits recovery.
    pub(crate) fn state(self) -> Option<WalState> {
        for _ in 0..ATTEMPTS {
            // Writers change the second copy first, so equal copies enclose a quiet moment.
            let first: [u32; HEADER] = array::from_fn(|index| self.word(index));
            fence(Ordering::Acquire);
            let [backfilled, attempted] = [BACKFILLED, BACKFILL_ATTEMPTED].map(|at| self.word(at));
            fence(Ordering::Acquire);
            if first == array::from_fn(|index| self.word(HEADER + index)) {
                let [format, _, commits, sizes, frames, database_pages, ..] = first;
                let [.., high, low] = sizes.to_ne_bytes();
                let page_size = u32::from(u16::from_ne_bytes([high, low]));
                return (format == FORMAT).then_some(WalState {
                    salt: [first[8], first[9]],
                    frames,
                    checksum: [first[6], first[7]],
                    // A restart publishes the empty WAL a moment before it clears the counts.
                    backfilled: backfilled.min(frames),
                    is_backfilling: attempted.min(frames) > backfilled,
                    commits,
                    database_pages,
                    // 65,536 is stored as 1.
                    page_size: page_size & 0xfe00 | (page_size & 1) << 16,
                });
            }
            // Whoever opens a leftover index first keeps three bytes of it, and nobody is writing.
            if self.word(HEADER) != FORMAT {
                return None;
            }
            thread::yield_now();
        }
        None
    }

    /// The page in this frame, counted from 0, of the WAL of `stock`, whose index this is.
    pub(crate) fn page_in(self, stock: StockFile, frame: u32) -> Result<Option<u32>, Code> {
        let (region, word) = match frame as usize + HEADERS {
            word @ ..PAGE_NUMBERS => return Ok(Some(self.word(word))),
            word => (word / PAGE_NUMBERS, word % PAGE_NUMBERS),
        };
        let mut start = ptr::null_mut();
        match stock.shm_map(region as i32, REGION_BYTES, 0, &mut start) {
            // This only says that the index cannot be written.
            code if code & 0xff == ffi::READONLY => {}
            code => ffi::check(code)?,
        }
        // SAFETY: the regions stay mapped together.
        Ok(NonNull::new(start).map(|start| unsafe { Self::new(start.cast()) }.word(word)))
    }

    /// The pages of the WAL that was last emptied, if the first region has them all. The numbers
    /// stay until the next frame is appended, committed or not.
    pub(crate) fn leftover_pages(self) -> Option<Vec<u32>> {
        let words = (HEADERS..PAGE_NUMBERS).map(|index| self.word(index));
        let pages: Vec<_> = words.take_while(|&page| page != 0).collect();
        (pages.len() < PAGE_NUMBERS - HEADERS).then_some(pages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backfilled(change: impl Fn(&mut [u32; HEADERS])) -> Option<(u32, bool)> {
        let mut words = [0; HEADERS];
        for copy in [0, HEADER] {
            (words[copy], words[copy + 4]) = (FORMAT, 9);
        }
        words[BACKFILLED] = 5;
        change(&mut words);
        // SAFETY: the words outlive the call, and are all that it reads.
        let state = unsafe { WalIndex::new(NonNull::from(&mut words).cast()) }.state()?;
        Some((state.backfilled, state.is_backfilled()))
    }

    #[test]
    fn an_index_gives_no_version_that_a_later_checkpoint_could_repeat() {
        assert_eq!(backfilled(|_| {}), Some((5, false)));
        assert_eq!(backfilled(|words| (words[4], words[16]) = (0, 0)), Some((0, true)));
        assert_eq!(backfilled(|words| words[16] = 10), None);
        assert_eq!(backfilled(|words| words.fill(0)), None);
    }
}
