//! Read and write latches, and taking them without waiting.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use numapool_ids::{FrameId, PageId};
use numapool_sync::Deadline;
use numapool_sync::atomic::Ordering;

use crate::admission::{PinPolicy, Step};
use crate::common::Common;
use crate::frame::Frame;
use crate::hot::Hot;
use crate::reader::{Reader, ReaderRef};
use crate::slots::{ReaderSlot, Record};
use crate::state::*;

/// A latch is noted in the slots of the thread that took it, so it stays on that thread.
pub(crate) type NotSend = PhantomData<std::sync::MutexGuard<'static, ()>>;

/// A biased page whose entry another page has taken gets it back at one in 1,024 of its hits, so
/// the hotter of the two has it most of the time. The count is hashed, or a loop would favour a page.
#[inline(always)]
fn is_relisting_due(record: &Record) -> bool {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    !record.hits.get().wrapping_mul(GOLDEN_RATIO) >> 54 == 0
}

impl<'f> Frame<'f> {
    /// A read latch, if the frame holds `page` and nothing stands in the way.
    #[inline]
    pub fn try_read<'r>(
        self,
        reader: impl Into<ReaderRef<'r>>,
        page: PageId,
        touch: Touch,
    ) -> Option<ReadLatch<'f>> {
        self.try_read_for(reader.into().record_in(self.common), page, touch)
    }

    /// As [`try_read`](Self::try_read), for a thread that has no [`Reader`] and will wait for no
    /// latch while it holds this one. It counts as no use.
    pub fn try_peek(self, page: PageId) -> Option<ReadLatch<'f>> {
        self.try_read_for(None, page, Touch::None)
    }

    #[inline(always)]
    fn try_read_for(
        self,
        record: Option<&'f Record>,
        page: PageId,
        touch: Touch,
    ) -> Option<ReadLatch<'f>> {
        let mut state = self.state();
        if let Some(record) = record.filter(|_| state.is_biased() && self.has(page)) {
            self.common.readers.keep_awake(record);
            if is_relisting_due(record) {
                self.list();
            }
            if let Some(latch) =
                record.free_slot().and_then(|slot| self.read_biased(record, slot, page))
            {
                return Some(latch);
            }
        }
        let latched = loop {
            if !state.admits_reader() || !self.has(page) {
                return None;
            }
            let latched = state.read_latched(touch, &self.common.scale);
            match self.hot.state.compare_exchange(
                state.0,
                latched.0,
                Ordering::Acquire,
                Ordering::Acquire,
            ) {
                Ok(_) => break latched,
                Err(current) => state = State(current),
            }
        };
        let latch = ReadLatch::counted(self, record.and_then(Record::free_slot));
        self.list_if_just_biased(state, latched);
        // Even a counted frame may have changed pages and come back to the same state.
        self.has(page).then_some(latch)
    }

    /// As [`try_read`](Self::try_read) for an ordinary use, in the fewest instructions. It also
    /// declines if another thread gets in between, if the page is due to be listed, or if `reader` is
    /// asleep, holds several latches or is of other frames.
    #[inline(always)]
    pub fn read_at_once(self, reader: ReaderRef<'_>, page: PageId) -> Option<ReadLatch<'f>> {
        let record = reader.record_in(self.common)?;
        self.read_into(record, record.first_free_slot()?, page)
    }

    /// The same, with a free `slot` of `record`.
    #[inline(always)]
    pub(crate) fn read_into(
        self,
        record: &Record,
        slot: &'f ReaderSlot,
        page: PageId,
    ) -> Option<ReadLatch<'f>> {
        let state = self.state();
        if !state.admits_reader() || !self.has(page) {
            return None;
        }
        let latched = state.read_latched(Touch::Use, &self.common.scale);
        if latched.is_biased() {
            let is_settled = state.is_biased() && !is_relisting_due(record);
            return if is_settled { self.read_biased(record, slot, page) } else { None };
        }
        self.hot
            .state
            .compare_exchange(state.0, latched.0, Ordering::Acquire, Ordering::Relaxed)
            .ok()?;
        let latch = ReadLatch::counted(self, Some(slot));
        self.has(page).then_some(latch)
    }

    /// A latch in a slot, on a frame that was not found through the directory.
    #[inline(always)]
    fn read_biased(
        self,
        record: &Record,
        slot: &'f ReaderSlot,
        page: PageId,
    ) -> Option<ReadLatch<'f>> {
        slot.publish(self.as_ptr());
        let latch = ReadLatch::in_slot(self.common, slot, self.bytes, Some(self.id));
        let is_valid = State(self.hot.state.load(Ordering::SeqCst)).is_biased()
            && record.presence.is_awake_in(self.common.identity);
        (is_valid && self.has(page)).then_some(latch)
    }

    /// A write latch for an ordinary use, if the frame holds `page`, nothing stands in the way and
    /// no other thread gets in between.
    #[inline]
    pub fn write_at_once<'r>(
        self,
        reader: impl Into<ReaderRef<'r>>,
        page: PageId,
    ) -> Option<WriteLatch<'f>> {
        // The caller's code may panic, so it runs before the frame is taken.
        let reader = reader.into();
        // A cold call on `self` would put it in memory, and the CPU stalls on copying it from there.
        let cold = || self.common.frame(self.id).expect("a frame has its id");
        let mut before = self.state();
        if before.any(SLOTTED) && self.has(page) && cold().revoke(0) {
            before = self.state();
        }
        if !before.admits_writer() || !self.has(page) {
            return None;
        }
        self.replace(before, before.write_latched(Touch::Use, &self.common.scale)).ok()?;
        if !self.has(page) {
            cold().give_back(before);
            return None;
        }
        Some(WriteLatch::new(
            self,
            reader.record_in(self.common).and_then(Record::free_slot),
            before,
        ))
    }

    /// Undoes a write latch that was taken from the state `before`, on another page than was meant.
    #[cold]
    pub(crate) fn give_back(self, before: State) {
        WriteLatch::new(self, None, before).leave_unchanged();
    }
}

/// Shared access to a page.
#[must_use]
pub struct ReadLatch<'f> {
    common: &'f Common,
    bytes: NonNull<[u8]>,
    /// The directory knows only the address, from which this is found on demand.
    id: Option<FrameId>,
    hold: Hold<'f>,
    _thread: NotSend,
}

// SAFETY: a shared latch gives only what a `&[u8]` and a `Frame` would.
unsafe impl Sync for ReadLatch<'_> {}

#[derive(Clone, Copy)]
enum Hold<'f> {
    Slot(&'f ReaderSlot),
    Count(&'f Hot, Option<&'f ReaderSlot>),
}

impl<'f> ReadLatch<'f> {
    /// Takes over one count of `READERS`.
    #[inline]
    pub(crate) fn counted(frame: Frame<'f>, slot: Option<&'f ReaderSlot>) -> Self {
        if let Some(slot) = slot {
            slot.note(frame.as_ptr());
        }
        let (common, hold) = (frame.common, Hold::Count(frame.hot, slot));
        Self { common, bytes: frame.bytes, id: Some(frame.id), hold, _thread: PhantomData }
    }

    /// Takes over a published slot. It leaves the crate only if it is valid by rules 3 and 4.
    #[inline(always)]
    pub(crate) fn in_slot(
        common: &'f Common,
        slot: &'f ReaderSlot,
        bytes: NonNull<[u8]>,
        id: Option<FrameId>,
    ) -> Self {
        Self { common, bytes, id, hold: Hold::Slot(slot), _thread: PhantomData }
    }

    /// The page's address, and the descriptor if that counts the latch. The latch stays held.
    #[inline(always)]
    pub(crate) fn into_parts(self) -> (NonNull<u8>, Option<&'f Hot>) {
        let this = ManuallyDrop::new(self);
        (this.bytes.cast(), if let Hold::Count(hot, _) = this.hold { Some(hot) } else { None })
    }

    /// The reverse of [`into_parts`](Self::into_parts), for a latch that is noted in `slot`.
    #[inline(always)]
    pub(crate) fn from_parts(
        common: &'f Common,
        slot: &'f ReaderSlot,
        bytes: NonNull<[u8]>,
        count: Option<&'f Hot>,
    ) -> Self {
        let hold = count.map_or(Hold::Slot(slot), |hot| Hold::Count(hot, Some(slot)));
        Self { common, bytes, id: None, hold, _thread: PhantomData }
    }

    /// The id of the latched frame.
    #[inline]
    pub fn id(&self) -> FrameId {
        match self.id {
            Some(id) => id,
            None => self.common.frame_at(self.bytes.addr().get()).id,
        }
    }

    /// The latched frame.
    #[inline]
    pub fn frame(&self) -> Frame<'f> {
        self.common.frame(self.id()).expect("a latch has its frame")
    }

    /// The page.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        if cfg!(loom) {
            self.frame().hot.access.read();
        }
        // SAFETY: this is a read latch (rules 2 and 7), and the result borrows it.
        unsafe { self.bytes.as_ref() }
    }

    /// Makes it show at most the first `len` bytes of the page.
    #[inline(always)]
    pub fn truncated(mut self, len: usize) -> Self {
        self.bytes = NonNull::slice_from_raw_parts(self.bytes.cast(), len.min(self.bytes.len()));
        self
    }

    /// Gives up the slot, and hands over one count of `READERS`.
    #[inline]
    pub(crate) fn into_count(self) -> Option<Frame<'f>> {
        let frame = self.frame();
        if let Hold::Count(_, slot) = self.hold {
            slot.inspect(|slot| slot.clear());
            std::mem::forget(self);
        } else {
            // Our own latch keeps `EXCLUSIVE` clear.
            frame
                .try_update(|state| state.plus(READERS).filter(|_| state.has_room_for_reader()))
                .ok()?;
        }
        Some(frame)
    }

    /// Becomes the write latch if this is the only latch. No writer comes in between.
    pub fn try_upgrade(mut self) -> Result<WriteLatch<'f>, Self> {
        let frame = self.frame();
        let slot = match self.hold {
            Hold::Count(_, slot) => slot,
            Hold::Slot(_) if frame.try_update(|state| state.plus(READERS)).is_err() => {
                return Err(self);
            }
            Hold::Slot(slot) => {
                slot.note(frame.as_ptr());
                self.hold = Hold::Count(frame.hot, Some(slot));
                Some(slot)
            }
        };
        // Ignoring our own count, and the starving: they wait for this very latch.
        let step = |state: State, _| {
            frame.writer_step(state.minus(READERS), PinPolicy::Any, Touch::None, true)
        };
        let at_once =
            |state| if let Step::Take(next) = step(state, true) { Some(next) } else { None };
        let after_revoking = || frame.wait_for(frame.page()?, Deadline::NOW, step).ok();
        let Some(before) = frame.try_update(at_once).ok().or_else(after_revoking) else {
            return Err(self);
        };
        std::mem::forget(self);
        Ok(WriteLatch::new(frame, slot, before))
    }
}

impl Drop for ReadLatch<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.hold {
            // SAFETY: the latch borrows the slot's frames (rule 7).
            Hold::Slot(slot) => unsafe { slot.release(&self.common.parking) },
            Hold::Count(hot, slot) => {
                slot.inspect(|slot| slot.clear());
                hot.release_reader(&self.common.parking);
            }
        }
    }
}

impl fmt::Debug for ReadLatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadLatch").field(&self.frame()).finish()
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
    notes: Notes,
    _thread: NotSend,
}

/// What decides the state in which a write latch leaves its page. It is one whole word, since
/// flags and padding would be copied byte by byte at every move.
#[derive(Clone, Copy, Debug)]
struct Notes(u64);

impl Notes {
    const FOUND_DIRTY: u64 = 1;
    /// A latch that a destructor takes during a panic did not see that panic.
    const FOUND_PANICKING: u64 = 2;
    const UNCHANGED: u64 = 4;
    const CURED: u64 = 8;
    const POISONS: u64 = 16;

    #[inline]
    fn any(self, notes: u64) -> bool {
        self.0 & notes != 0
    }

    #[inline]
    fn will_poison(self) -> bool {
        self.any(Self::POISONS) || (std::thread::panicking() && !self.any(Self::FOUND_PANICKING))
    }

    /// The flags of the state word that a release clears, and those that it sets.
    #[inline]
    fn changes(self) -> (u64, u64) {
        if self.will_poison() {
            std::hint::cold_path();
            return (0, POISONED | CHANGED);
        }
        if !self.any(Self::UNCHANGED | Self::CURED) {
            return (0, CHANGED);
        }
        let cured = if self.any(Self::CURED) { POISONED } else { 0 };
        match (self.any(Self::UNCHANGED), self.any(Self::FOUND_DIRTY)) {
            (true, false) => (cured | DIRTY, 0),
            (true, true) => (cured, 0),
            (false, _) => (cured, CHANGED),
        }
    }
}

impl<'f> WriteLatch<'f> {
    /// Takes over `EXCLUSIVE`, which was set on the state `before`.
    #[inline]
    pub(crate) fn new(frame: Frame<'f>, slot: Option<&'f ReaderSlot>, before: State) -> Self {
        if let Some(slot) = slot {
            slot.note(frame.as_ptr());
        }
        let dirty = if before.any(DIRTY) { Notes::FOUND_DIRTY } else { 0 };
        let panicking = if std::thread::panicking() { Notes::FOUND_PANICKING } else { 0 };
        Self { frame, slot, notes: Notes(dirty | panicking), _thread: PhantomData }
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
        !self.notes.any(Notes::FOUND_DIRTY)
    }

    /// Says that nothing was or will be changed under this latch: a page that was clean is clean
    /// again on release, and one that was being written [needs](crate::Writing::is_needed) no
    /// second write.
    #[inline]
    pub fn leave_unchanged(&mut self) {
        self.notes.0 |= Notes::UNCHANGED;
    }

    /// Says that the whole page was replaced: it is no longer poisoned on release.
    pub fn cure(&mut self) {
        self.notes.0 |= Notes::CURED;
    }

    /// Says that the change must never be stored: the page is poisoned on release.
    pub fn poison(&mut self) {
        self.notes.0 |= Notes::POISONS;
    }

    /// Whether releasing the latch now would poison the page.
    #[inline]
    pub fn will_poison(&self) -> bool {
        self.notes.will_poison()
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
        let (clear, set) = self.notes.changes();
        let released = |state: State| state.without(EXCLUSIVE | clear).with(VALID | set);
        self.frame.update_and_wake(|state| State(released(state).0 + count));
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
