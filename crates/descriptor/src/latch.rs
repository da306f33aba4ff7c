//! Read and write latches, and taking them without waiting.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use numapool_ids::PageId;
use numapool_sync::atomic::Ordering;

use crate::frame::Frame;
use crate::reader::{Reader, ReaderRef};
use crate::slots::ReaderSlot;
use crate::state::*;

/// A latch is noted in the slots of the thread that took it, so it stays on that thread.
pub(crate) type NotSend = PhantomData<std::sync::MutexGuard<'static, ()>>;

pub(crate) enum Attempt {
    Latched,
    Declined,
    /// Another thread changed the state first.
    Raced,
}

impl<'f> Frame<'f> {
    /// A read latch, if the frame holds `page` and nothing stands in the way.
    #[inline]
    pub fn try_read(self, reader: &Reader, page: PageId, touch: Touch) -> Option<ReadLatch<'f>> {
        self.try_read_in(reader.free_slot(self), page, touch)
    }

    /// As [`try_read`](Self::try_read), for a thread that has no [`Reader`] and will wait for no
    /// latch while it holds this one. It counts as no use.
    pub fn try_peek(self, page: PageId) -> Option<ReadLatch<'f>> {
        self.try_read_in(None, page, Touch::None)
    }

    #[inline]
    fn try_read_in(
        self,
        slot: Option<&'f ReaderSlot>,
        page: PageId,
        touch: Touch,
    ) -> Option<ReadLatch<'f>> {
        loop {
            match self.attempt_read(slot, page, touch) {
                Attempt::Latched => {
                    return Some(ReadLatch { frame: self, slot, _thread: PhantomData });
                }
                Attempt::Declined => return None,
                Attempt::Raced => {}
            }
        }
    }

    /// As [`try_read`](Self::try_read) for an ordinary use, in the fewest instructions. It also
    /// declines if another thread gets in between, if this one holds several latches,
    /// or if `reader` is of other frames.
    #[inline(always)]
    pub fn read_at_once<'r>(
        self,
        reader: impl Into<ReaderRef<'r>>,
        page: PageId,
    ) -> Option<ReadLatch<'f>> {
        let slot = Some(reader.into().first_free_slot(self)?);
        // The latch is made last, of plain values, so that it can stay in registers.
        match self.attempt_read(slot, page, Touch::Use) {
            Attempt::Latched => Some(ReadLatch { frame: self, slot, _thread: PhantomData }),
            Attempt::Declined | Attempt::Raced => None,
        }
    }

    #[inline(always)]
    pub(crate) fn attempt_read(
        self,
        slot: Option<&ReaderSlot>,
        page: PageId,
        touch: Touch,
    ) -> Attempt {
        let (word, state) = (&self.hot.state, self.state());
        let is_ours = match slot {
            Some(slot) if state.is_biased() => {
                slot.publish(self.id);
                State(word.load(Ordering::SeqCst)).is_biased()
            }
            _ if !state.admits_reader() || !self.has(page) => return Attempt::Declined,
            _ => {
                let latched = state.read_latched(touch, &self.common.scale);
                if word
                    .compare_exchange(state.0, latched.0, Ordering::Acquire, Ordering::Relaxed)
                    .is_err()
                {
                    return Attempt::Raced;
                }
                slot.inspect(|slot| slot.note(self.id));
                true
            }
        };
        // Even a counted frame may have changed pages and come back to the same state.
        if is_ours && self.has(page) {
            return Attempt::Latched;
        }
        std::hint::cold_path();
        self.release_read(slot);
        Attempt::Declined
    }

    /// Gives up a read latch: its slot if it has one, and its count if it has that.
    #[inline(always)]
    pub(crate) fn release_read(self, slot: Option<&ReaderSlot>) {
        if slot.is_none_or(ReaderSlot::withdraw) {
            self.release_reader();
        }
    }

    /// A write latch for an ordinary use, if the frame holds `page` and nothing stands in the way.
    #[inline]
    pub fn write_at_once<'r>(
        self,
        reader: impl Into<ReaderRef<'r>>,
        page: PageId,
    ) -> Option<WriteLatch<'f>> {
        // The caller's code may panic, so it runs before the frame is taken.
        let reader = reader.into();
        let latch = |state: State| {
            let open = state.admits_writer() && self.has(page);
            open.then(|| state.write_latched(Touch::Use, &self.common.scale))
        };
        let before = self.try_update(latch).ok()?;
        if !self.has(page) {
            self.give_back(before);
            return None;
        }
        Some(WriteLatch::new(self, reader.free_slot(self), before))
    }

    /// Undoes a write latch that was taken from the state `before`, on another page than was meant.
    #[cold]
    fn give_back(self, before: State) {
        WriteLatch::new(self, None, before).leave_unchanged();
    }
}

/// Shared access to a page.
#[derive(Debug)]
#[must_use]
pub struct ReadLatch<'f> {
    frame: Frame<'f>,
    /// The latch is counted unless this says otherwise.
    slot: Option<&'f ReaderSlot>,
    _thread: NotSend,
}

impl<'f> ReadLatch<'f> {
    /// Takes over one count of `READERS`.
    #[inline]
    pub(crate) fn counted(frame: Frame<'f>, slot: Option<&'f ReaderSlot>) -> Self {
        if let Some(slot) = slot {
            slot.note(frame.id);
        }
        Self { frame, slot, _thread: PhantomData }
    }

    /// The latched frame.
    #[inline]
    pub fn frame(&self) -> Frame<'f> {
        self.frame
    }

    /// The page.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: this is a read latch (rule 2), and the result borrows it.
        unsafe { self.frame.page_bytes() }
    }

    /// Becomes the write latch if this is the only latch. No writer comes in between.
    pub fn try_upgrade(self) -> Result<WriteLatch<'f>, Self> {
        let frame = self.frame;
        frame.revoke(0);
        if !self.slot.is_none_or(ReaderSlot::is_counted) {
            return Err(self);
        }
        let upgrade = |state: State| {
            let others = state.minus(READERS);
            others.is_unlatched().then(|| others.write_latched(Touch::None, &frame.common.scale))
        };
        match frame.try_update(upgrade) {
            Ok(before) => Ok(WriteLatch::new(frame, ManuallyDrop::new(self).slot, before)),
            Err(_) => Err(self),
        }
    }
}

impl Drop for ReadLatch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.frame.release_read(self.slot);
    }
}

/// Exclusive access to a page, which is dirty from the moment that this is taken.
///
/// If the thread panics while it holds this, the page is poisoned.
#[derive(Debug)]
#[must_use]
pub struct WriteLatch<'f> {
    frame: Frame<'f>,
    slot: Option<&'f ReaderSlot>,
    // Whole words, since flags and padding would be copied byte by byte at every move.
    /// `DIRTY` if the page was, and `POISONED` if the thread was panicking already: a latch
    /// that a destructor takes during a panic did not see that panic.
    before: State,
    /// The flags that releasing it clears, and those that it sets.
    clear: u64,
    set: u64,
    _thread: NotSend,
}

impl<'f> WriteLatch<'f> {
    /// Takes over `EXCLUSIVE`, which was set on the state `before`.
    #[inline]
    pub(crate) fn new(frame: Frame<'f>, slot: Option<&'f ReaderSlot>, before: State) -> Self {
        if let Some(slot) = slot {
            slot.note(frame.id);
        }
        let before = State(before.0 & DIRTY | if std::thread::panicking() { POISONED } else { 0 });
        Self { frame, slot, before, clear: EXCLUSIVE, set: CHANGED, _thread: PhantomData }
    }

    /// The latched frame.
    #[inline]
    pub fn frame(&self) -> Frame<'f> {
        self.frame
    }

    /// The page.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: this owns `EXCLUSIVE` (rule 2), and the result borrows it.
        unsafe { self.frame.page_bytes() }
    }

    /// The page, to change.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: this owns `EXCLUSIVE` (rule 1), and the result borrows it mutably.
        unsafe { self.frame.page_bytes_mut() }
    }

    /// Whether it was this latch that made the page dirty.
    #[inline]
    pub fn found_clean(&self) -> bool {
        !self.before.any(DIRTY)
    }

    /// Says that nothing was or will be changed under this latch: a page that was clean is clean
    /// again on release, and one that was being written [needs](crate::Writing::is_needed) no
    /// second write.
    #[inline]
    pub fn leave_unchanged(&mut self) {
        self.set &= !CHANGED;
        if self.found_clean() {
            self.clear |= DIRTY;
        }
    }

    /// Says that the whole page was replaced: it is no longer poisoned on release.
    pub fn cure(&mut self) {
        self.clear |= POISONED;
    }

    /// Says that the change must never be stored: the page is poisoned on release.
    pub fn poison(&mut self) {
        self.set |= POISONED;
    }

    /// Whether releasing the latch now would poison the page.
    #[inline]
    pub fn will_poison(&self) -> bool {
        self.set & POISONED != 0 || (std::thread::panicking() && !self.before.any(POISONED))
    }

    /// Becomes a read latch. No writer comes in between.
    pub fn downgrade(self) -> ReadLatch<'f> {
        let this = ManuallyDrop::new(self);
        // No reader is counted beside a writer, so there is room.
        this.release(READERS.one());
        ReadLatch::counted(this.frame, this.slot)
    }

    /// Gives up `EXCLUSIVE`, and adds `count` to the state in the same step.
    #[inline]
    fn release(&self, count: u64) {
        let (clear, set) = match self.will_poison() {
            true => (EXCLUSIVE, POISONED | CHANGED),
            false => (self.clear, self.set),
        };
        self.frame.update_and_wake(|state| State(state.without(clear).with(set | VALID).0 + count));
    }

    /// Gives up the slot and hands over `EXCLUSIVE`.
    pub(crate) fn into_frame(self) -> Frame<'f> {
        let this = ManuallyDrop::new(self);
        if let Some(slot) = this.slot {
            slot.clear();
        }
        this.frame
    }
}

impl Drop for WriteLatch<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            slot.clear();
        }
        self.release(0);
    }
}

static_assertions::assert_not_impl_any!(ReadLatch<'static>: Send);
static_assertions::assert_not_impl_any!(WriteLatch<'static>: Send);
static_assertions::assert_not_impl_any!(Reader: Sync);
static_assertions::assert_not_impl_any!(ReaderRef<'static>: Send, Sync);
