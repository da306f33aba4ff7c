//! A miss: claim a frame and the mapping, then read.

use std::io::{self, IoSliceMut};

use numapool_descriptor::{Frame, Loading, Vacant};
use numapool_ids::PageId;
use numapool_store::{is_zeros, read_fully};
use numapool_sync::atomic::{Ordering, fence};

use crate::access::Manner;
use crate::error::foreign;
use crate::evict::{Patience, Room};
use crate::{Affinity, Cache, Counter, ErrorKind, File, Result, Worker};

pub(crate) enum Claim<'a> {
    /// The page is mapped to this frame, and others who want it wait for us.
    Ours(Loading<'a>),
    /// Somebody else mapped it first.
    Theirs(Frame<'a>),
}

impl File {
    /// Gives `page` a frame, waiting for one if need be.
    pub(crate) fn claim(
        &self,
        worker: &Worker,
        page: PageId,
        manner: &mut Manner<'_>,
    ) -> Result<Claim<'_>> {
        let mut patience = Patience::default();
        loop {
            if let Some(claim) = self.try_claim(worker, page, manner, &mut patience)? {
                return Ok(claim);
            }
            if let Some(frame) = self.cache.find_surely(page) {
                return Ok(Claim::Theirs(frame));
            }
            patience.wait(&self.cache, &self.state, page)?;
        }
    }

    /// Gives `page` a frame, unless all of them are busy.
    #[inline]
    pub(crate) fn try_claim(
        &self,
        worker: &Worker,
        page: PageId,
        manner: &mut Manner<'_>,
        patience: &mut Patience,
    ) -> Result<Option<Claim<'_>>> {
        let cache = &*self.cache;
        self.state.durability.check().map_err(|error| error.at_page(page.number()))?;

        // 1. Find a frame.
        let by_default = if manner.ring.is_some() { Affinity::Local } else { self.state.affinity };
        let affinity = manner.affinity.unwrap_or(by_default);
        let wish = self.state.wish(affinity, worker.node_in(&self.cache));
        let reused = manner.ring.as_mut().and_then(|ring| ring.reuse(cache, worker, wish));
        let Some(Room { vacant, usage }) =
            reused.or_else(|| cache.make_room(worker, page, wish, patience))
        else {
            return Ok(None);
        };
        let frame = vacant.frame();
        cache.partition_of(frame).enrol(frame.place().1, Some(&self.state));

        // 2. Confirm the miss and claim the mapping.
        let mut bucket = cache.table.lock(page, cache);
        if let Some(theirs) = bucket.find().and_then(|id| cache.frames.get(id)) {
            drop(bucket);
            cache.release(vacant);
            return Ok(Some(Claim::Theirs(theirs)));
        }
        let loading = vacant.assign(page, usage);
        bucket.insert(frame.id());
        drop(bucket);

        // 3. A truncation or a close either finds the frame now, or has lowered the limit.
        fence(Ordering::SeqCst);
        if let Err(error) = self.state.admit(page.number()) {
            cache.abandon(loading);
            return Err(error);
        }
        if let Some(ring) = &mut manner.ring {
            ring.remember(frame.id(), page, usage);
        }
        worker.count(Counter::Misses, 1);
        Ok(Some(Claim::Ours(loading)))
    }

    /// Reads a page into its frame. If that fails, the page is unmapped.
    #[inline]
    pub(crate) fn fill<'a>(&'a self, number: u64, mut loading: Loading<'a>) -> Result<Loading<'a>> {
        let (expected, offset) = (self.size(), self.offset_of(number));
        let bytes = loading.bytes_mut();
        self.prepare_buffer(bytes);
        let store = &*self.state.storage.store;
        let read = foreign(|| read_fully(store, &mut [IoSliceMut::new(bytes)], offset));
        let checked = read.map_err(|cause| self.read_failed(number, cause));
        match checked.and_then(|read| self.accept(number, bytes, read, expected)) {
            Ok(()) => Ok(loading),
            Err(error) => {
                self.cache.abandon(loading);
                Err(self.cache.count_error(error))
            }
        }
    }

    /// The frame still holds its last page, which a store must neither see nor pass on.
    #[inline]
    pub(crate) fn prepare_buffer(&self, bytes: &mut [u8]) {
        if !self.state.storage.fills_buffers {
            bytes.fill(0);
        }
    }

    /// Turns the `read` bytes that came from the store into the page. The store was at least
    /// `expected` bytes long before the read began.
    #[inline]
    pub(crate) fn accept(
        &self,
        number: u64,
        bytes: &mut [u8],
        read: usize,
        expected: u64,
    ) -> Result<()> {
        if read < bytes.len() {
            let end = self.offset_of(number) + read as u64;
            if end < expected {
                return Err(self.state.storage.cut_short(end).in_file(self.name()).at_page(number));
            }
            bytes[read..].fill(0);
            if self.state.codec.is_some() && !is_zeros(bytes) {
                let message = format!("the file ends after {read} bytes of this page");
                return Err(self.state.error(ErrorKind::Corrupt, message).at_page(number));
            }
        }
        // A sync that failed during the read may have dropped what we were to find.
        self.state.durability.check().map_err(|error| error.at_page(number))?;
        let Some(codec) = &self.state.codec else { return Ok(()) };
        foreign(|| codec.load(number, bytes)).map_err(|cause| {
            self.state
                .error(ErrorKind::Corrupt, "the stored page is not valid")
                .caused_by(cause)
                .at_page(number)
        })
    }

    pub(crate) fn read_failed(&self, number: u64, cause: io::Error) -> crate::Error {
        self.state.error(ErrorKind::Io, "cannot read").caused_by(cause).at_page(number)
    }

    #[inline]
    pub(crate) fn offset_of(&self, number: u64) -> u64 {
        number * self.cache.page_size() as u64
    }
}

impl Cache {
    /// Unmaps a page that did not come. Those who waited for it wake and try for themselves.
    pub(crate) fn abandon(&self, loading: Loading<'_>) {
        self.disown(loading.frame());
        if let Some(vacant) = loading.abandon() {
            self.release(vacant);
        }
    }

    /// Cuts every tie between a frame that the caller owns and its page's file.
    pub(crate) fn disown(&self, frame: Frame<'_>) {
        self.unmap(frame);
        self.partition_of(frame).enrol(frame.place().1, None);
    }

    /// Takes a frame that the caller owns out of the table. Gives the page that it had.
    #[inline]
    pub(crate) fn unmap(&self, frame: Frame<'_>) -> Option<PageId> {
        let page = frame.page()?;
        self.table.lock(page, self).remove(frame.id());
        self.cold(frame.id()).positions.reset();
        Some(page)
    }

    /// Puts an unmapped frame on its free list.
    pub(crate) fn release(&self, vacant: Vacant<'_>) {
        let (partition, slot) = vacant.frame().place();
        self.partitions[partition.index()].enrol(slot, None);
        drop(vacant);
        self.allocator.release(partition, slot);
    }
}
