//! One connection's database file, and its reads.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use numapool::PagePin;

use crate::ffi::{self, Code};
use crate::hot::HotPages;
use crate::inode::{Identity, Stat, identify};
use crate::pages::{NotServed, Pages, Reader};
use crate::process::Process;
use crate::recheck::RecheckTimer;
use crate::session::Session;
use crate::stock::StockFile;
use crate::wal::{self, WalPages};

/// Cloning it writes nothing that other threads share. All clones stay inside one handle, and go
/// from thread to thread together.
type LocalPages = Rc<Arc<Pages>>;

/// A frame that SQLite points into.
struct Fetched {
    offset: u64,
    address: NonNull<u8>,
    /// It borrows from `_pages`, and is dropped first.
    _pin: PagePin<'static>,
    _pages: LocalPages,
}

/// Where reads go until a lock changes. A transaction decides at its first read, which is after it
/// has chosen its snapshot.
enum ReadPath {
    Undecided,
    /// Undecided, and the file's stat was taken since the lock changed.
    Statted(Stat),
    File,
    Pool(LocalPages),
}

pub(crate) struct Handle {
    process: &'static Process,
    session: Session,
    read_path: ReadPath,
    /// As `read_path`, for the WAL. The outer `None` is undecided.
    wal: Option<Option<WalPages>>,
    /// The WAL that it has open, which keeps that when another is renamed over it.
    wal_identity: Option<Identity>,
    recheck: RecheckTimer,
    reader: Reader,
    fetched: Vec<Fetched>,
    hot: HotPages,
}

impl Handle {
    pub(crate) fn new(process: &'static Process, session: Session) -> Self {
        Self {
            process,
            reader: Reader::new(session.source.stock),
            session,
            read_path: ReadPath::Undecided,
            wal: None,
            wal_identity: None,
            recheck: RecheckTimer::starting(Instant::now()),
            fetched: Vec::new(),
            hot: HotPages::default(),
        }
    }

    /// Whether it came through a `fork`. Then it must be neither used nor dropped.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    /// For locks and the like, after which the next read validates the pages again.
    pub(crate) fn session(&mut self) -> &mut Session {
        (self.read_path, self.wal) = (ReadPath::Undecided, None);
        &mut self.session
    }

    pub(crate) fn write(&mut self, bytes: &[u8], offset: u64) -> Code {
        self.invalidate_if_fetched(offset..offset + bytes.len() as u64);
        let code = self.session.write(bytes, offset);
        // The write has checked the file, which spares the next read of a spilling transaction that.
        match &self.read_path {
            ReadPath::Pool(pages)
                if !self.session.is_in_batch() && self.session.database.has(pages) =>
            {
                self.recheck = RecheckTimer::starting(Instant::now());
            }
            _ => _ = self.session(),
        }
        code
    }

    pub(crate) fn truncate(&mut self, size: u64) -> Code {
        self.invalidate_if_fetched(size..u64::MAX);
        self.session().truncate(size)
    }

    /// Replacing a frame that we have pinned would wait for ourselves.
    fn invalidate_if_fetched(&mut self, bytes: Range<u64>) {
        if self.fetched.iter().any(|fetched| bytes.contains(&fetched.offset)) {
            self.session.invalidate();
        }
    }

    #[inline]
    fn pages(&mut self) -> Result<Option<LocalPages>, Code> {
        match &self.read_path {
            ReadPath::Pool(pages) => Ok(Some(pages.clone())),
            ReadPath::File => Ok(None),
            ReadPath::Undecided => self.decide(None),
            &ReadPath::Statted(stat) => self.decide(Some(stat)),
        }
    }

    fn decide(&mut self, seen: Option<Stat>) -> Result<Option<LocalPages>, Code> {
        let pages = self.session.pages(seen)?.map(Rc::new);
        self.read_path = pages.clone().map_or(ReadPath::File, ReadPath::Pool);
        Ok(pages)
    }

    /// Comes before a read, since not every writer waits for our locks.
    #[inline]
    fn recheck_if_due(&mut self) {
        if self.recheck.is_due(Instant::now()) {
            (self.read_path, self.wal) = (ReadPath::Undecided, None);
        }
    }

    /// While the log is empty SQLite asks this before a transaction's first read, and one system
    /// call then serves us both.
    pub(crate) fn size(&mut self) -> Result<u64, Code> {
        let source = &self.session.source;
        if let (ReadPath::Undecided, Some(_)) = (&self.read_path, source.index)
            // The stock VFS has its own answer for a file of one byte.
            && let Some(stat) = source.inode.stat().filter(|stat| stat.size > 1)
        {
            self.read_path = ReadPath::Statted(stat);
            self.recheck = RecheckTimer::starting(Instant::now());
            return Ok(stat.size);
        }
        source.stock.size()
    }

    #[inline]
    pub(crate) fn read(&mut self, buffer: &mut [u8], offset: u64) -> Result<(), Code> {
        self.recheck_if_due();
        self.hot.note_copy(offset);
        let served = self.pages()?.map(|pages| pages.read(&mut self.reader, buffer, offset));
        self.or_from_file(served, self.reader.stock, buffer, offset)
    }

    pub(crate) fn wal_opened(&mut self) {
        self.wal_identity = identify(&wal::path_of(&self.session.source.path));
    }

    pub(crate) fn close_wal(&mut self, close: impl FnOnce() -> Code) -> Code {
        match self.wal_identity.take() {
            Some(identity) => self.session.database.wal.closing(identity, close),
            None => close(),
        }
    }

    /// Reads this connection's WAL.
    pub(crate) fn read_wal(
        &mut self,
        wal: StockFile,
        buffer: &mut [u8],
        offset: u64,
    ) -> Result<(), Code> {
        let mut served = None;
        // A checkpoint reads each page once, and nobody needs it from the WAL afterwards.
        // Recovery reads pages with their headers, and has no index yet that is worth waiting for.
        let is_a_page = buffer.len() == self.session.database.pool.page_size();
        let index = self.session.source.index.filter(|_| is_a_page && !self.session.is_in_batch());
        if let Some((now, identity)) = index.and_then(|index| index.state()).zip(self.wal_identity)
        {
            self.recheck_if_due();
            let Session { database, source, .. } = &self.session;
            if self.wal.is_none() {
                let state = || index.and_then(|index| index.state());
                self.wal = Some(database.wal.pages(
                    (database.pool, &source.path),
                    (wal, identity),
                    state,
                )?);
            }
            if let Some(Some(cached)) = &self.wal
                && let Some(frame) = cached.frame(now, offset, buffer.len())
            {
                served = Some(cached.pages.read_frame(wal, now.salt, frame, buffer));
            }
        }
        self.or_from_file(served, wal, buffer, offset)
    }

    #[inline]
    fn or_from_file(
        &self,
        served: Option<Result<(), NotServed>>,
        file: StockFile,
        buffer: &mut [u8],
        offset: u64,
    ) -> Result<(), Code> {
        match served {
            Some(Ok(())) => return Ok(()),
            Some(Err(NotServed::Io(code))) => return Err(code),
            Some(Err(NotServed::Refused)) => {
                _ = self.process.fallbacks.fetch_add(1, Ordering::Relaxed)
            }
            Some(Err(NotServed::PastEnd)) | None => {}
        }
        ffi::check(file.read(buffer, offset))
    }

    /// The address of these bytes until [`unfetch`](Self::unfetch), or `None` to have them read.
    #[inline]
    pub(crate) fn fetch(&mut self, offset: u64, len: usize) -> Result<Option<NonNull<u8>>, Code> {
        if self.hot.note_fetch(offset) {
            return Ok(None);
        }
        self.recheck_if_due();
        let Some(pages) = self.pages()? else { return Ok(None) };
        // SAFETY: `Fetched` keeps the pages, which are on the heap, for longer than the pin.
        let lasting: &'static Pages = unsafe { &*Arc::as_ptr(&pages) };
        match lasting.pin(&mut self.reader, offset, len) {
            Some(Ok(pin)) => {
                let address = pin.as_ptr().cast();
                self.fetched.push(Fetched { offset, address, _pin: pin, _pages: pages });
                Ok(Some(address))
            }
            Some(Err(NotServed::Io(code))) => Err(code),
            _ => Ok(None),
        }
    }

    /// A page can be out twice, even from different [`Pages`], so the address tells which.
    #[inline]
    pub(crate) fn unfetch(&mut self, address: *mut c_void) {
        let is_it = |fetched: &Fetched| fetched.address.as_ptr() == address.cast();
        if let Some(index) = self.fetched.iter().rposition(is_it) {
            self.fetched.swap_remove(index);
        }
    }

    pub(crate) fn has_fetched(&self) -> bool {
        !self.fetched.is_empty()
    }

    /// Comes before the file is closed.
    pub(crate) fn closing(&mut self) {
        self.fetched.clear();
        self.session().closing();
        self.process.databases.disconnect(&self.session.database);
    }
}
