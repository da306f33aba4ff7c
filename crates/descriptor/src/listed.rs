//! Holding a page that is listed in the directory, without a look at its descriptor.
//!
//! A hit's speed follows its count of instructions, so these take as few as they can.

use std::ptr::NonNull;

use numapool_ids::{FileId, FrameId};
use numapool_sync::atomic::{Ordering, fence};

use crate::directory::{FileRun, Listing};
use crate::frames::Frames;
use crate::latch::ReadLatch;
use crate::owned::OwnedLatch;
use crate::reader::{Reader, ReaderRef};
use crate::slots::{Identity, Lasting, LastingSlot, ReaderSlot, SLOTS};

/// Each of these may decline, above all if the page is not listed, or the reader has no free slot
/// or is of other frames. Find the page's [`Frame`](crate::Frame) in the ordinary way then.
impl Frames {
    /// Where the directory lists the biased pages of `file`.
    pub fn run_of(&self, file: FileId) -> FileRun {
        self.0.directory.run_of(file)
    }

    /// A read latch on page `number` of a file.
    #[inline(always)]
    pub fn read_listed(
        &self,
        reader: ReaderRef<'_>,
        run: FileRun,
        number: u64,
    ) -> Option<ReadLatch<'_>> {
        let listing = self.0.directory.look_up(run, number)?;
        self.latch_listed(reader, listing, listing.bytes()?, None)
    }

    /// The same, if the page is in the frame `hint`. The CPU can then fetch the page while it still
    /// waits for the directory. Any id is safe to ask for.
    #[inline(always)]
    pub fn read_listed_in(
        &self,
        reader: ReaderRef<'_>,
        run: FileRun,
        number: u64,
        hint: FrameId,
    ) -> Option<ReadLatch<'_>> {
        let bytes = self.get(hint)?.as_ptr();
        let listing =
            self.0.directory.look_up(run, number).filter(|listing| listing.is_at(bytes))?;
        self.latch_listed(reader, listing, bytes, Some(hint))
    }

    #[inline(always)]
    fn latch_listed(
        &self,
        reader: ReaderRef<'_>,
        listing: Listing<'_>,
        bytes: NonNull<u8>,
        id: Option<FrameId>,
    ) -> Option<ReadLatch<'_>> {
        let slot = reader.record.free_slot()?;
        slot.publish(bytes);
        if !listing.still_stands() || !reader.record.presence.is_awake_in(self.0.identity) {
            std::hint::cold_path();
            self.0.release_slot(slot, bytes);
            return None;
        }
        // SAFETY: the reader is awake in these frames, so they keep its record (rule 7).
        let slot = unsafe { &*std::ptr::from_ref::<ReaderSlot>(slot) };
        Some(ReadLatch::in_slot(&self.0, slot, bytes, id))
    }

    /// Read latches on those of the first 16 `numbers` that are listed, each at its own index.
    /// They share one atomic operation.
    #[inline]
    pub fn read_listed_group(
        &self,
        reader: &Reader,
        run: FileRun,
        numbers: &[u64],
    ) -> ReadGroup<'_> {
        let mut latches = [const { None }; SLOTS];
        let Some(record) = ReaderRef::from(reader).record_in(&self.0) else { return latches };
        self.0.readers.keep_awake(record);
        let mut listings = [None; SLOTS];
        // From the far end, since the thread's other latches are in the first slots.
        let places = latches.iter_mut().zip(&mut listings).zip(record.slots.iter().rev());
        for (((latch, kept), slot), &number) in places.zip(numbers) {
            if let Some(listing) = self.0.directory.look_up(run, number)
                && let Some(bytes) = listing.bytes()
                && slot.is_free()
            {
                slot.publish_before_fence(bytes);
                *latch = Some(ReadLatch::in_slot(&self.0, slot, bytes, None));
                *kept = Some(listing);
            }
        }
        fence(Ordering::SeqCst);
        let is_awake = record.presence.is_awake_in(self.0.identity);
        for (latch, listing) in latches.iter_mut().zip(listings) {
            if !(is_awake && listing.is_some_and(Listing::still_stands)) {
                *latch = None;
            }
        }
        latches
    }

    /// A pin on page `number` of a file. Give it back with [`unpin`](Self::unpin).
    #[inline]
    pub fn pin_listed(
        &self,
        reader: ReaderRef<'_>,
        run: FileRun,
        number: u64,
    ) -> Option<ListedPin> {
        let (slot, bytes, is_valid) = self.publish_lasting(reader, run, number, Lasting::Pin)?;
        let pin = ListedPin { slot: slot.into(), bytes, of: self.0.identity };
        if is_valid {
            return Some(pin);
        }
        self.unpin(pin);
        None
    }

    /// An owned latch on page `number` of a file.
    #[inline(always)]
    pub fn read_listed_owned(
        &self,
        reader: ReaderRef<'_>,
        run: FileRun,
        number: u64,
    ) -> Option<OwnedLatch> {
        let (slot, bytes, is_valid) = self.publish_lasting(reader, run, number, Lasting::Latch)?;
        let latch = OwnedLatch::in_slot(&self.0, slot, bytes);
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
        run: FileRun,
        number: u64,
        kind: Lasting,
    ) -> Option<(&LastingSlot, NonNull<u8>, bool)> {
        let (record, listing) =
            (reader.record_in(&self.0)?, self.0.directory.look_up(run, number)?);
        let (bytes, slot) = (listing.bytes()?, record.lasting.iter().find(|slot| slot.is_free())?);
        self.0.readers.keep_awake(record);
        slot.publish(bytes, kind);
        Some((slot, bytes, listing.still_stands() && record.presence.is_awake_in(self.0.identity)))
    }

    /// Gives up a pin, on any thread. One of other frames is leaked.
    #[inline]
    pub fn unpin(&self, pin: ListedPin) {
        // SAFETY: no other frames have this identity, so these keep the slot's record (rule 7).
        if pin.of == self.0.identity && unsafe { pin.slot.as_ref() }.withdraw().is_some() {
            self.0.frame_at(pin.bytes.addr().get()).unpin();
        }
    }

    /// The frame that `pin` holds, unless it is of other frames.
    pub fn pinned_by(&self, pin: &ListedPin) -> Option<FrameId> {
        (pin.of == self.0.identity).then(|| self.0.frame_at(pin.bytes.addr().get()).id())
    }
}

/// The read latches of a batch.
pub type ReadGroup<'f> = [Option<ReadLatch<'f>>; SLOTS];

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
