//! A file of pages as an array of bytes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use numapool::{Error, ErrorKind, FileOptions, PageFile, Pool, Result, Store};
use parking_lot::Mutex;

use crate::exact::ExactStore;

/// The bytes of the last page that lie past the end are always zeros, ready for growth.
pub(crate) struct ByteFile {
    pages: PageFile,
    store: Arc<ExactStore>,
    /// A copy of the store's length, so that a hit takes no lock.
    len: AtomicU64,
    resizing: Mutex<()>,
}

/// The part of a range that falls in one page.
struct Piece {
    page: u64,
    in_page: Range<usize>,
    in_buffer: Range<usize>,
}

impl ByteFile {
    pub(crate) fn attach(
        pool: &Pool,
        name: &Path,
        store: impl Store,
        options: &FileOptions,
    ) -> Result<Self> {
        let store = ExactStore::new(store, pool.page_size()).map(Arc::new).map_err(|cause| {
            Error::new(ErrorKind::Io, "cannot learn the size").caused_by(cause).in_file(name)
        })?;
        let pages = pool.attach_with(name, store.clone(), options)?;
        Ok(Self { pages, len: store.len().into(), store, resizing: Mutex::default() })
    }

    pub(crate) fn name(&self) -> &Path {
        self.pages.name()
    }

    pub(crate) fn len(&self) -> u64 {
        self.len.load(Acquire)
    }

    pub(crate) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let end = (offset.saturating_add(out.len() as u64)).div_ceil(self.page_size());
        for Piece { page, in_page, in_buffer } in self.pieces(offset, out.len())? {
            let cached = if page + 1 < end { self.pages.read_cached(page)? } else { None };
            if cached.is_none() && page + 1 < end {
                // A long value is loaded by a few large reads, not page by page.
                self.pages.prefetch(page..end);
            }
            let guard = cached.map_or_else(|| self.pages.read(page), Ok)?;
            out[in_buffer].copy_from_slice(&guard[in_page]);
        }
        Ok(())
    }

    pub(crate) fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        for Piece { page, in_page, in_buffer } in self.pieces(offset, data.len())? {
            let is_whole = in_page.len() == self.pages.page_len();
            let mut guard =
                if is_whole { self.pages.overwrite(page)? } else { self.pages.write(page)? };
            guard[in_page].copy_from_slice(&data[in_buffer]);
        }
        Ok(())
    }

    /// If this fails, the length and the contents are as they were.
    pub(crate) fn set_len(&self, len: u64) -> Result<()> {
        let _alone = self.resizing.lock();
        let before = self.len();
        if len == before {
            return Ok(());
        }
        // The page in which the kept bytes end is loaded first, since that can fail.
        let kept = len.min(before);
        let (edge, tail) = (kept / self.page_size(), (kept % self.page_size()) as usize);
        let edge = (tail > 0).then(|| self.pages.write(edge)).transpose()?;

        let (have, want) = (self.pages.pages(), len.div_ceil(self.page_size()));
        self.store.aim_at(len);
        if want > have {
            self.pages.extend(want - have)?;
        } else if want < have {
            self.pages.truncate(want)?;
        } else {
            self.store.resize(len).map_err(|cause| {
                let message = format!("cannot change the length to {len} bytes");
                Error::new(ErrorKind::Io, message).caused_by(cause).in_file(self.name())
            })?;
        }
        // Changing the page also makes the next checkpoint sync a length that the pool never saw.
        if let Some(mut edge) = edge {
            edge[tail..].fill(0);
        }
        self.len.store(len, Release);
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.pages.checkpoint()
    }

    /// Makes the file durable if it can. Either way the pool never touches the store again.
    pub(crate) fn close(&self) -> Result<()> {
        let outcome = self.pages.close();
        if outcome.is_err() {
            // Nobody will try again, and a late write would land in a file that is no longer ours.
            let _ = self.pages.abandon();
        }
        self.store.release();
        outcome
    }

    fn page_size(&self) -> u64 {
        self.pages.page_len() as u64
    }

    fn pieces(&self, offset: u64, count: usize) -> Result<impl Iterator<Item = Piece> + use<>> {
        let (len, page_size) = (self.len(), self.page_size());
        if offset.checked_add(count as u64).is_none_or(|end| end > len) {
            let message = format!("{count} bytes at offset {offset} pass the end, at {len}");
            return Err(Error::new(ErrorKind::PastEnd, message).in_file(self.name()));
        }
        let mut done = 0;
        Ok(std::iter::from_fn(move || {
            let at = offset + done as u64;
            let start = (at % page_size) as usize;
            let length = (count - done).min(page_size as usize - start);
            let (in_page, in_buffer) = (start..start + length, done..done + length);
            done += length;
            (length > 0).then_some(Piece { page: at / page_size, in_page, in_buffer })
        }))
    }
}
