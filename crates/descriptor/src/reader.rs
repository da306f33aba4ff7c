//! A thread's handle on its own slots.

use std::cell::Cell;
use std::marker::PhantomData;

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom};

use crate::common::Common;
use crate::frame::Frame;
use crate::frames::Frames;
use crate::readers::SharedRecord;
use crate::slots::{ReaderSlot, Record};

/// One thread's slots. The first 16 latches that it holds at once are noted there.
#[derive(Debug)]
pub struct Reader {
    record: SharedRecord,
    /// Only one thread at a time may pick a free slot.
    _not_sync: PhantomData<Cell<()>>,
}

impl Frames {
    /// Registers a reader, whose slots live in `arena`. They are freed only with the frames, so
    /// reuse readers.
    pub fn reader(&self, arena: &Arena) -> Result<Reader, OutOfRoom> {
        Ok(Reader {
            record: self.0.readers.register(self.0.identity, arena)?,
            _not_sync: PhantomData,
        })
    }
}

impl Reader {
    /// What a reader takes from its arena.
    pub const BYTES: usize = Arena::room_for::<CachePadded<Record>>(1);

    /// Whether no latch is noted here.
    pub fn is_idle(&self) -> bool {
        self.record.slots.iter().all(ReaderSlot::is_free)
    }

    /// Whether it was found idle, so that those who revoke a bias skip it. It starts so, and wakes
    /// when it next needs a slot.
    pub fn is_asleep(&self) -> bool {
        self.record.presence.is_asleep()
    }

    /// A way for any thread to read the hits that this reader [counts](ReaderRef::count_hits).
    pub fn hits(&self) -> HitCount {
        HitCount(self.record.clone())
    }

    /// Makes [`has_stopped`](ReaderRef::has_stopped) true once so many more hits are counted.
    pub fn stop_after(&self, hits: u64) {
        self.record.hits.stop_after(hits);
    }

    /// Whether a latch on `frame` is noted here.
    pub(crate) fn holds(&self, frame: Frame<'_>) -> bool {
        self.record.has_latch_on(frame.as_ptr())
    }

    #[inline]
    pub(crate) fn free_slot<'f>(&self, frame: Frame<'f>) -> Option<&'f ReaderSlot> {
        ReaderRef::from(self).record_in(frame.common)?.free_slot()
    }
}

/// A `&Reader` that points straight at the slots, which saves a hit a load.
#[derive(Clone, Copy, Debug)]
pub struct ReaderRef<'r> {
    pub(crate) record: &'r Record,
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

    /// Adds to the reader's [hits](Reader::hits). Only
    /// [`ListedPages::read_at_once`](crate::ListedPages::read_at_once) counts its own: for any other
    /// latch, the caller knows whether it was a hit.
    #[inline]
    pub fn count_hits(self, amount: u64) {
        self.record.hits.add(amount);
    }

    /// Whether it has counted the hits that [`stop_after`](Reader::stop_after) allowed.
    #[inline]
    pub fn has_stopped(self) -> bool {
        self.record.hits.has_stopped()
    }

    /// How many more hits it may count before it [has stopped](Self::has_stopped).
    #[inline]
    pub fn hits_left(self) -> u64 {
        self.record.hits.left()
    }

    /// Its record, if it is a reader of these frames.
    #[inline(always)]
    pub(crate) fn record_in(self, common: &Common) -> Option<&Record> {
        let record = std::ptr::from_ref(self.record);
        // SAFETY: no other frames have this identity, so these keep the record (rule 7).
        (self.record.of == common.identity).then(|| unsafe { &*record })
    }
}

/// The hits that one reader has counted.
#[derive(Clone, Debug)]
pub struct HitCount(SharedRecord);

impl HitCount {
    /// The sum, a moment ago.
    pub fn get(&self) -> u64 {
        self.0.hits.get()
    }
}
