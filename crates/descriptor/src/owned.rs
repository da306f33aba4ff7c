//! Holds on a frame that borrow nothing, and so may outlive a call, a thread or the frames.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use numapool_ids::FrameId;
use numapool_sync::atomic::Ordering;

use crate::admission::LatchError;
use crate::anchor::Anchor;
use crate::common::Common;
use crate::frame::Frame;
use crate::frames::Frames;
use crate::hot::{Hot, NO_PAGE};
use crate::latch::ReadLatch;
use crate::lifecycle::{Loading, Vacant};
use crate::reader::ReaderRef;
use crate::slots::{Lasting, LastingSlot, Record};
use crate::state::*;

/// Shared access to a page, on any thread. It keeps the frames' memory alive.
///
/// No thread counts as its holder, so one that asks for the write latch meanwhile waits for itself.
#[must_use]
pub struct OwnedLatch {
    hold: ManuallyDrop<Hold>,
    bytes: NonNull<[u8]>,
    /// A model is told of each access through the descriptor.
    #[cfg(loom)]
    hot: NonNull<Hot>,
}

enum Hold {
    /// It needs no anchor: frames that are dropped first give each such slot a [`Count`] (rule 7).
    Slot(NonNull<LastingSlot>),
    Count(#[expect(dead_code, reason = "it is kept for its drop")] Count),
}

/// One count of `READERS`, and a share in the memory.
pub(crate) struct Count {
    hot: NonNull<Hot>,
    anchor: Arc<Anchor>,
}

// SAFETY: slots and descriptors are atomics that any thread may change, and the bytes are only read.
unsafe impl Send for OwnedLatch {}
// SAFETY: as for `Send`.
unsafe impl Sync for OwnedLatch {}

impl Count {
    /// Takes over a count that the caller has added.
    #[inline]
    pub(crate) fn new(frame: Frame<'_>, reader: Option<&Record>) -> Self {
        Self { hot: frame.hot.into(), anchor: frame.common.anchor(reader).clone() }
    }

    /// Gives this to the owned latch that `slot` has on the page at `bytes`, unless that has gone.
    pub(crate) fn hand_to(self, slot: &LastingSlot, bytes: NonNull<u8>) {
        let receipt = Box::into_raw(Box::new(self)).expose_provenance();
        if !slot.mark_counted(bytes, Lasting::Latch, receipt) {
            // SAFETY: the slot did not take it.
            unsafe { Self::redeem(receipt) };
        }
    }

    /// # Safety
    /// `receipt` comes from [`hand_to`](Self::hand_to), and is redeemed once.
    #[cold]
    unsafe fn redeem(receipt: usize) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::<Self>::from_raw(std::ptr::with_exposed_provenance_mut(receipt)) });
    }
}

impl Drop for Count {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the anchor shares the descriptors (rule 7).
        unsafe { self.hot.as_ref() }.release_reader(&self.anchor.parking);
    }
}

impl OwnedLatch {
    /// Takes over one count of `READERS`.
    #[inline]
    pub(crate) fn counted(frame: Frame<'_>, reader: Option<&Record>) -> Self {
        Self {
            hold: ManuallyDrop::new(Hold::Count(Count::new(frame, reader))),
            bytes: frame.bytes,
            #[cfg(loom)]
            hot: frame.hot.into(),
        }
    }

    /// Takes over a published slot of a reader of these frames. It leaves the crate only if it is
    /// valid by rules 3 and 4.
    #[inline(always)]
    pub(crate) fn in_slot(_common: &Common, slot: &LastingSlot, bytes: NonNull<[u8]>) -> Self {
        Self {
            hold: ManuallyDrop::new(Hold::Slot(slot.into())),
            bytes,
            #[cfg(loom)]
            hot: _common.frame_at(bytes.addr().get()).hot.into(),
        }
    }

    /// The same latch, showing no more than the first `len` bytes.
    #[inline(always)]
    pub fn truncated(mut self, len: usize) -> Self {
        self.bytes = NonNull::slice_from_raw_parts(self.bytes.cast(), len.min(self.bytes.len()));
        self
    }

    /// The page.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        #[cfg(loom)]
        // SAFETY: the descriptors live as long as the pages (rule 7).
        unsafe { self.hot.as_ref() }.access.read();
        // SAFETY: this is a read latch (rule 2), and keeps the pages alive (rule 7).
        unsafe { self.bytes.as_ref() }
    }
}

impl Drop for OwnedLatch {
    // One call that takes plain values. Anything larger stays out of line on unwinding paths, and
    // every latch would then be copied through memory, which makes hits wait for each other.
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::take(&mut self.hold) }.release();
    }
}

impl Hold {
    #[inline(never)]
    fn release(self) {
        let Self::Slot(slot) = self else { return };
        // SAFETY: the frames keep the slot, or else the count that they left in it does (rule 7).
        if let Some(receipt) = unsafe { slot.as_ref() }.withdraw() {
            // SAFETY: only `hand_to` marks a latch as counted, and the slot was freed just now.
            unsafe { Count::redeem(receipt) };
        }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        let common = &self.0;
        for slot in common.readers.awake().flat_map(|record| &record.lasting) {
            if let Some((address, Lasting::Latch)) = slot.held()
                && !common.frame_at(address).count_for(slot, Lasting::Latch)
            {
                std::mem::forget(common.anchor(None).clone());
            }
        }
    }
}

impl fmt::Debug for OwnedLatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedLatch").field(&self.bytes).finish()
    }
}

impl ReadLatch<'_> {
    /// An owned latch on the same page, for the thread that has `reader`. No writer comes in between.
    #[inline]
    pub fn into_owned<'r>(
        self,
        reader: impl Into<ReaderRef<'r>>,
    ) -> Result<OwnedLatch, LatchError> {
        let record = reader.into().record;
        Ok(OwnedLatch::counted(self.into_count().ok_or(LatchError::TooManyHolders)?, Some(record)))
    }
}

impl Loading<'_> {
    /// Ends the load, and keeps an owned latch on the page.
    pub fn into_owned(self) -> OwnedLatch {
        let frame = ManuallyDrop::new(self).frame();
        frame
            .update_and_wake(|state| State(state.with(VALID).without(EXCLUSIVE).0 + READERS.one()));
        OwnedLatch::counted(frame, None)
    }
}

/// A [`Vacant`] that one thread found for another. Dropped, it leaks its frame.
#[derive(Debug)]
#[must_use]
pub struct Reserved {
    id: FrameId,
    /// Compared and never followed. The anchor keeps the address from being used again.
    hot: usize,
    _anchor: Arc<Anchor>,
}

impl Vacant<'_> {
    /// Frees the frame from its borrow. It no longer names its old page.
    pub fn reserve(self) -> Reserved {
        let frame = ManuallyDrop::new(self).frame();
        frame.hot.tag.store(NO_PAGE, Ordering::Release);
        let _anchor = frame.common.anchor(None).clone();
        Reserved { id: frame.id, hot: std::ptr::from_ref(frame.hot).addr(), _anchor }
    }
}

impl Reserved {
    /// Turns this back into a [`Vacant`].
    ///
    /// # Panics
    /// If it came from other frames.
    pub fn attach(self, frames: &Frames) -> Vacant<'_> {
        let ours = |frame: &Frame<'_>| std::ptr::from_ref(frame.hot).addr() == self.hot;
        Vacant(frames.get(self.id).filter(ours).expect("a frame returns to its own frames"))
    }
}
