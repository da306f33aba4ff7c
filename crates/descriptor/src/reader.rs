//! Readers' slots: latching a hot frame without writing to it, and taking that back.
//!
//! Nobody ever waits for a slot. A writer turns the slots that name its frame into ordinary
//! counts, and from then on the state word tells the whole truth.

use std::cell::Cell;
use std::marker::PhantomData;

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Shared};
use numapool_ids::FrameId;
use numapool_sync::atomic::{AtomicU32, Ordering};
use numapool_sync::seq_cst_pair;

use crate::frame::Frame;
use crate::frames::{Frames, Identity};
use crate::registry::Registry;
use crate::state::{READERS, REVOKING, SLOTTED, State};

/// One cache line of them. Loom pays for each load, and two cover every case.
const SLOTS: usize = if cfg!(loom) { 2 } else { 16 };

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

    /// Frees a slot whose latch is counted.
    #[inline]
    pub(crate) fn clear(&self) {
        self.0.store(FREE, Ordering::Release);
    }
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Record {
    slots: [ReaderSlot; SLOTS],
    of: Identity,
    /// A plain std atomic: no protocol rests on it.
    hits: std::sync::atomic::AtomicU64,
}

impl Record {
    pub(crate) fn uncounted(&self) -> impl Iterator<Item = FrameId> {
        let notes = self.slots.iter().map(|slot| slot.0.load(Ordering::Relaxed));
        notes
            .filter(|&note| note != FREE && note & COUNTED == 0)
            .map(|note| FrameId::new((note >> 1) - 1))
    }
}

/// The slots of every reader of one set of frames.
pub(crate) type Readers = Registry<Shared<CachePadded<Record>>>;

/// One thread's slots. The first 16 latches that it holds at once are noted there.
#[derive(Debug)]
pub struct Reader {
    record: Shared<CachePadded<Record>>,
    /// Only one thread at a time may pick a free slot.
    _not_sync: PhantomData<Cell<()>>,
}

impl Reader {
    /// What a reader takes from its arena.
    pub const BYTES: usize = Arena::room_for::<CachePadded<Record>>(1);

    pub(crate) fn register(frames: &Frames, arena: &Arena) -> Result<Self, OutOfRoom> {
        let slots = std::array::from_fn(|_| ReaderSlot(AtomicU32::new(FREE)));
        let record = Record { slots, of: frames.identity, hits: Default::default() };
        let record = arena.value(CachePadded::new(record))?.share();
        frames.readers.push(record.clone());
        Ok(Self { record, _not_sync: PhantomData })
    }

    /// Whether no latch is noted here.
    pub fn is_idle(&self) -> bool {
        self.record.slots.iter().all(ReaderSlot::is_free)
    }

    /// A way for any thread to read the hits that this reader [counts](ReaderRef::count_hits).
    pub fn hits(&self) -> HitCount {
        HitCount(self.record.clone())
    }

    /// Whether a latch on `frame` is noted here.
    pub(crate) fn holds(&self, frame: Frame<'_>) -> bool {
        let names =
            |slot: &ReaderSlot| slot.0.load(Ordering::Relaxed) & !COUNTED == uncounted(frame.id);
        ReaderRef::from(self).slots(frame.frames).is_some_and(|slots| slots.iter().any(names))
    }

    #[inline]
    pub(crate) fn free_slot<'f>(&self, frame: Frame<'f>) -> Option<&'f ReaderSlot> {
        ReaderRef::from(self).free_slot(frame)
    }
}

/// A `&Reader` that points straight at the slots, which saves a hit a load.
#[derive(Clone, Copy, Debug)]
pub struct ReaderRef<'r> {
    record: &'r Record,
    _reader: PhantomData<&'r Reader>,
}

impl<'r> From<&'r Reader> for ReaderRef<'r> {
    #[inline]
    fn from(reader: &'r Reader) -> Self {
        Self { record: &reader.record, _reader: PhantomData }
    }
}

impl ReaderRef<'_> {
    /// Whether the reader was registered with `frames`.
    #[inline]
    pub fn is_of(self, frames: &Frames) -> bool {
        self.record.of == frames.identity
    }

    /// Adds to the reader's [hits](Reader::hits). No latch counts itself: the caller knows which
    /// were hits, and the count lies here because a hit already has this pointer at hand.
    #[inline]
    pub fn count_hits(self, amount: u64) {
        let hits = &self.record.hits;
        hits.store(hits.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Relaxed);
    }

    /// A free slot that writers of `frame` will look at, if there is one.
    #[inline]
    pub(crate) fn free_slot<'f>(self, frame: Frame<'f>) -> Option<&'f ReaderSlot> {
        self.slots(frame.frames)?.iter().find(|slot| slot.is_free())
    }

    /// The same among the first few: most threads hold one page, or a parent and its children.
    #[inline(always)]
    pub(crate) fn first_free_slot<'f>(self, frame: Frame<'f>) -> Option<&'f ReaderSlot> {
        let (first, rest) = self.slots(frame.frames)?.split_first()?;
        if first.is_free() {
            return Some(first);
        }
        std::hint::cold_path();
        rest.iter().take(2).find(|slot| slot.is_free())
    }

    #[inline(always)]
    pub(crate) fn slots(self, frames: &Frames) -> Option<&[ReaderSlot; SLOTS]> {
        let slots = std::ptr::from_ref(&self.record.slots);
        // SAFETY: no other frames have this identity, so these own the registry that has the
        // record, and it never lets go of one (rule 6).
        self.is_of(frames).then(|| unsafe { &*slots })
    }
}

/// The hits that one reader has counted.
#[derive(Clone, Debug)]
pub struct HitCount(Shared<CachePadded<Record>>);

impl HitCount {
    /// The sum, a moment ago.
    pub fn get(&self) -> u64 {
        self.0.hits.load(Ordering::Relaxed)
    }
}

impl Frame<'_> {
    /// Ends the bias and counts the latches that are noted in slots. Does nothing unless the
    /// frame is `SLOTTED`. It raises the flags in `announce` as it begins.
    #[cold]
    pub(crate) fn revoke(self, announce: u64) {
        let scale = &self.frames.scale;
        let begin = |state: State| {
            let unbiased = state.with_usage(state.usage(scale), scale);
            state.any(SLOTTED).then(|| unbiased.without(SLOTTED).with(REVOKING | announce))
        };
        if self.try_update(begin).is_err() {
            return;
        }
        seq_cst_pair();
        for record in self.frames.readers.iter() {
            for slot in &record.slots {
                if slot.0.load(Ordering::SeqCst) == uncounted(self.id) && !self.count_for(slot) {
                    // Only forgotten latches are so many. `REVOKING` stays, and stands for them.
                    return;
                }
            }
        }
        self.update_and_wake(|state| state.without(REVOKING));
    }

    /// False if the count is full.
    fn count_for(self, slot: &ReaderSlot) -> bool {
        // The count comes first, as the reader may give it up the moment that its slot says so.
        if self.try_update(|state| state.plus(READERS)).is_err() {
            return false;
        }
        let noted = uncounted(self.id);
        if slot
            .0
            .compare_exchange(noted, noted | COUNTED, Ordering::AcqRel, Ordering::Acquire)
            .is_err()
        {
            self.release_reader();
        }
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_writer_reads_one_cache_line_of_each_reader() {
        assert_eq!(memoffset::span_of!(Record, slots), 0..64);
        assert!(align_of::<CachePadded<Record>>() >= 64);
    }
}
