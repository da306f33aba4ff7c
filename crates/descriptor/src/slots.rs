//! Where each thread notes the latches and pins that it holds. A frame goes by its address here.

use std::ptr::{self, NonNull};
// A plain std atomic, for words on which no protocol rests.
use std::sync::atomic::AtomicU64 as PlainU64;

use numapool_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use numapool_sync::atomic::{AtomicPtr, AtomicU64};
use numapool_sync::{Parking, seq_cst_pair};

use crate::hits::HitCounter;
use crate::hot::Hot;

/// Loom pays for each load, and so few cover every case.
pub(crate) const SLOTS: usize = if cfg!(loom) { 2 } else { 16 };
const LASTING_SLOTS: usize = if cfg!(loom) { 1 } else { 8 };

const FREE: u64 = 0;
/// Set in a slot whose latch or pin the state word knows of.
const COUNTED: u64 = 1 << 63;

pub(crate) fn fits_a_slot(frame: NonNull<u8>) -> bool {
    word_for(frame) & (COUNTED | Lasting::Latch as u64) == 0
}

#[inline(always)]
fn word_for(frame: NonNull<u8>) -> u64 {
    frame.addr().get() as u64
}

#[inline(always)]
fn uncounted_address(word: u64) -> Option<usize> {
    (word != FREE && word & COUNTED == 0).then_some(word as usize)
}

/// Where a thread notes one latch that it holds. No other thread changes the note.
#[derive(Debug, Default)]
pub(crate) struct ReaderSlot {
    frame: AtomicU64,
    /// The descriptor on which a writer sleeps until the latch goes, if any does.
    watched_by: AtomicPtr<Hot>,
}

impl ReaderSlot {
    /// A thread that had this reader before may have freed the slot. A writer that sees the next
    /// latch there must also see that thread's reads as done, hence `Acquire`.
    #[inline(always)]
    pub(crate) fn is_free(&self) -> bool {
        self.frame.load(Acquire) == FREE
    }

    /// Notes a latch that the state word does not know of: the reader's write in rule 3.
    #[inline(always)]
    pub(crate) fn publish(&self, frame: NonNull<u8>) {
        self.frame.swap(word_for(frame), SeqCst);
        seq_cst_pair();
    }

    /// The same for one of several slots, which a single fence follows.
    #[inline(always)]
    pub(crate) fn publish_before_fence(&self, frame: NonNull<u8>) {
        self.frame.store(word_for(frame), Release);
    }

    /// Frees the slot, and wakes a writer that waits for it.
    ///
    /// The CPU may run the load before others see the store, and so miss a writer that has only
    /// just come. That writer looks again after a moment, which spares every hit an atomic swap.
    ///
    /// # Safety
    /// The frames that the slot's reader was registered with are alive, and `parking` is theirs.
    #[inline(always)]
    pub(crate) unsafe fn release(&self, parking: &Parking) {
        self.frame.store(FREE, Release);
        std::sync::atomic::compiler_fence(SeqCst);
        seq_cst_pair();
        // SAFETY: only writers of those frames look at this slot, and each leaves its descriptor.
        if let Some(watched) = unsafe { self.watched_by.load(Acquire).as_ref() } {
            self.wake(watched, parking.clone());
        }
    }

    #[cold]
    #[inline(never)]
    fn wake(&self, watched: &Hot, parking: Parking) {
        self.watched_by.store(ptr::null_mut(), Relaxed);
        watched.wake_all(&parking);
    }

    /// Notes a counted latch, only so that its thread can tell when it would wait for itself.
    #[inline]
    pub(crate) fn note(&self, frame: NonNull<u8>) {
        self.frame.store(word_for(frame) | COUNTED, Release);
    }

    /// Frees a slot whose latch is counted.
    #[inline]
    pub(crate) fn clear(&self) {
        self.frame.store(FREE, Release);
    }

    /// The revoker's read in rule 3.
    #[inline]
    pub(crate) fn address(&self) -> Option<usize> {
        uncounted_address(self.frame.load(SeqCst))
    }

    /// If it has a latch on the page at `bytes`, asks it to wake the sleepers of `hot` when that goes.
    pub(crate) fn watch(&self, bytes: NonNull<u8>, hot: &Hot) -> bool {
        let is_latched = || self.address() == Some(bytes.addr().get());
        is_latched() && {
            self.watched_by.store(ptr::from_ref(hot).cast_mut(), SeqCst);
            seq_cst_pair();
            is_latched()
        }
    }
}

/// A pin or an owned latch that the state word does not know of. Either may last long and end on
/// any thread, so a revoker does not wait for it, and turns it into a count.
#[derive(Debug, Default)]
pub(crate) struct LastingSlot(AtomicU64);

/// What such a slot holds.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Lasting {
    Pin = 0,
    Latch = 1 << 62,
}

impl LastingSlot {
    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        self.0.load(Acquire) == FREE
    }

    /// The reader's write in rule 3.
    #[inline]
    pub(crate) fn publish(&self, frame: NonNull<u8>, kind: Lasting) {
        self.0.swap(word_for(frame) | kind as u64, SeqCst);
        seq_cst_pair();
    }

    /// Frees the slot. If it had become a count, which the caller now owns, gives the revoker's receipt.
    #[inline(always)]
    #[must_use]
    pub(crate) fn withdraw(&self) -> Option<usize> {
        let word = self.0.swap(FREE, AcqRel);
        (word & COUNTED != 0).then_some((word & !COUNTED) as usize)
    }

    /// The revoker's read in rule 3.
    #[inline]
    pub(crate) fn held(&self) -> Option<(usize, Lasting)> {
        let word = self.0.load(SeqCst);
        let kind = if word & Lasting::Latch as u64 == 0 { Lasting::Pin } else { Lasting::Latch };
        uncounted_address(word & !(kind as u64)).map(|address| (address, kind))
    }

    /// False if its hold on `frame` was given up meanwhile. `receipt` is an address, or 0.
    pub(crate) fn mark_counted(&self, frame: NonNull<u8>, kind: Lasting, receipt: usize) -> bool {
        let counted = COUNTED | receipt as u64;
        self.0.compare_exchange(word_for(frame) | kind as u64, counted, AcqRel, Acquire).is_ok()
    }
}

/// Tells one set of frames from all others, past or present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity(u64);

impl Identity {
    pub(crate) fn new() -> Self {
        static NEXT: PlainU64 = PlainU64::new(Presence::BEYOND);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Whether revokers look at a reader's slots. While they do, it holds the [`Identity`] of its
/// frames, so that one comparison tells a hit both.
#[derive(Debug)]
pub(crate) struct Presence(AtomicU64);

impl Presence {
    const ASLEEP: u64 = 0;
    /// Somebody is checking that its slots are free, to put it to sleep.
    const DROWSY: u64 = 1;
    const BEYOND: u64 = 2;

    /// The reader's read in rule 4.
    #[inline(always)]
    pub(crate) fn is_awake_in(&self, frames: Identity) -> bool {
        self.0.load(SeqCst) == frames.0
    }

    #[inline]
    pub(crate) fn is_asleep(&self) -> bool {
        self.0.load(Acquire) == Self::ASLEEP
    }

    /// The sleeper's write in rule 4. The caller must then [`wake`](Self::wake) or [`sleep`](Self::sleep).
    pub(crate) fn make_drowsy(&self, frames: Identity) -> bool {
        let is_ours = self.0.compare_exchange(frames.0, Self::DROWSY, SeqCst, Relaxed).is_ok();
        seq_cst_pair();
        is_ours
    }

    pub(crate) fn sleep(&self) {
        self.0.store(Self::ASLEEP, SeqCst);
    }

    pub(crate) fn wake(&self, frames: Identity) {
        self.0.store(frames.0, SeqCst);
    }
}

/// All that one reader shows to other threads. A hit needs only its first cache line.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Record {
    pub(crate) presence: Presence,
    pub(crate) hits: HitCounter,
    pub(crate) of: Identity,
    pub(crate) slots: [ReaderSlot; SLOTS],
    pub(crate) lasting: [LastingSlot; LASTING_SLOTS],
    /// Its place among the readers, and its hits when it was last seen to be busy.
    pub(crate) index: usize,
    pub(crate) hits_seen: PlainU64,
}

impl Record {
    pub(crate) fn new(of: Identity, index: usize) -> Self {
        Self {
            presence: Presence(AtomicU64::new(Presence::ASLEEP)),
            hits: HitCounter::new(),
            of,
            slots: Default::default(),
            lasting: Default::default(),
            index,
            hits_seen: PlainU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn free_slot(&self) -> Option<&ReaderSlot> {
        self.first_free_slot().or_else(|| find_free(&self.slots))
    }

    /// The same among the first few: most threads hold one page, or a parent and its children.
    #[inline(always)]
    pub(crate) fn first_free_slot(&self) -> Option<&ReaderSlot> {
        let [first, rest @ ..] = &self.slots;
        if first.is_free() {
            return Some(first);
        }
        std::hint::cold_path();
        rest.iter().take(2).find(|slot| slot.is_free())
    }

    pub(crate) fn has_latch_on(&self, frame: NonNull<u8>) -> bool {
        self.slots
            .iter()
            .any(|slot| slot.frame.load(Relaxed) | COUNTED == word_for(frame) | COUNTED)
    }

    /// The frames that it holds without a count.
    pub(crate) fn uncounted(&self) -> impl Iterator<Item = usize> {
        let latches = self.slots.iter().filter_map(ReaderSlot::address);
        latches.chain(self.lasting.iter().filter_map(|slot| Some(slot.held()?.0)))
    }
}

// Out of line, or every hit would carry the unrolled loop.
#[inline(never)]
fn find_free(slots: &[ReaderSlot]) -> Option<&ReaderSlot> {
    slots.iter().find(|slot| slot.is_free())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_hit_and_one_beneath_it_use_one_cache_line() {
        assert_eq!(memoffset::offset_of!(Record, slots) + 2 * size_of::<ReaderSlot>(), 64);
    }
}
