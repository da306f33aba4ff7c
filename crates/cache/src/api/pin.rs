//! Keeping a page in the pool without latching it.

use std::borrow::Cow;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use numapool_descriptor::{ListedPin, Pin, PinPolicy};
use numapool_ids::FrameId;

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
    hold: Option<Hold>,
}

/// An owned pin cannot borrow the frames, so `drop` gives either kind back to them.
enum Hold {
    Count(FrameId),
    Slot(ListedPin),
}

impl<'a> PagePin<'a> {
    pub(super) fn new(file: &'a FileInCache, number: u64, pin: Pin<'a>) -> Self {
        let hold = Some(Hold::Count(ManuallyDrop::new(pin).frame().id()));
        Self { file: Cow::Borrowed(file), number, hold }
    }

    #[inline]
    pub(super) fn listed(file: &'a FileInCache, number: u64, pin: ListedPin) -> Self {
        Self { file: Cow::Borrowed(file), number, hold: Some(Hold::Slot(pin)) }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.number
    }

    /// A hint for finding the page.
    pub fn hint(&self) -> FrameHint {
        let frame = match self.hold() {
            Hold::Count(frame) => Some(*frame),
            Hold::Slot(pin) => self.file.listed.pinned_by(pin),
        };
        frame.map(FrameHint).unwrap_or_default()
    }

    /// The page's bytes. They may be read while the pin lasts and the page has no write guard.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        let start = match self.hold() {
            Hold::Count(frame) => self.file.buffers.frame(*frame).as_ptr(),
            Hold::Slot(pin) => pin.as_ptr(),
        };
        NonNull::slice_from_raw_parts(start, self.file.page_len)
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
        PagePin { file, number: self.number, hold: self.hold.take() }
    }

    #[inline]
    fn hold(&self) -> &Hold {
        self.hold.as_ref().expect("a pin has its hold")
    }
}

impl Drop for PagePin<'_> {
    #[inline]
    fn drop(&mut self) {
        match self.hold.take() {
            Some(Hold::Count(frame)) => self.file.buffers.frame(frame).unpin(),
            Some(Hold::Slot(pin)) => self.file.listed.unpin(pin),
            None => {}
        }
    }
}

impl fmt::Debug for PagePin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PagePin({:?}, page {})", self.file.state.name, self.number)
    }
}
