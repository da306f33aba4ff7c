//! Pages as a store holds them: where they lie, and how they are encoded.
//!
//! Every call of the user's store or codec catches panics, so that a panic neither strands a frame
//! nor poisons the pages that the calling thread happens to hold.

use std::io::{self, IoSliceMut};
use std::ops::{DerefMut, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use numapool_ids::PageId;
use numapool_store::{
    Codec, Crc32c, DoubleWrite, Identity, Job, Store, call_store, catch_panic, is_zeros,
    read_fully, write_fully,
};
use numapool_sync::atomic::{AtomicU64, Ordering};
use numapool_sync::{Deadline, Mutex, Spin};

use super::double_write::{Claim, Copies};
use super::monitor::{Monitor, cut_short, metadata};
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct StorageSettings {
    pub(crate) codec: Option<Arc<dyn Codec>>,
    /// The store for double-write copies, and how many bytes of them it takes.
    pub(crate) copies: Option<(Arc<dyn Store>, u64)>,
    pub(crate) claim: Option<Claim>,
    pub(crate) reserves_space: bool,
    pub(crate) page_size: usize,
    /// How long to wait for another thread's call of the store.
    pub(crate) timeout: Duration,
}

/// A file's stores. They live until it is closed and the last call of them has returned.
pub(crate) struct Stores {
    pub(crate) data: Box<dyn Store>,
    pub(super) copies: Option<Copies>,
    _claim: Option<Claim>,
    /// Last, so that it outlasts their destructors, which can hang as well.
    alive: Arc<()>,
}

pub(crate) struct Storage {
    /// False for a file whose user fills its pages.
    pub(crate) exists: bool,
    /// `None` once the file is closed. A read borrows them without writing anything shared.
    stores: ArcSwapOption<Stores>,
    codec: Option<Arc<dyn Codec>>,
    page_size: usize,
    pub(super) identity: Option<Identity>,
    pub(crate) has_copies: bool,
    reserves_space: bool,
    // Asked once, as these calls could panic too.
    pub(crate) is_buffered: bool,
    fills_buffers: bool,
    len: AtomicU64,
    /// Held while the store grows, and while a partial last page is written.
    end_lock: Mutex<()>,
    monitor: Mutex<Monitor>,
    timeout: Duration,
}

impl Storage {
    pub(crate) fn open(data: Box<dyn Store>, settings: StorageSettings) -> Result<Self> {
        let StorageSettings { codec, copies, claim, reserves_space, page_size, timeout } = settings;
        if codec.as_ref().is_some_and(|codec| codec.reserved() >= page_size) {
            return Err(Error::new(ErrorKind::Config, "the codec reserves the whole page"));
        }
        let open_copies = |(store, capacity)| {
            let checksums = codec.clone().filter(|codec| codec.reserved() >= Crc32c::RESERVED);
            let refused = || Error::new(ErrorKind::Config, "double-write needs checksums");
            Copies::open(
                DoubleWrite::new(store, checksums.ok_or_else(refused)?, page_size),
                &*data,
                capacity,
            )
        };
        let copies = copies.map(open_copies).transpose()?;
        let found = metadata(&*data)?;
        if let Some(copies) = copies.as_ref().filter(|_| reserves_space) {
            // A file on a full disk still opens, so that it can be cut.
            let _ = copies.reserve(found.size, Deadline::NOW);
        }
        Ok(Self {
            exists: true,
            codec,
            page_size,
            identity: found.identity,
            has_copies: copies.is_some(),
            reserves_space,
            is_buffered: data.is_buffered(),
            fills_buffers: data.fills_buffers(),
            len: AtomicU64::new(found.size),
            end_lock: Mutex::default(),
            monitor: Mutex::new(Monitor::new(found)),
            stores: ArcSwapOption::from_pointee(Stores {
                data,
                copies,
                _claim: claim,
                alive: Arc::default(),
            }),
            timeout,
        })
    }

    /// No store, for a file of as many pages as any can have.
    pub(crate) fn none(page_size: usize) -> Self {
        Self {
            exists: false,
            stores: ArcSwapOption::empty(),
            codec: None,
            page_size,
            identity: None,
            has_copies: false,
            reserves_space: false,
            is_buffered: false,
            fills_buffers: false,
            len: AtomicU64::new(PageId::PAGES_PER_FILE.saturating_mul(page_size as u64)),
            end_lock: Mutex::default(),
            monitor: Mutex::default(),
            timeout: Duration::ZERO,
        }
    }

    pub(crate) fn stores(&self) -> Result<Arc<Stores>> {
        self.stores.load_full().ok_or_else(closed)
    }

    pub(crate) fn is_released(&self) -> bool {
        self.stores.load().is_none()
    }

    /// Whether a write, a sync or a read ahead is using the stores.
    pub(crate) fn is_in_use(&self) -> bool {
        self.stores.load().as_ref().is_some_and(|stores| Arc::strong_count(stores) > 1)
    }

    /// Has `run` let go of the stores, and waits until `deadline` for them to be dropped. The result
    /// is alive until they are.
    pub(super) fn release(&self, deadline: Deadline, run: impl FnOnce(Job)) -> Weak<()> {
        let Some(stores) = self.stores.swap(None) else { return Weak::new() };
        let (alive, mut spin) = (Arc::downgrade(&stores.alive), Spin::new());
        run(Box::new(|| _ = catch_unwind(AssertUnwindSafe(|| drop(stores)))));
        while alive.strong_count() > 0 && !deadline.has_passed() {
            spin.rest();
        }
        alive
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
        let stores = self.stores.load();
        let store = &*stores.as_ref().ok_or_else(closed)?.data;
        let read = catch_panic(|| read_fully(store, &mut [IoSliceMut::new(bytes)], offset));
        self.decode(number, bytes, read.map_err(read_failed)?, len)
    }

    /// As [`read_page`](Self::read_page), if the store has the page in memory. Otherwise `None`,
    /// with `bytes` prepared for a read that waits, which also reports any failure.
    #[inline]
    pub(crate) fn try_read_page(&self, number: u64, bytes: &mut [u8]) -> Option<Result<()>> {
        let (len, offset) = (self.len(), self.offset_of(number));
        self.prepare_buffer(bytes);
        let stores = self.stores.load();
        let store = &*stores.as_ref().filter(|_| self.is_buffered)?.data;
        let read =
            catch_panic(|| store.try_read_vectored_at(&mut [IoSliceMut::new(bytes)], offset));
        let stored = len.saturating_sub(offset).min(bytes.len() as u64) as usize;
        let read = read.ok().filter(|read| (stored..=bytes.len()).contains(read))?;
        Some(self.decode(number, bytes, read, len))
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

    /// Writes encoded pages from `first` on.
    pub(super) fn write_pages(&self, stores: &Stores, first: u64, pages: &[u8]) -> Result<()> {
        let start = self.offset_of(first);
        // Growth could cut off what this write adds, and direct I/O takes an odd length only at the end.
        let _end =
            (start + pages.len() as u64 > self.len()).then(|| self.lock_end()).transpose()?;
        // A partial last page keeps its length, unless its padding was given data.
        let pages = match pages.split_at_checked(self.len().saturating_sub(start) as usize) {
            Some((stored, padding)) if !self.has_codec() && is_zeros(padding) => stored,
            _ => pages,
        };
        let bytes = start..start + pages.len() as u64;
        self.monitor()?.begin_write(&*stores.data, self.len(), bytes.end)?;
        let outcome = catch_panic(|| write_fully(&*stores.data, pages, bytes.start));
        let mut monitor = self.monitor.lock();
        if outcome.is_ok() && bytes.end > self.len() {
            self.len.store(bytes.end, Ordering::Release);
        }
        let last_page = pages.chunks(self.page_size).next_back().filter(|_| outcome.is_ok());
        monitor.end_write(&*stores.data, bytes, last_page);
        outcome.map_err(|cause| Error::new(ErrorKind::Io, "cannot write").caused_by(cause))
    }

    /// Turns `copies` of adjacent pages from `first` on into what is stored.
    pub(super) fn encode(&self, first: u64, copies: &mut [u8]) -> Result<()> {
        let Some(codec) = &self.codec else { return Ok(()) };
        (first..).zip(copies.chunks_exact_mut(self.page_size)).try_for_each(|(number, copy)| {
            catch_panic(|| codec.store(number, copy)).map_err(|cause| {
                let error = Error::new(ErrorKind::Corrupt, "the codec refused to store it");
                error.caused_by(cause).at_page(number)
            })
        })
    }

    /// Makes the store at least `len` bytes long.
    pub(crate) fn grow(&self, len: u64) -> Result<()> {
        if let Some(copies) = self.stores()?.copies.as_ref().filter(|_| self.reserves_space) {
            copies.reserve(len, Deadline::after(self.timeout))?;
        }
        let _end = self.lock_end()?;
        if len > self.len() { self.resize(len) } else { Ok(()) }
    }

    /// Cuts or grows the store. A cut from outside does not matter if this cuts at least as much.
    pub(crate) fn resize(&self, len: u64) -> Result<()> {
        let (stores, mut monitor, before) = (self.stores()?, self.monitor()?, self.len());
        let store = &*stores.data;
        monitor.check(store, before, before.min(len))?;
        if self.reserves_space
            && len > before
            && let Err(cause) = call_store(|| store.allocate(before..len))
        {
            // A file system keeps the part that it could give, until the size is next set.
            let _ = call_store(|| store.set_size(before));
            monitor.changed(store, before, before..len);
            let message = format!("cannot reserve space for {len} bytes");
            return Err(Error::new(ErrorKind::Io, message).caused_by(cause));
        }
        call_store(|| store.set_size(len)).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot change the size to {len}")).caused_by(cause)
        })?;
        self.len.store(len, Ordering::Release);
        monitor.changed(store, len, len..u64::MAX);
        if len < before {
            monitor.cleared(len.next_multiple_of(self.offset_of(1)), self.page_size);
        }
        Ok(())
    }

    pub(crate) fn deallocate(&self, pages: Range<u64>) -> Result<()> {
        let (stores, mut monitor, len) = (self.stores()?, self.monitor()?, self.len());
        let bytes = self.offset_of(pages.start)..self.offset_of(pages.end);
        monitor.check(&*stores.data, len, len)?;
        let outcome = call_store(|| stores.data.deallocate(bytes.clone()));
        monitor.changed(&*stores.data, len, bytes);
        if outcome.is_ok() {
            monitor.cleared(self.offset_of(pages.start), self.page_size);
        }
        outcome.map_err(|cause| Error::new(ErrorKind::Io, "cannot deallocate").caused_by(cause))
    }

    pub(super) fn mend(&self, stores: &Stores, mend: impl FnOnce() -> Result<()>) -> Result<()> {
        self.monitor()?.mend(&*stores.data, self.len(), mend)
    }

    pub(super) fn sync(&self) -> Result<()> {
        let message = "a sync failed, so writes may be lost; close the file, open it again, \
            recover it and call `mark_recovered`";
        // Whoever closed the file has synced it, or did not want its changes.
        let Ok(stores) = self.stores() else { return Ok(()) };
        call_store(|| stores.data.sync())
            .map_err(|cause| Error::new(ErrorKind::SyncFailed, message).caused_by(cause))
    }

    /// Gives back the space of double-write copies that are void.
    pub(crate) fn shrink_copies(&self) {
        let stores = self.stores();
        stores
            .iter()
            .flat_map(|stores| &stores.copies)
            .for_each(|copies| copies.shrink(Deadline::NOW));
    }

    /// Fails if the store was deleted, replaced, cut, grown or written over from outside.
    pub(super) fn verify(&self) -> Result<()> {
        let (stores, mut monitor) = (self.stores()?, self.monitor()?);
        monitor.check(&*stores.data, self.len(), self.len())?;
        monitor.is_unverified = false;
        Ok(())
    }

    pub(crate) fn has_unverified_changes(&self) -> bool {
        self.monitor().map_or(true, |monitor| monitor.is_unverified)
    }

    fn lock_end(&self) -> Result<impl Sized> {
        self.end_lock.lock_until(Deadline::after(self.timeout)).ok_or_else(Error::stalled)
    }

    /// Its holder calls the store, and may hang there.
    fn monitor(&self) -> Result<impl DerefMut<Target = Monitor>> {
        self.monitor.lock_until(Deadline::after(self.timeout)).ok_or_else(Error::stalled)
    }
}

#[cold]
fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the file is closed")
}

pub(crate) fn read_failed(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot read").caused_by(cause)
}
