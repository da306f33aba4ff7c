//! How a frame changes pages: swept or empty, then vacant, then loading, then in use.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use numapool_arena::RawBytes;
use numapool_ids::{FrameId, PageId};
use numapool_sync::atomic::Ordering;

use crate::frame::Frame;
use crate::frames::Frames;
use crate::hot::NO_PAGE;
use crate::latch::{ReadLatch, WriteLatch};
use crate::pin::Pin;
use crate::reader::Reader;
use crate::state::*;

/// What a sweeper found.
#[derive(Debug)]
#[must_use]
pub enum SweepOutcome<'f> {
    /// The frame is in use, poisoned, or on a free list.
    Busy,
    /// The rule let the page stay.
    Spared,
    /// The rule would take the page, but it must be written first.
    Dirty,
    /// The frame is the caller's. It still names its old page, if it had one.
    Taken(Vacant<'f>),
}

impl<'f> Frame<'f> {
    /// Takes the frame if it is empty and nobody's.
    pub fn take_empty(self) -> Option<Vacant<'f>> {
        self.replace(State(VACANT), State(VACANT | EXCLUSIVE)).ok().map(|()| Vacant(self))
    }

    /// Tries to evict the page, and never waits. If nobody holds the page, `rule` gets its usage
    /// count, and returns either a new count or `None` to take the frame.
    #[inline]
    pub fn sweep(self, rule: impl Fn(u8) -> Option<u8>) -> SweepOutcome<'f> {
        let scale = &self.common.scale;
        let (mut state, mut revoked) = (self.state(), false);
        loop {
            if state.is_held() || state.any(VACANT | POISONED) {
                return SweepOutcome::Busy;
            }
            let spared = rule(state.usage(scale)).map(|usage| state.with_usage(usage, scale));
            let next = match spared {
                Some(next) if next == state => return SweepOutcome::Spared,
                Some(next) => next,
                None if state.any(SLOTTED) && revoked => return SweepOutcome::Busy,
                None if state.any(SLOTTED) => {
                    self.revoke_with_next_victims();
                    (state, revoked) = (self.state(), true);
                    continue;
                }
                None if state.any(DIRTY) => return SweepOutcome::Dirty,
                None => State(VACANT | EXCLUSIVE),
            };
            match self.replace(state, next) {
                Ok(()) if spared.is_some() => {
                    // Listed hits raise no usage. Unlisted, the page must earn its bias again.
                    if state.is_biased() {
                        self.unlist();
                    }
                    return SweepOutcome::Spared;
                }
                Ok(()) => return SweepOutcome::Taken(Vacant(self)),
                Err(current) => state = current,
            }
        }
    }

    /// Removes the page, for the owner of `EXCLUSIVE`. If others still wait for the page or pin it,
    /// the frame is left without a page, at usage 0, for a sweeper to find after them.
    pub(crate) fn vacate(self) -> Option<Vacant<'f>> {
        self.hot.tag.store(NO_PAGE, Ordering::Release);
        let others = PINS.mask() | WAITERS.mask() | WRITING;
        let before = self.update_and_wake(|state| {
            State(if state.any(others) { state.0 & others } else { VACANT | EXCLUSIVE })
        });
        (!before.any(others)).then(|| Vacant(self))
    }
}

/// A frame that is between pages, and the caller's alone. Dropped, it is empty.
#[derive(Debug)]
#[must_use]
pub struct Vacant<'f>(pub(crate) Frame<'f>);

impl<'f> Vacant<'f> {
    /// The frame.
    #[inline]
    pub fn frame(&self) -> Frame<'f> {
        self.0
    }

    /// Gives the frame to `page`. Others who come for it now wait until it is loaded.
    #[inline]
    pub fn assign(self, page: PageId, usage: u8) -> Loading<'f> {
        let frame = ManuallyDrop::new(self).0;
        frame.hot.tag.store(page.to_bits(), Ordering::Release);
        // Nobody else changes a vacant state, so a plain store loses nothing.
        let loading = State(EXCLUSIVE).with_usage(usage, &frame.common.scale);
        frame.hot.state.store(loading.0, Ordering::Release);
        Loading(frame)
    }
}

impl Drop for Vacant<'_> {
    fn drop(&mut self) {
        self.0.hot.tag.store(NO_PAGE, Ordering::Release);
        self.0.hot.state.store(VACANT, Ordering::Release);
    }
}

/// A frame whose page is being read. Dropped, it loses the page and wakes those who wait for it.
#[derive(Debug)]
#[must_use]
pub struct Loading<'f>(Frame<'f>);

impl<'f> Loading<'f> {
    /// The frame.
    #[inline]
    pub fn frame(&self) -> Frame<'f> {
        self.0
    }

    /// The buffer to read the page into. It still holds the bytes of the previous page.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: this owns `EXCLUSIVE` (rule 1), and the result borrows it mutably.
        unsafe { self.0.page_bytes_mut() }
    }

    /// Ends the load, and lets other threads use the page.
    pub fn finish(self) {
        ManuallyDrop::new(self).0.update_and_wake(|state| state.with(VALID).without(EXCLUSIVE));
    }

    /// Ends the load, and keeps a read latch on the page.
    #[inline]
    pub fn into_read(self, reader: &Reader) -> ReadLatch<'f> {
        let frame = ManuallyDrop::new(self).0;
        frame
            .update_and_wake(|state| State(state.with(VALID).without(EXCLUSIVE).0 + READERS.one()));
        ReadLatch::counted(frame, reader.free_slot(frame))
    }

    /// Ends the load, and keeps the write latch on the page.
    pub fn into_write(self, reader: &Reader) -> WriteLatch<'f> {
        let frame = ManuallyDrop::new(self).0;
        let before = frame.update_and_wake(|state| state.with(VALID | DIRTY));
        WriteLatch::new(frame, reader.free_slot(frame), before)
    }

    /// Ends the load, and keeps a pin on the page.
    pub fn into_pin(self) -> Pin<'f> {
        let frame = ManuallyDrop::new(self).0;
        // Pins wait for a load, so this is the first.
        frame.update_and_wake(|state| State(state.with(VALID).without(EXCLUSIVE).0 + PINS.one()));
        Pin(frame)
    }

    /// Ends a failed load. Returns the frame, unless other threads were waiting for the page.
    pub fn abandon(self) -> Option<Vacant<'f>> {
        ManuallyDrop::new(self).0.vacate()
    }

    /// Frees the load from its borrow, so that another thread or the kernel can fill it.
    pub fn detach(self) -> Detached {
        let frame = ManuallyDrop::new(self).0;
        let memory = frame.common.partitions[frame.place().0.index()].memory.clone();
        Detached { id: frame.id, bytes: frame.bytes, memory }
    }
}

impl Drop for Loading<'_> {
    fn drop(&mut self) {
        if let Some(vacant) = self.0.vacate() {
            // No free list will hear of it, so leave it where a sweeper takes it.
            ManuallyDrop::new(vacant).0.hot.state.store(0, Ordering::Release);
        }
    }
}

impl<'f> WriteLatch<'f> {
    /// Forgets the page and its changes. Gives the frame back unless others were waiting in it.
    pub fn discard(self) -> Option<Vacant<'f>> {
        self.into_frame().vacate()
    }
}

/// A [`Loading`] that keeps its memory alive by itself. Dropped, it leaks its frame.
#[derive(Debug)]
#[must_use]
pub struct Detached {
    id: FrameId,
    bytes: NonNull<[u8]>,
    memory: Arc<RawBytes>,
}

// SAFETY: it owns `EXCLUSIVE` (rule 1), as a `&mut [u8]` would.
unsafe impl Send for Detached {}
// SAFETY: a shared reference to it only reads the bytes.
unsafe impl Sync for Detached {}

impl Detached {
    /// The buffer as it is so far.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: this owns `EXCLUSIVE` (rule 2) and shares the memory (rule 6).
        unsafe { self.bytes.as_ref() }
    }

    /// The buffer to read the page into.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: this owns `EXCLUSIVE` (rule 1) and shares the memory (rule 7).
        unsafe { self.bytes.as_mut() }
    }

    /// Turns this back into a [`Loading`], so that it can be finished.
    ///
    /// # Panics
    /// If it came from other frames.
    pub fn attach(self, frames: &Frames) -> Loading<'_> {
        let ours = |frame: &Frame<'_>| {
            Arc::ptr_eq(&frames.0.partitions[frame.place().0.index()].memory, &self.memory)
        };
        Loading(frames.get(self.id).filter(ours).expect("a load returns to its own frames"))
    }
}
