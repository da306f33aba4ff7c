//! Proving that a checkpoint from outside wrote certain pages, and that nobody wrote any other.
//!
//! A checkpoint that copies the whole WAL writes each of its pages once, and then sets the file's
//! size. The WAL's index names those pages. If the kernel counted exactly that many calls, none is
//! left over for an earlier checkpoint, or for a program that copied a backup over the file.

use crate::ffi::Code;
use crate::pages::Pages;
use crate::stock::StockFile;
use crate::version::WalState;
use crate::wal_index::WalIndex;

/// The pages, counted from 1, that account for all `writes` between two states of the index.
pub(crate) fn written_pages(
    (stock, index): (StockFile, WalIndex),
    [before, now]: [WalState; 2],
    writes: u32,
    cached: &Pages,
) -> Result<Option<Vec<u32>>, Code> {
    let was_emptied = now.frames == 0;
    let Some(mut pages) = listed_pages(stock, index, before, now)? else { return Ok(None) };
    pages.retain(|page| (1..=now.database_pages).contains(page));
    pages.sort_unstable();
    pages.dedup();
    if pages.is_empty() || pages.len() + 1 != writes as usize {
        return Ok(None);
    }
    // Leftovers could be those of a transaction that was rolled back, whose pages have not changed.
    for page in pages.iter().filter(|_| was_emptied) {
        let (len, number) = (now.page_size as usize, u64::from(page - 1));
        if !cached.is_outdated(stock, number * len as u64, len)? {
            return Ok(None);
        }
    }
    Ok(Some(pages))
}

/// Pages that were copied for certain between the two states, though perhaps not all of them.
fn listed_pages(
    stock: StockFile,
    index: WalIndex,
    before: WalState,
    now: WalState,
) -> Result<Option<Vec<u32>>, Code> {
    if now.frames == 0 {
        let had_work = now.commits > before.commits || !before.is_backfilled();
        let leftovers = index.leftover_pages().filter(|_| had_work && now.salt != before.salt);
        return Ok(leftovers.and_then(|it| Some(it.get(before.backfilled as usize..)?.to_vec())));
    }
    // A checkpoint that stops early skips the pages that come again later, and sets no size.
    if !now.is_backfilled() {
        return Ok(None);
    }
    let first = if now.salt == before.salt { before.backfilled } else { 0 };
    (first..now.backfilled).map(|frame| index.page_in(stock, frame)).collect()
}
