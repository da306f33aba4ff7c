//! Read latches on several pages at once, for a batch.

use std::marker::PhantomData;

use numapool_ids::PageId;

use crate::frame::Frame;
use crate::latch::{Attempt, NotSend};
use crate::reader::{Reader, ReaderSlot};
use crate::state::Touch;

/// Up to [`CAPACITY`](Self::CAPACITY) read latches, which are released together.
#[derive(Debug)]
pub struct ReadGroup<'f> {
    /// The first `len` are latched.
    latches: [Option<(Frame<'f>, &'f ReaderSlot)>; ReadGroup::CAPACITY],
    len: usize,
    _thread: NotSend,
}

impl<'f> ReadGroup<'f> {
    /// As many as a reader has slots for.
    pub const CAPACITY: usize = 16;

    /// A group without latches.
    #[inline]
    pub fn new() -> Self {
        Self { latches: [None; ReadGroup::CAPACITY], len: 0, _thread: PhantomData }
    }

    /// Adds a latch as [`Frame::read_at_once`] would take it, and tells whether it did.
    #[inline(always)]
    pub fn try_add(&mut self, reader: &Reader, frame: Frame<'f>, page: PageId) -> bool {
        // From the far end, since the thread's other latches are in the first slots.
        let slot = reader.slots(frame).and_then(|slots| slots.iter().nth_back(self.len));
        let Some(slot) = slot.filter(|slot| slot.is_free()) else { return false };
        let latched = matches!(frame.attempt_read(Some(slot), page, Touch::Use), Attempt::Latched);
        if latched {
            self.latches[self.len] = Some((frame, slot));
            self.len += 1;
        }
        latched
    }

    /// The pages, in the order in which they were added.
    #[inline]
    pub fn pages(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: each has a read latch (rule 2), and the result borrows the group.
        self.latches.iter().map_while(|latch| Some(unsafe { latch.as_ref()?.0.page_bytes() }))
    }
}

impl Default for ReadGroup<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for ReadGroup<'_> {
    #[inline]
    fn drop(&mut self) {
        for &(frame, slot) in self.latches.iter().map_while(Option::as_ref) {
            frame.release_read(Some(slot));
        }
    }
}
