//! Where each thread notes the latches that it holds.

use std::sync::atomic::AtomicU64;

use crossbeam_utils::CachePadded;
use numapool_arena::Shared;
use numapool_ids::FrameId;
use numapool_sync::atomic::{AtomicU32, Ordering};
use numapool_sync::seq_cst_pair;

use crate::registry::Registry;

/// One cache line of them. Loom pays for each load, and two cover every case.
pub(crate) const SLOTS: usize = if cfg!(loom) { 2 } else { 16 };

const FREE: u32 = 0;
/// Set in a slot whose latch the state word knows of.
const COUNTED: u32 = 1;

#[inline]
const fn uncounted(frame: FrameId) -> u32 {
    (frame.get() + 1) << 1
}

/// Where a thread notes one latch that it holds.
#[derive(Debug)]
pub(crate) struct ReaderSlot(AtomicU32);

impl ReaderSlot {
    /// Notes a latch that the state word does not know of. Rule 3 says when it is valid.
    #[inline]
    pub(crate) fn publish(&self, frame: FrameId) {
        self.0.swap(uncounted(frame), Ordering::SeqCst);
        seq_cst_pair();
    }

    /// Frees the slot. True if its latch is a count, which the caller now owns.
    #[inline]
    #[must_use]
    pub(crate) fn withdraw(&self) -> bool {
        self.0.swap(FREE, Ordering::AcqRel) & COUNTED != 0
    }

    /// A thread that had this reader before may have freed the slot. A writer that sees the next
    /// note there must also see that thread's reads as done, hence `Acquire`.
    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        self.0.load(Ordering::Acquire) == FREE
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.0.load(Ordering::Acquire) & COUNTED != 0
    }

    /// Notes a counted latch, only so that its thread can tell when it would wait for itself.
    #[inline]
    pub(crate) fn note(&self, frame: FrameId) {
        self.0.store(uncounted(frame) | COUNTED, Ordering::Release);
    }

    /// Whether a latch on `frame` is noted here, counted or not.
    pub(crate) fn names(&self, frame: FrameId) -> bool {
        self.0.load(Ordering::Relaxed) & !COUNTED == uncounted(frame)
    }

    /// The revoker's read in rule 3.
    pub(crate) fn hides(&self, frame: FrameId) -> bool {
        self.0.load(Ordering::SeqCst) == uncounted(frame)
    }

    /// Marks the latch on `frame` as counted. False if its reader has given it up meanwhile.
    pub(crate) fn mark_counted(&self, frame: FrameId) -> bool {
        let noted = uncounted(frame);
        self.0.compare_exchange(noted, noted | COUNTED, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    /// Frees a slot whose latch is counted.
    #[inline]
    pub(crate) fn clear(&self) {
        self.0.store(FREE, Ordering::Release);
    }
}

/// Tells one set of frames from all others, past or present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity(u64);

impl Identity {
    pub(crate) fn new() -> Self {
        // A plain std atomic: it only has to give no value twice.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Record {
    pub(crate) slots: [ReaderSlot; SLOTS],
    pub(crate) of: Identity,
    /// A plain std atomic: no protocol rests on it.
    pub(crate) hits: AtomicU64,
}

impl Record {
    pub(crate) fn new(of: Identity) -> Self {
        let slots = std::array::from_fn(|_| ReaderSlot(AtomicU32::new(FREE)));
        Self { slots, of, hits: AtomicU64::new(0) }
    }

    pub(crate) fn uncounted(&self) -> impl Iterator<Item = FrameId> {
        let notes = self.slots.iter().map(|slot| slot.0.load(Ordering::Relaxed));
        notes
            .filter(|&note| note != FREE && note & COUNTED == 0)
            .map(|note| FrameId::new((note >> 1) - 1))
    }
}

/// The slots of every reader of one set of frames.
pub(crate) type Readers = Registry<Shared<CachePadded<Record>>>;

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_writer_reads_one_cache_line_of_each_reader() {
        assert_eq!(memoffset::span_of!(Record, slots), 0..64);
        assert!(align_of::<CachePadded<Record>>() >= 64);
    }
}
