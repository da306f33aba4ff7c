//! Pages as a store holds them: where they lie, and how they are encoded.
//!
//! Every call of the user's store or codec catches panics, so that a panic neither strands a frame
//! nor poisons the pages that the calling thread happens to hold.

use std::io::{self, IoSliceMut};
use std::sync::Arc;

use numapool_store::{
    AlignedBytes, Codec, Identity, Store, call_store, catch_panic, is_zeros, read_fully,
    write_fully,
};
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU64, Ordering};

use super::monitor::{Monitor, cut_short, metadata};
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Storage {
    store: Box<dyn Store>,
    codec: Option<Arc<dyn Codec>>,
    page_size: usize,
    pub(super) identity: Option<Identity>,
    // Asked once, as these calls could panic too.
    pub(crate) is_buffered: bool,
    fills_buffers: bool,
    len: AtomicU64,
    monitor: Mutex<Monitor>,
}

impl Storage {
    pub(crate) fn open(
        store: Box<dyn Store>,
        codec: Option<Arc<dyn Codec>>,
        page_size: usize,
    ) -> Result<Self> {
        if codec.as_ref().is_some_and(|codec| codec.reserved() >= page_size) {
            return Err(Error::new(ErrorKind::Config, "the codec reserves the whole page"));
        }
        let found = metadata(&*store)?;
        Ok(Self {
            codec,
            page_size,
            identity: found.identity,
            is_buffered: store.is_buffered(),
            fills_buffers: store.fills_buffers(),
            len: AtomicU64::new(found.size),
            monitor: Mutex::new(Monitor::new(found)),
            store,
        })
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// How many bytes the store should have.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.len.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn offset_of(&self, number: u64) -> u64 {
        number * self.page_size as u64
    }

    pub(crate) fn has_codec(&self) -> bool {
        self.codec.is_some()
    }

    /// The bytes of a page that the codec leaves to the user.
    pub(crate) fn page_len(&self) -> usize {
        self.page_size.saturating_sub(self.codec.as_ref().map_or(0, |codec| codec.reserved()))
    }

    /// Reads and decodes one page.
    #[inline]
    pub(crate) fn read_page(&self, number: u64, bytes: &mut [u8]) -> Result<()> {
        let (len, offset) = (self.len(), self.offset_of(number));
        self.prepare_buffer(bytes);
        let read = catch_panic(|| read_fully(&*self.store, &mut [IoSliceMut::new(bytes)], offset));
        self.decode(number, bytes, read.map_err(read_failed)?, len)
    }

    /// A frame still holds its last page, which a store must neither see nor pass on.
    #[inline]
    pub(crate) fn prepare_buffer(&self, bytes: &mut [u8]) {
        if !self.fills_buffers {
            bytes.fill(0);
        }
    }

    /// Turns the `read` bytes that came from the store into the page. The store was at least `len`
    /// bytes long before the read began.
    #[inline]
    pub(crate) fn decode(
        &self,
        number: u64,
        bytes: &mut [u8],
        read: usize,
        len: u64,
    ) -> Result<()> {
        if read < bytes.len() {
            let end = self.offset_of(number) + read as u64;
            if end < len {
                return Err(cut_short(end, len));
            }
            bytes[read..].fill(0);
            if self.has_codec() && !is_zeros(bytes) {
                let message = format!("the file ends at byte {read} of this page");
                return Err(Error::new(ErrorKind::Corrupt, message));
            }
        }
        let Some(codec) = &self.codec else { return Ok(()) };
        catch_panic(|| codec.load(number, bytes)).map_err(|cause| {
            Error::new(ErrorKind::Corrupt, "the stored page is not valid").caused_by(cause)
        })
    }

    /// Encodes `copies` of adjacent pages from `first` on, and writes them.
    pub(crate) fn write_pages(&self, first: u64, copies: &mut AlignedBytes) -> Result<()> {
        self.encode(first, copies)?;
        let bytes = self.offset_of(first)..self.offset_of(first) + copies.len() as u64;
        self.monitor.lock().begin_write(&*self.store, self.len(), bytes.end)?;
        let outcome = catch_panic(|| write_fully(&*self.store, copies, bytes.start));
        let mut monitor = self.monitor.lock();
        if outcome.is_ok() && bytes.end > self.len() {
            self.len.store(bytes.end, Ordering::Release);
        }
        let last_page = copies.chunks(self.page_size).next_back().filter(|_| outcome.is_ok());
        monitor.end_write(&*self.store, bytes, last_page);
        outcome.map_err(|cause| Error::new(ErrorKind::Io, "cannot write").caused_by(cause))
    }

    fn encode(&self, first: u64, copies: &mut AlignedBytes) -> Result<()> {
        let Some(codec) = &self.codec else {
            // A partial last page keeps its length, unless its padding was given data.
            let stored = self.len().saturating_sub(self.offset_of(first));
            if stored < copies.len() as u64 && is_zeros(&copies[stored as usize..]) {
                copies.truncate(stored as usize);
            }
            return Ok(());
        };
        (first..).zip(copies.chunks_exact_mut(self.page_size)).try_for_each(|(number, copy)| {
            catch_panic(|| codec.store(number, copy)).map_err(|cause| {
                let error = Error::new(ErrorKind::Corrupt, "the codec refused to store it");
                error.caused_by(cause).at_page(number)
            })
        })
    }

    /// Cuts or grows the store. A cut from outside does not matter if this cuts at least as much.
    pub(crate) fn resize(&self, len: u64) -> Result<()> {
        let mut monitor = self.monitor.lock();
        monitor.check(&*self.store, self.len(), self.len().min(len))?;
        call_store(|| self.store.set_size(len)).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot change the size to {len}")).caused_by(cause)
        })?;
        self.len.store(len, Ordering::Release);
        monitor.resized(&*self.store, len);
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        let message = "a sync failed, so writes may be lost; close the file, open it again, \
            recover it and call `mark_recovered`";
        call_store(|| self.store.sync())
            .map_err(|cause| Error::new(ErrorKind::SyncFailed, message).caused_by(cause))
    }

    /// Fails if the store was deleted, replaced, cut, grown or written over from outside.
    pub(super) fn verify(&self) -> Result<()> {
        let mut monitor = self.monitor.lock();
        monitor.check(&*self.store, self.len(), self.len())?;
        monitor.is_unverified = false;
        Ok(())
    }

    pub(crate) fn has_unverified_changes(&self) -> bool {
        self.monitor.lock().is_unverified
    }
}

pub(crate) fn read_failed(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot read").caused_by(cause)
}
