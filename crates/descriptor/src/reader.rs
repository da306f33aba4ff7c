//! Reader bias: latching a hot frame without writing to it, and taking that back.
//!
//! Nobody ever waits for a slot. A writer turns the slots that name its frame into ordinary
//! counts, and from then on the state word tells the whole truth.

use std::cell::Cell;
use std::marker::PhantomData;

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Shared};
use numapool_sync::atomic::Ordering;
use numapool_sync::seq_cst_pair;

use crate::common::Common;
use crate::frame::Frame;
use crate::frames::Frames;
use crate::slots::{ReaderSlot, Record, SLOTS};
use crate::state::{READERS, REVOKING, SLOTTED, State};

/// One thread's slots. The first 16 latches that it holds at once are noted there.
#[derive(Debug)]
pub struct Reader {
    record: Shared<CachePadded<Record>>,
    /// Only one thread at a time may pick a free slot.
    _not_sync: PhantomData<Cell<()>>,
}

impl Frames {
    /// Registers a reader, whose slots live in `arena`. Every writer that ends a bias looks at
    /// every reader ever registered, so reuse them.
    pub fn reader(&self, arena: &Arena) -> Result<Reader, OutOfRoom> {
        let Common { identity, readers, scale, .. } = &self.0;
        let record = arena.value(CachePadded::new(Record::new(*identity)))?.share();
        readers.push(record.clone());
        scale.set_readers(readers.iter().count());
        Ok(Reader { record, _not_sync: PhantomData })
    }
}

impl Reader {
    /// What a reader takes from its arena.
    pub const BYTES: usize = Arena::room_for::<CachePadded<Record>>(1);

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
        let slots = ReaderRef::from(self).slots(frame.common);
        slots.is_some_and(|slots| slots.iter().any(|slot| slot.names(frame.id)))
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
        self.record.of == frames.0.identity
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
        self.slots(frame.common)?.iter().find(|slot| slot.is_free())
    }

    /// The same among the first few: most threads hold one page, or a parent and its children.
    #[inline(always)]
    pub(crate) fn first_free_slot<'f>(self, frame: Frame<'f>) -> Option<&'f ReaderSlot> {
        let (first, rest) = self.slots(frame.common)?.split_first()?;
        if first.is_free() {
            return Some(first);
        }
        std::hint::cold_path();
        rest.iter().take(2).find(|slot| slot.is_free())
    }

    #[inline(always)]
    pub(crate) fn slots(self, common: &Common) -> Option<&[ReaderSlot; SLOTS]> {
        let slots = std::ptr::from_ref(&self.record.slots);
        // SAFETY: no other frames have this identity, so these own the registry that has the
        // record, and it never lets go of one (rule 6).
        (self.record.of == common.identity).then(|| unsafe { &*slots })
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
        let scale = &self.common.scale;
        let begin = |state: State| {
            let unbiased = state.with_usage(state.usage(scale), scale);
            state.any(SLOTTED).then(|| unbiased.without(SLOTTED).with(REVOKING | announce))
        };
        if self.try_update(begin).is_err() {
            return;
        }
        seq_cst_pair();
        for record in self.common.readers.iter() {
            for slot in &record.slots {
                if slot.hides(self.id) && !self.count_for(slot) {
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
        if !slot.mark_counted(self.id) {
            self.release_reader();
        }
        true
    }
}
