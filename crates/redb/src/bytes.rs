//! A file of pages as an array of bytes.

use std::ops::Range;

use numapool::{Error, ErrorKind, PageFile, Result};

pub(crate) struct ByteFile {
    pub(crate) pages: PageFile,
}

/// The part of a range that falls in one page.
struct Piece {
    page: u64,
    in_page: Range<usize>,
    in_buffer: Range<usize>,
}

impl ByteFile {
    pub(crate) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let mut pieces = self.pieces(offset, out.len())?;
        let pages =
            offset / self.page_size()..(offset + out.len() as u64).div_ceil(self.page_size());
        if pages.end - pages.start <= 1 {
            return pieces.try_for_each(|Piece { page, in_page, in_buffer }| {
                self.pages.read(page).map(|guard| out[in_buffer].copy_from_slice(&guard[in_page]))
            });
        }
        self.pages.read_at(offset, out).map(drop)
    }

    /// Unlike [`PageFile::write_at`], this also serves a pool that has a log for its other files.
    pub(crate) fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        for Piece { page, in_page, in_buffer } in self.pieces(offset, data.len())? {
            let is_whole = in_page.len() == self.pages.page_len();
            let mut guard =
                if is_whole { self.pages.overwrite(page)? } else { self.pages.write(page)? };
            guard[in_page].copy_from_slice(&data[in_buffer]);
        }
        Ok(())
    }

    /// Makes the file durable if it can. Either way the pool never touches the store again.
    pub(crate) fn close(&self) -> Result<()> {
        let outcome = self.pages.close();
        if outcome.is_err() {
            // Nobody will try again, and a late write would land in a file that is no longer ours.
            let _ = self.pages.abandon();
        }
        outcome
    }

    fn page_size(&self) -> u64 {
        self.pages.page_len() as u64
    }

    fn pieces(&self, offset: u64, count: usize) -> Result<impl Iterator<Item = Piece> + use<>> {
        let (len, page_size) = (self.pages.size(), self.page_size());
        if offset.checked_add(count as u64).is_none_or(|end| end > len) {
            let message = format!("{count} bytes at offset {offset} pass the end, at {len}");
            return Err(Error::new(ErrorKind::PastEnd, message).in_file(self.pages.name()));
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
