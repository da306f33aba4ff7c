//! Keeping a page in the pool without latching it.

use std::borrow::Cow;
use std::fmt;
use std::ptr::NonNull;

use numapool_descriptor::{Frame, Pin, PinPolicy};

use super::guard::{FrameHint, WriteGuard};
use super::parts::FileInCache;
use crate::error::Result;
use crate::miss::Exclusive;
use crate::worker::Worker;

/// Keeps a page from being evicted. Unlike a guard it may go to another thread.
#[must_use]
pub struct PagePin<'a> {
    file: Cow<'a, FileInCache>,
    number: u64,
    /// `None` once the pin has passed to another value.
    frame: Option<FrameHint>,
}

impl<'a> PagePin<'a> {
    pub(super) fn new(file: &'a FileInCache, number: u64, pin: Pin<'a>) -> Self {
        let frame = Some(FrameHint(pin.frame().id()));
        // An owned pin cannot borrow the frames, so `drop` unpins by id.
        std::mem::forget(pin);
        Self { file: Cow::Borrowed(file), number, frame }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.number
    }

    /// A hint for finding the page.
    pub fn hint(&self) -> FrameHint {
        self.frame.unwrap_or_default()
    }

    /// The page's bytes. They may be read while the pin lasts and the page has no write guard.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(
            self.frame().expect("a pin has its frame").as_ptr(),
            self.file.page_len,
        )
    }

    /// Exclusive access, at a moment when this is the page's only pin.
    pub fn write_alone(&self, worker: &Worker) -> Result<WriteGuard<'_>> {
        let (file, mode) = (&*self.file, Exclusive(PinPolicy::OwnPin));
        let latch = file.loader().fix(file.request(worker), self.number, mode, file.deadline())?;
        Ok(WriteGuard::new(&self.file, latch))
    }

    /// The same pin, with a handle on the file in place of a borrow.
    pub fn into_owned(mut self) -> PagePin<'static> {
        let file = Cow::Owned(FileInCache::clone(&self.file));
        PagePin { file, number: self.number, frame: self.frame.take() }
    }

    #[inline]
    fn frame(&self) -> Option<Frame<'_>> {
        self.file.buffers.frames.get(self.frame?.0)
    }
}

impl Drop for PagePin<'_> {
    fn drop(&mut self) {
        self.frame().into_iter().for_each(Frame::unpin);
    }
}

impl fmt::Debug for PagePin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PagePin({:?}, page {})", self.file.state.name, self.number)
    }
}
