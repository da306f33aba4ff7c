//! One database's pages in the pool. They are only ever loaded and discarded, never changed.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::path::Path;

use numapool::{ErrorKind, PageFile, PagePin, Pool, Store};
use parking_lot::Mutex;

use crate::ffi::{self, Code};
use crate::stock::StockFile;

/// Why the pool did not serve a read.
pub(crate) enum Miss {
    /// The file does not have the whole frame.
    PastEnd,
    /// The file could not be read.
    Io(Code),
    /// The pool is full or closed.
    Refused,
}

/// To invalidate them, this is replaced as a whole: readers in mid-transaction keep the old one.
///
/// The pool's file has as many pages as the real one is known to have whole.
pub(crate) struct Pages {
    file: PageFile,
    shift: u32,
    growing: Mutex<()>,
}

impl Pages {
    pub(crate) fn attach(pool: &Pool, name: &Path) -> Option<Self> {
        let file = pool.attach(name, Lent::default()).ok()?;
        Some(Self { shift: file.page_len().ilog2(), file, growing: Mutex::new(()) })
    }

    /// Fills `buffer`, loading through `stock` what the pool lacks.
    #[inline]
    pub(crate) fn read(
        &self,
        stock: StockFile,
        mut buffer: &mut [u8],
        mut offset: u64,
    ) -> Result<(), Miss> {
        while !buffer.is_empty() {
            let page = self.get(stock, offset >> self.shift, PageFile::read)?;
            let rest = &page[offset as usize & (page.len() - 1)..];
            let part;
            (part, buffer) = buffer.split_at_mut(rest.len().min(buffer.len()));
            part.copy_from_slice(&rest[..part.len()]);
            offset += part.len() as u64;
        }
        Ok(())
    }

    /// Pins the frame that is exactly these bytes. A frame that had SQLite's neighbouring pages
    /// too could not be discarded when a checkpoint wrote one of those.
    #[inline]
    pub(crate) fn pin(
        &self,
        stock: StockFile,
        offset: u64,
        len: usize,
    ) -> Option<Result<PagePin<'_>, Miss>> {
        let is_a_frame = len == 1 << self.shift && offset.trailing_zeros() >= self.shift;
        is_a_frame.then(|| self.get(stock, offset >> self.shift, PageFile::pin))
    }

    #[inline]
    fn get<'a, T>(
        &'a self,
        stock: StockFile,
        page: u64,
        take: impl FnOnce(&'a PageFile, u64) -> numapool::Result<T>,
    ) -> Result<T, Miss> {
        if page >= self.file.pages() {
            self.grow(stock, page)?;
        }
        let _loan = Loan::of(stock);
        take(&self.file, page).map_err(|error| {
            let failed = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref());
            match (failed, error.kind()) {
                (Some(Failed(ffi::IOERR_SHORT_READ)), _) | (_, ErrorKind::PastEnd) => Miss::PastEnd,
                (Some(&Failed(code)), _) => Miss::Io(code),
                (None, _) => Miss::Refused,
            }
        })
    }

    #[cold]
    fn grow(&self, stock: StockFile, page: u64) -> Result<(), Miss> {
        let whole = stock.size().map_err(Miss::Io)? >> self.shift;
        if page >= whole {
            return Err(Miss::PastEnd);
        }
        let _alone = self.growing.lock();
        self.file
            .extend(whole.saturating_sub(self.file.pages()))
            .map(drop)
            .map_err(|_| Miss::Refused)
    }

    /// Removes the frames that have any of these bytes, once loads of them have ended.
    pub(crate) fn discard(&self, bytes: Range<u64>) -> numapool::Result<()> {
        let end = bytes.end.div_ceil(1 << self.shift).min(self.file.pages());
        (bytes.start >> self.shift..end).try_for_each(|page| self.file.discard(page))
    }

    /// Removes the frames that are not wholly within `size` bytes.
    pub(crate) fn cut(&self, size: u64) -> numapool::Result<()> {
        let _alone = self.growing.lock();
        self.file.truncate(self.file.pages().min(size >> self.shift))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // Nobody holds a page, and none is dirty.
        let _ = self.file.abandon();
    }
}

thread_local! {
    /// The file of the connection that is asking the pool for a page on this thread.
    static LENT: Cell<Option<StockFile>> = const { Cell::new(None) };
}

struct Loan;

impl Loan {
    #[inline]
    fn of(stock: StockFile) -> Self {
        LENT.set(Some(stock));
        Self
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        LENT.set(None);
    }
}

/// A store that reads through the asking connection's file, and so needs no descriptor of its own.
/// Its size is only a number.
#[derive(Default)]
struct Lent(Mutex<u64>);

#[derive(Debug)]
struct Failed(Code);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SQLite's code {}", self.0)
    }
}

impl std::error::Error for Failed {}

impl Store for Lent {
    fn size(&self) -> io::Result<u64> {
        Ok(*self.0.lock())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        *self.0.lock() = bytes;
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let stock = LENT.get().ok_or(io::ErrorKind::NotConnected)?;
        ffi::check(stock.read(buffer, offset)).map_err(|code| io::Error::other(Failed(code)))?;
        Ok(buffer.len())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
