//! A page that stays in the pool.

mod address;

use std::borrow::Cow;

use crate::{PageFile, ReadGuard, Result, WriteGuard};

/// Keeps a page from being evicted, without latching it. Unlike a guard it is `Send`.
#[derive(Debug)]
#[must_use]
pub struct Pin<'a> {
    pin: numapool_cache::Pin<'a>,
    file: Cow<'a, PageFile>,
}

impl<'a> Pin<'a> {
    pub(crate) fn new(file: &'a PageFile, pin: numapool_cache::Pin<'a>) -> Self {
        Self { pin, file: Cow::Borrowed(file) }
    }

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

    /// The same pin, with a handle on the file in place of a borrow.
    pub fn into_owned(self) -> Pin<'static> {
        Pin { pin: self.pin.into_owned(), file: Cow::Owned(self.file.into_owned()) }
    }
}

static_assertions::assert_impl_all!(Pin<'static>: Send, Sync);
