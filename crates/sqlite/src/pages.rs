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
pub(crate) enum NotServed {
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
        let file = pool.attach(name, CallerStore::default()).ok()?;
        Some(Self { shift: file.page_len().ilog2(), file, growing: Mutex::new(()) })
    }

    /// Fills `buffer`, loading through `stock` what the pool lacks.
    #[inline]
    pub(crate) fn read(
        &self,
        stock: StockFile,
        mut buffer: &mut [u8],
        mut offset: u64,
    ) -> Result<(), NotServed> {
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
    ) -> Option<Result<PagePin<'_>, NotServed>> {
        let is_a_frame = len == 1 << self.shift && offset.trailing_zeros() >= self.shift;
        is_a_frame.then(|| self.get(stock, offset >> self.shift, PageFile::pin))
    }

    #[inline]
    fn get<'a, T>(
        &'a self,
        stock: StockFile,
        page: u64,
        take: impl FnOnce(&'a PageFile, u64) -> numapool::Result<T>,
    ) -> Result<T, NotServed> {
        if page >= self.file.pages() {
            self.grow(stock, page)?;
        }
        let _caller = CallerScope::enter(stock);
        take(&self.file, page).map_err(|error| {
            let failed = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref());
            match (failed, error.kind()) {
                (Some(Failed(ffi::IOERR_SHORT_READ)), _) | (_, ErrorKind::PastEnd) => {
                    NotServed::PastEnd
                }
                (Some(&Failed(code)), _) => NotServed::Io(code),
                (None, _) => NotServed::Refused,
            }
        })
    }

    #[cold]
    fn grow(&self, stock: StockFile, page: u64) -> Result<(), NotServed> {
        let whole = stock.size().map_err(NotServed::Io)? >> self.shift;
        if page >= whole {
            return Err(NotServed::PastEnd);
        }
        let _alone = self.growing.lock();
        self.file
            .extend(whole.saturating_sub(self.file.pages()))
            .map(drop)
            .map_err(|_| NotServed::Refused)
    }

    /// Removes the frames that have any of these bytes, once loads of them have ended.
    pub(crate) fn discard(&self, bytes: Range<u64>) -> numapool::Result<()> {
        let end = bytes.end.div_ceil(1 << self.shift).min(self.file.pages());
        (bytes.start >> self.shift..end).try_for_each(|page| self.file.discard(page))
    }

    /// Removes the frames that are not wholly within `size` bytes.
    pub(crate) fn truncate(&self, size: u64) -> numapool::Result<()> {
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
    static CALLER: Cell<Option<StockFile>> = const { Cell::new(None) };
}

struct CallerScope;

impl CallerScope {
    #[inline]
    fn enter(stock: StockFile) -> Self {
        CALLER.set(Some(stock));
        Self
    }
}

impl Drop for CallerScope {
    #[inline]
    fn drop(&mut self) {
        CALLER.set(None);
    }
}

/// A store that reads through the asking connection's file, and so needs no descriptor of its own.
/// Its size is only a number.
#[derive(Default)]
struct CallerStore(Mutex<u64>);

#[derive(Debug, thiserror::Error)]
#[error("SQLite's code {0}")]
struct Failed(Code);

impl Store for CallerStore {
    fn size(&self) -> io::Result<u64> {
        Ok(*self.0.lock())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        *self.0.lock() = bytes;
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let stock = CALLER.get().ok_or(io::ErrorKind::NotConnected)?;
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
