//! Read latches on several pages at once, for a batch.

use std::marker::PhantomData;
use std::ptr::NonNull;

use numapool_ids::{FrameId, PageId};

use crate::frames::Frames;
use crate::latch::{Attempt, NotSend};
use crate::reader::{Reader, ReaderRef};
use crate::slots::ReaderSlot;
use crate::state::Touch;

/// Up to [`CAPACITY`](Self::CAPACITY) read latches, which are released together.
#[derive(Debug)]
pub struct ReadGroup<'a> {
    frames: &'a Frames,
    /// Used from the far end, since the thread's other latches are in the first ones.
    slots: &'a [ReaderSlot],
    /// The first `len` are latched.
    ids: [FrameId; ReadGroup::CAPACITY],
    pages: [NonNull<u8>; ReadGroup::CAPACITY],
    len: usize,
    _thread: NotSend,
}

impl<'a> ReadGroup<'a> {
    /// As many as a reader has slots for.
    pub const CAPACITY: usize = 16;

    /// A group without latches. It will take none if `reader` is of other frames.
    #[inline]
    pub fn new(frames: &'a Frames, reader: &'a Reader) -> Self {
        Self {
            frames,
            slots: ReaderRef::from(reader).slots(&frames.0).map_or(&[], |slots| slots),
            ids: [FrameId::new(0); ReadGroup::CAPACITY],
            pages: [NonNull::dangling(); ReadGroup::CAPACITY],
            len: 0,
            _thread: PhantomData,
        }
    }

    /// Adds a latch as [`read_at_once`](crate::Frame::read_at_once) would take it, and tells
    /// whether it did. Any id is safe to ask for.
    #[inline(always)]
    pub fn try_add(&mut self, id: FrameId, page: PageId) -> bool {
        let slot = self.slots.iter().nth_back(self.len).filter(|slot| slot.is_free());
        let (Some(frame), Some(_)) = (self.frames.get(id), slot) else { return false };
        let latched = matches!(frame.attempt_read(slot, page, Touch::Use), Attempt::Latched);
        if latched {
            (self.ids[self.len], self.pages[self.len]) = (id, frame.as_ptr());
            self.len += 1;
        }
        latched
    }

    /// The pages, in the order in which they were added.
    #[inline]
    pub fn pages(&self) -> impl Iterator<Item = &[u8]> {
        let size = self.frames.page_size();
        self.pages.iter().zip(&self.ids).take(self.len).map(move |(&start, &id)| {
            if cfg!(loom) {
                self.frames.get(id).inspect(|frame| frame.hot.access.read());
            }
            // SAFETY: each has a read latch (rules 2 and 6), and the result borrows the group.
            unsafe { NonNull::slice_from_raw_parts(start, size).as_ref() }
        })
    }
}

impl Drop for ReadGroup<'_> {
    #[inline]
    fn drop(&mut self) {
        for (slot, &id) in self.slots.iter().rev().zip(&self.ids).take(self.len) {
            if slot.withdraw()
                && let Some(frame) = self.frames.get(id)
            {
                frame.release_reader();
            }
        }
    }
}
