//! Holding a page that is listed in the directory, without a look at its descriptor.
//!
//! How many hits a CPU can overlap depends on their instructions, and on AMD's above all on their
//! loads, spilled registers included. So these take as few as they can.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use numapool_ids::{FileId, FrameId, PageId};
use numapool_sync::atomic::AtomicU64;
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::common::Common;
use crate::directory::{Entry, Run, Tag};
use crate::frames::Frames;
use crate::hot::Hot;
use crate::latch::ReadLatch;
use crate::owned::OwnedLatch;
use crate::reader::ReaderRef;
use crate::slots::{Identity, Lasting, LastingSlot, ReaderSlot, Record};

/// The pages of one file that are listed in the directory.
///
/// Each way to hold one may decline, above all if the page is not listed, or the reader has no free
/// slot or is of other frames. Find the page's [`Frame`](crate::Frame) in the ordinary way then.
#[derive(Clone)]
pub struct ListedPages {
    frames: Arc<Frames>,
    file: FileId,
    run: Run,
    // Copies of what a hit needs, which its caller can then keep in registers.
    first_lap: NonNull<[AtomicU64]>,
    first_tag: Tag,
    identity: Identity,
    page_len: usize,
}

// SAFETY: `first_lap` is a shared slice of atomics, which `frames` keeps alive.
unsafe impl Send for ListedPages {}
// SAFETY: as for `Send`.
unsafe impl Sync for ListedPages {}

/// A page that was listed a moment ago.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'d> {
    word: &'d AtomicU64,
    value: u64,
    pub(crate) bytes: NonNull<u8>,
}

impl<'d> Listing<'d> {
    #[inline(always)]
    fn of(Entry { word, tag }: Entry<'d>) -> Option<Self> {
        let value = word.load(Relaxed);
        let Some(bytes) = tag.bytes_in(value) else {
            // Not rare, but this gives the listed hit the registers.
            std::hint::cold_path();
            return None;
        };
        Some(Self { word, value, bytes })
    }

    /// The reader's read in rule 3.
    #[inline(always)]
    pub(crate) fn still_stands(self) -> bool {
        self.word.load(SeqCst) == self.value
    }
}

impl ListedPages {
    /// Those of `file`. Their latches show at most the first `page_len` bytes of a page.
    pub fn new(frames: Arc<Frames>, file: FileId, page_len: usize) -> Self {
        let run = frames.0.directory.run_of(file);
        let (first_lap, first_tag) = frames.0.directory.first_lap(run);
        let (identity, page_len) = (frames.0.identity, page_len.min(frames.page_size()));
        Self { first_lap: first_lap.into(), first_tag, identity, page_len, file, run, frames }
    }

    /// A read latch on page `number`.
    #[inline]
    pub fn read(&self, reader: ReaderRef<'_>, number: u64) -> Option<ReadLatch<'_>> {
        let (listing, record) = (self.look_up(number)?, reader.record_in(self.common())?);
        self.common().readers.keep_awake(record);
        self.latch(reader, listing, record.free_slot()?, None)
    }

    /// The same in the fewest instructions, and counted as one of the reader's hits. It also declines
    /// if the reader has stopped, is asleep or holds several latches. A page that is not listed is
    /// tried in the frame that `guess` names, as by [`Frame::read_at_once`](crate::Frame::read_at_once).
    #[inline(always)]
    pub fn read_at_once(
        &self,
        reader: ReaderRef<'_>,
        number: u64,
        guess: impl FnOnce(PageId) -> Option<FrameId>,
    ) -> Option<ReadLatch<'_>> {
        let (slot, hits) = (reader.record.first_free_slot()?, &reader.record.hits);
        let parts = if let Some(entry) = self.in_first_lap(number)
            && let Some(credit) = hits.credit()
        {
            if let Some(listing) = Listing::of(entry) {
                return self.latch(reader, listing, slot, None).inspect(|_| hits.spend(credit));
            }
            self.hit_unlisted(reader, slot, number, guess)?
        } else {
            self.hit_in_any_lap(reader, slot, number, guess)?
        };
        // SAFETY: those succeed only for a reader of these frames, which keep its record (rule 7).
        let slot = unsafe { &*std::ptr::from_ref::<ReaderSlot>(slot) };
        Some(ReadLatch::from_parts(self.common(), slot, self.page_at(parts.0), parts.1))
    }

    // Inlined, these two would take the listed hit's registers. Their answer fits in two.
    #[inline(never)]
    fn hit_in_any_lap(
        &self,
        reader: ReaderRef<'_>,
        slot: &ReaderSlot,
        number: u64,
        guess: impl FnOnce(PageId) -> Option<FrameId>,
    ) -> Option<(NonNull<u8>, Option<&Hot>)> {
        if reader.has_stopped() {
            return None;
        }
        let Some(listing) = self.look_up(number) else {
            return self.hit_unlisted(reader, slot, number, guess);
        };
        let latch = self.latch(reader, listing, slot, None)?;
        reader.count_hits(1);
        Some(latch.into_parts())
    }

    #[inline(never)]
    fn hit_unlisted(
        &self,
        reader: ReaderRef<'_>,
        slot: &ReaderSlot,
        number: u64,
        guess: impl FnOnce(PageId) -> Option<FrameId>,
    ) -> Option<(NonNull<u8>, Option<&Hot>)> {
        let (record, page) = (reader.record_in(self.common())?, PageId::new(self.file, number)?);
        // SAFETY: the slot is in that record.
        let slot = unsafe { &*std::ptr::from_ref::<ReaderSlot>(slot) };
        // The caller's code may have used the slot.
        let frame = self.frames.get(guess(page)?).filter(|_| slot.is_free())?;
        let latch = frame.read_into(record, slot, page)?;
        reader.count_hits(1);
        Some(latch.into_parts())
    }

    /// As [`read`](Self::read), if the page is in the frame `hint`. The CPU can then fetch the page
    /// while it still waits for the directory. Any id is safe to ask for. It also declines if the
    /// reader is asleep, or holds several latches.
    #[inline(always)]
    pub fn read_in(
        &self,
        reader: ReaderRef<'_>,
        number: u64,
        hint: FrameId,
    ) -> Option<ReadLatch<'_>> {
        let (bytes, entry) = (self.frames.get(hint)?.as_ptr(), self.entry(number)?);
        // Built from the hint, so that the page's address does not depend on the load.
        let value = entry.tag.value_for(bytes).filter(|&value| entry.word.load(Relaxed) == value);
        let Some(value) = value else {
            std::hint::cold_path();
            return None;
        };
        self.latch(
            reader,
            Listing { word: entry.word, value, bytes },
            reader.record.first_free_slot()?,
            Some(hint),
        )
    }

    #[inline(always)]
    fn latch(
        &self,
        reader: ReaderRef<'_>,
        listing: Listing<'_>,
        slot: &ReaderSlot,
        id: Option<FrameId>,
    ) -> Option<ReadLatch<'_>> {
        slot.publish(listing.bytes);
        if !listing.still_stands() || !self.is_awake(reader.record) {
            self.withdraw(reader, slot);
            return None;
        }
        // SAFETY: the reader is awake in these frames, so they keep its record (rule 7).
        let slot = unsafe { &*std::ptr::from_ref::<ReaderSlot>(slot) };
        Some(ReadLatch::in_slot(self.common(), slot, self.page_at(listing.bytes), id))
    }

    #[cold]
    #[inline(never)]
    fn withdraw(&self, reader: ReaderRef<'_>, slot: &ReaderSlot) {
        match reader.is_of(&self.frames) {
            // SAFETY: we keep the slot's frames alive.
            true => unsafe { slot.release(&self.common().parking) },
            false => slot.clear(),
        }
    }

    /// A pin on page `number`. Give it back with [`unpin`](Self::unpin).
    #[inline]
    pub fn pin(&self, reader: ReaderRef<'_>, number: u64) -> Option<ListedPin> {
        let (slot, bytes, is_valid) = self.publish_lasting(reader, number, Lasting::Pin)?;
        let pin = ListedPin { slot: slot.into(), bytes, of: self.identity };
        if is_valid {
            return Some(pin);
        }
        self.unpin(pin);
        None
    }

    /// An owned latch on page `number`.
    #[inline(always)]
    pub fn read_owned(&self, reader: ReaderRef<'_>, number: u64) -> Option<OwnedLatch> {
        let (slot, bytes, is_valid) = self.publish_lasting(reader, number, Lasting::Latch)?;
        let latch = OwnedLatch::in_slot(self.common(), slot, self.page_at(bytes));
        if !is_valid {
            std::hint::cold_path();
            return None;
        }
        Some(latch)
    }

    /// Gives a slot that the caller must withdraw, the page in it, and whether rules 3 and 4 hold.
    #[inline(always)]
    fn publish_lasting(
        &self,
        reader: ReaderRef<'_>,
        number: u64,
        kind: Lasting,
    ) -> Option<(&LastingSlot, NonNull<u8>, bool)> {
        let (record, listing) = (reader.record_in(self.common())?, self.look_up(number)?);
        let slot = record.lasting.iter().find(|slot| slot.is_free())?;
        self.common().readers.keep_awake(record);
        slot.publish(listing.bytes, kind);
        Some((slot, listing.bytes, listing.still_stands() && self.is_awake(record)))
    }

    /// Gives up a pin, on any thread. One of other frames is leaked.
    #[inline]
    pub fn unpin(&self, pin: ListedPin) {
        // SAFETY: no other frames have this identity, so ours keep the slot's record (rule 7).
        if pin.of == self.identity && unsafe { pin.slot.as_ref() }.withdraw().is_some() {
            self.common().frame_at(pin.bytes.addr().get()).unpin();
        }
    }

    /// The frame that `pin` holds, unless it is of other frames.
    pub fn pinned_by(&self, pin: &ListedPin) -> Option<FrameId> {
        (pin.of == self.identity).then(|| self.common().frame_at(pin.bytes.addr().get()).id())
    }

    #[inline(always)]
    pub(crate) fn look_up(&self, number: u64) -> Option<Listing<'_>> {
        Listing::of(self.entry(number)?)
    }

    #[inline(always)]
    fn entry(&self, number: u64) -> Option<Entry<'_>> {
        self.in_first_lap(number).or_else(|| self.common().directory.entry_in(self.run, number))
    }

    #[inline(always)]
    fn in_first_lap(&self, number: u64) -> Option<Entry<'_>> {
        if number >= self.first_lap.len() as u64 {
            std::hint::cold_path();
            return None;
        }
        // SAFETY: the index is within the slice, which `frames` keeps alive and in place.
        let word = unsafe { self.first_lap.cast::<AtomicU64>().add(number as usize).as_ref() };
        Some(Entry { word, tag: self.first_tag })
    }

    #[inline(always)]
    pub(crate) fn is_awake(&self, record: &Record) -> bool {
        record.presence.is_awake_in(self.identity)
    }

    #[inline(always)]
    pub(crate) fn page_at(&self, bytes: NonNull<u8>) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(bytes, self.page_len)
    }

    #[inline(always)]
    pub(crate) fn common(&self) -> &Common {
        &self.frames.0
    }
}

impl fmt::Debug for ListedPages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ListedPages").field(&self.run).finish()
    }
}

/// A [`Pin`](crate::Pin) in a reader's slot. It borrows nothing, so if it is dropped it leaks its frame.
#[derive(Debug)]
#[must_use]
pub struct ListedPin {
    slot: NonNull<LastingSlot>,
    bytes: NonNull<u8>,
    of: Identity,
}

// SAFETY: a slot is an atomic, and `bytes` is never dereferenced here.
unsafe impl Send for ListedPin {}
// SAFETY: as for `Send`.
unsafe impl Sync for ListedPin {}

impl ListedPin {
    /// The address of the page. This gives no right to read or write it.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.bytes
    }
}
