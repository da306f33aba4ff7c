//! Starting the cache misses of a search in a page side by side.
//!
//! A binary search waits for memory at each cell that it visits. The layout is that of "B-tree
//! Pages" in SQLite's file format. Any other bytes only make the hints useless.

use numapool_sync::prefetch;

/// About as many misses as a core can have under way.
const CELLS: usize = 20;

#[inline]
pub(crate) fn prefetch_cells(page: &[u8]) {
    let number = |at: usize| Some(usize::from(u16::from_be_bytes(*page.get(at..)?.first_chunk()?)));
    let pointers = match page[0] {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return,
    };
    let cells = number(3).unwrap_or(0);
    if cells <= CELLS {
        let starts = (0..cells).filter_map(|cell| number(pointers + 2 * cell));
        starts.filter_map(|start| page.get(start)).for_each(prefetch);
    }
}
