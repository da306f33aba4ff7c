//! Read latches on several listed pages, for the price of one atomic operation.

use std::marker::PhantomData;
use std::ptr::NonNull;

use numapool_sync::atomic::{Ordering, fence};

use crate::latch::NotSend;
use crate::listed::ListedPages;
use crate::reader::{Reader, ReaderRef};
use crate::slots::{ReaderSlot, SLOTS};

/// Up to [`CAPACITY`](Self::CAPACITY) read latches, which are released together.
#[derive(Debug)]
pub struct ReadGroup<'a> {
    listed: &'a ListedPages,
    /// Used from the far end, since the thread's other latches are in the first ones.
    slots: &'a [ReaderSlot],
    /// Each is latched in its slot, once [`latch`](Self::latch) has returned.
    pages: [Option<NonNull<u8>>; SLOTS],
    _thread: NotSend,
}

impl<'a> ReadGroup<'a> {
    /// As many as a reader has slots for.
    pub const CAPACITY: usize = SLOTS;

    /// Latches those of the first `numbers` that are listed.
    #[inline(always)]
    pub fn latch(listed: &'a ListedPages, reader: &Reader, numbers: &[u64]) -> Self {
        let mut group = Self { listed, slots: &[], pages: [None; SLOTS], _thread: PhantomData };
        let Some(record) = ReaderRef::from(reader).record_in(listed.common()) else { return group };
        listed.common().readers.keep_awake(record);
        group.slots = &record.slots;
        let mut listings = [None; SLOTS];
        for (index, &number) in numbers.iter().take(SLOTS).enumerate() {
            let slot = &record.slots[SLOTS - 1 - index];
            if let Some(listing) = listed.look_up(number).filter(|_| slot.is_free()) {
                slot.publish_before_fence(listing.bytes);
                (group.pages[index], listings[index]) = (Some(listing.bytes), Some(listing));
            }
        }
        fence(Ordering::SeqCst);
        let all_stand = listings.iter().flatten().all(|listing| listing.still_stands());
        if !all_stand || !listed.is_awake(record) {
            group.release();
        }
        group
    }

    /// The page at `index` among the numbers, if it is latched.
    #[inline(always)]
    pub fn page(&self, index: usize) -> Option<&[u8]> {
        let bytes = (*self.pages.get(index)?)?;
        if cfg!(loom) {
            self.listed.common().frame_at(bytes.addr().get()).hot.access.read();
        }
        // SAFETY: it has a read latch (rules 2 and 7), and the result borrows the group.
        Some(unsafe { self.listed.page_at(bytes).as_ref() })
    }

    #[inline(always)]
    fn release(&mut self) {
        for (slot, page) in self.slots.iter().rev().zip(&mut self.pages) {
            if page.take().is_some() {
                // SAFETY: `listed` keeps the slot's frames alive.
                unsafe { slot.release(&self.listed.common().parking) };
            }
        }
    }
}

impl Drop for ReadGroup<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
