//! A page that stays in the pool.

use std::borrow::Cow;
use std::ptr::NonNull;

use crate::{PageFile, ReadGuard, Result, WriteGuard, thread};

/// Keeps a page from being evicted, without latching it. Unlike a guard it is `Send`.
#[derive(Debug)]
#[must_use]
pub struct PagePin<'a> {
    pin: numapool_cache::PagePin<'a>,
    file: Cow<'a, PageFile>,
}

impl PageFile {
    /// Keeps a page in the pool without latching it.
    #[inline]
    pub fn pin(&self, page: u64) -> Result<PagePin<'_>> {
        let pin = match thread::pin_listed(&self.file, self.place, page) {
            Some(pin) => pin,
            None => self.file.pin(&*self.worker()?, page)?,
        };
        Ok(PagePin { pin, file: Cow::Borrowed(self) })
    }
}

impl PagePin<'_> {
    /// The page's number.
    pub fn page(&self) -> u64 {
        self.pin.page()
    }

    /// Shared access to the page, without a look-up.
    pub fn read(&self) -> Result<ReadGuard<'_>> {
        self.file.read_hinted(self.page(), self.pin.hint())
    }

    /// Exclusive access to the page.
    pub fn write(&self) -> Result<WriteGuard<'_>> {
        self.file.write(self.page())
    }

    /// Exclusive access, at a moment when this is the page's only pin. It gives up after the wait
    /// timeout.
    pub fn write_alone(&self) -> Result<WriteGuard<'_>> {
        self.pin.write_alone(&*self.file.worker()?)
    }

    /// The page's bytes, for foreign code that keeps an address across calls and threads.
    ///
    /// They may be read while the pin lasts, provided that the caller keeps write guards off the
    /// page meanwhile. They must not be written.
    ///
    /// ```
    /// # let pool = numapool::Pool::builder().size(1 << 20).build()?;
    /// # let file = pool.attach("example", numapool::store::MemoryStore::with_size(1 << 22))?;
    /// let pin = file.pin(3)?;
    /// for page in 0..file.pages() {
    ///     drop(file.read(page)?);
    /// }
    /// assert_eq!(pin.as_ptr(), std::ptr::NonNull::from(&*file.read(3)?));
    /// # Ok::<(), numapool::Error>(())
    /// ```
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        self.pin.as_ptr()
    }

    /// The same pin, with a handle on the file in place of a borrow.
    pub fn into_owned(self) -> PagePin<'static> {
        PagePin { pin: self.pin.into_owned(), file: Cow::Owned(self.file.into_owned()) }
    }
}

static_assertions::assert_impl_all!(PagePin<'static>: Send, Sync);
