//! Starting side by side the cache misses that a look-up would take one after another.
//!
//! They are for the pool's directory, the page's header, each cell that a binary search visits, and
//! a scan's next page. Nothing here can be wrong, only useless.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// Frames lie at multiples of at least the smallest page size.
const SHIFT: u32 = 9;
/// About as many misses as a core can have under way.
const CELLS: usize = 20;
const LINE: usize = 64;
/// More would stall the scan while they are under way. The smallest page has this many.
const SCAN_LINES: usize = 8;

/// Where each page of a file was last found, in four bytes for each.
pub(crate) struct FrameGuesses {
    low_bits: Box<[AtomicU32]>,
    high_bits: AtomicUsize,
}

impl FrameGuesses {
    pub(crate) fn new(pages: usize) -> Self {
        let low_bits = (0..pages.next_power_of_two()).map(|_| AtomicU32::new(0)).collect();
        Self { low_bits, high_bits: AtomicUsize::new(0) }
    }

    #[inline]
    fn slot(&self, page: u64) -> &AtomicU32 {
        &self.low_bits[page as usize & (self.low_bits.len() - 1)]
    }

    #[inline]
    fn guess(&self, page: u64) -> *const u8 {
        let low = self.slot(page).load(Relaxed) as usize;
        std::ptr::without_provenance(self.high_bits.load(Relaxed) | low << SHIFT)
    }

    #[inline]
    pub(crate) fn prefetch_header(&self, page: u64) {
        prefetch(self.guess(page));
    }

    /// Starts to load the header of a page of `len` bytes, and its first cells, which lie at its end.
    /// The CPU fetches the rest by itself, but never across pages.
    #[inline]
    pub(crate) fn prefetch_for_scan(&self, page: u64, len: usize) {
        let frame = self.guess(page);
        prefetch(frame);
        (1..SCAN_LINES).for_each(|line| prefetch(frame.wrapping_add(len - line * LINE)));
    }

    /// All threads share these lines, so they are written only when they were wrong.
    #[inline]
    pub(crate) fn note(&self, page: u64, frame: *const u8) {
        let low = (frame.addr() >> SHIFT) as u32;
        if low != self.slot(page).load(Relaxed) {
            self.slot(page).store(low, Relaxed);
            let high = frame.addr() & !((u32::MAX as usize) << SHIFT);
            if high != self.high_bits.load(Relaxed) {
                self.high_bits.store(high, Relaxed);
            }
        }
    }
}

/// The layout is that of "B-tree Pages" in SQLite's file format.
#[inline]
pub(crate) fn prefetch_cells(page: &[u8]) {
    let number = |at: usize| Some(usize::from(u16::from_be_bytes(*page.get(at..)?.first_chunk()?)));
    let pointers = match page[0] {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return,
    };
    let prefetch_cell = |cell: usize| {
        prefetch(page.as_ptr().wrapping_add(number(pointers + 2 * cell).unwrap_or(0)));
    };
    match number(3).unwrap_or(0) {
        cells @ ..=CELLS => (0..cells).for_each(prefetch_cell),
        // Those of the search's first three steps.
        cells => (1..8).map(|eighth| eighth * (cells - 1) / 8).for_each(prefetch_cell),
    }
}

/// Into the second-level cache, which takes more misses at once. Only x86-64 is asked.
#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guess_is_the_last_address_and_no_page_is_too_corrupt() {
        let (guesses, frame) = (FrameGuesses::new(5), (usize::MAX / 7) & !4095);
        guesses.note(11, std::ptr::without_provenance(frame));
        let low = guesses.low_bits[3].load(Relaxed) as usize;
        assert_eq!(guesses.high_bits.load(Relaxed) | low << SHIFT, frame);

        let mut page = [0xff; 512];
        page[0] = 13;
        prefetch_cells(&page);
    }
}
