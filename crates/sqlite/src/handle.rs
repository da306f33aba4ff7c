//! One connection's database file: what each call means for the pool.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use numapool::PagePin;

use crate::coherence::{Coherence, VersionSource};
use crate::database::Database;
use crate::error::catch_panic;
use crate::ffi::{self, Code};
use crate::inode::{Inode, Stat};
use crate::pages::{NotServed, Pages};
use crate::process::Process;
use crate::recheck::RecheckTimer;
use crate::stock::StockFile;
use crate::version::{Header, Version, WalIndex};

/// The file as one connection has it open.
pub(crate) struct Source {
    pub(crate) stock: StockFile,
    pub(crate) path: PathBuf,
    pub(crate) inode: Arc<Inode>,
    /// The user promised that nobody changes the file, and SQLite takes no locks.
    pub(crate) immutable: bool,
    pub(crate) index: Option<WalIndex>,
}

impl VersionSource for Source {
    fn version(&self) -> Option<Version> {
        if let Some(index) = self.index {
            return Some(index.version()?.0);
        }
        // WAL mode does not keep the counters up.
        let header =
            Header::read(self.stock).filter(|header| self.immutable || !header.is_in_wal_mode())?;
        Some(Version::Rollback(header.counters()))
    }

    fn is_wal_backfilled(&self) -> bool {
        self.index.and_then(WalIndex::version).is_some_and(|(_, backfilled)| backfilled)
    }
}

/// Cloning it writes nothing that other threads share. All clones stay inside one handle, and go
/// from thread to thread together.
type LocalPages = Rc<Arc<Pages>>;

/// A frame that SQLite points into.
struct Fetched {
    offset: u64,
    /// It borrows from `_pages`, and is dropped first.
    pin: PagePin<'static>,
    _pages: LocalPages,
}

/// Where reads go until a lock changes.
enum ReadPath {
    Undecided,
    /// Undecided, and the file's stat was taken since the lock changed.
    Statted(Stat),
    File,
    Pool(LocalPages),
}

pub(crate) struct Handle {
    process: &'static Process,
    source: Source,
    database: Arc<Database>,
    read_path: ReadPath,
    recheck: RecheckTimer,
    lock: c_int,
    /// Whether the file has writes that a journal may yet undo.
    uncommitted: bool,
    /// Whether this holds each of the index's write and checkpoint locks.
    wal_writer: bool,
    checkpointing: bool,
    /// Whether a checkpoint is copying pages, all of which count as one write.
    copying: bool,
    fetched: Vec<Fetched>,
}

impl Handle {
    pub(crate) fn new(process: &'static Process, source: Source, database: Arc<Database>) -> Self {
        Self {
            process,
            source,
            database,
            read_path: ReadPath::Undecided,
            recheck: RecheckTimer::starting(Instant::now()),
            lock: ffi::LOCK_NONE,
            uncommitted: false,
            wal_writer: false,
            checkpointing: false,
            copying: false,
            fetched: Vec::new(),
        }
    }

    /// Whether it came through a `fork`. Then it must be neither used nor dropped.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    #[inline]
    fn pages(&mut self) -> Option<LocalPages> {
        match &self.read_path {
            ReadPath::Pool(pages) => Some(pages.clone()),
            ReadPath::File => None,
            ReadPath::Undecided => self.decide(None),
            &ReadPath::Statted(stat) => self.decide(Some(stat)),
        }
    }

    fn decide(&mut self, seen: Option<Stat>) -> Option<LocalPages> {
        let Source { path, inode, immutable, .. } = &self.source;
        // Without a lock a writer may be at work. And a checkpointer reads the file only to
        // learn what an interrupted checkpoint has left there.
        let is_steady = (self.lock > ffi::LOCK_NONE || *immutable) && !self.checkpointing;
        let validate =
            || self.database.pages(&self.source, path, inode, seen.or_else(|| inode.stat()));
        let pages = is_steady.then(validate).flatten().map(Rc::new);
        self.read_path = pages.clone().map_or(ReadPath::File, ReadPath::Pool);
        pages
    }

    /// Comes before a read, since not every writer waits for our locks.
    #[inline]
    fn recheck_if_due(&mut self) {
        if self.recheck.is_due(Instant::now()) && !self.has_current_pages() {
            self.read_path = ReadPath::Undecided;
        }
    }

    fn has_current_pages(&self) -> bool {
        let (ReadPath::Pool(ours), inode) = (&self.read_path, &self.source.inode) else {
            return false;
        };
        self.database.check(inode, inode.stat()).is_some_and(|pages| Arc::ptr_eq(&pages, ours))
    }

    /// While the log is empty SQLite asks this before a transaction's first read, and one system
    /// call then serves us both.
    pub(crate) fn size(&mut self) -> Result<u64, Code> {
        if let (ReadPath::Undecided, Some(_)) = (&self.read_path, self.source.index)
            // The stock VFS has its own answer for a file of one byte.
            && let Some(stat) = self.source.inode.stat().filter(|stat| stat.size > 1)
        {
            (self.read_path, self.recheck) =
                (ReadPath::Statted(stat), RecheckTimer::starting(Instant::now()));
            return Ok(stat.size);
        }
        self.source.stock.size()
    }

    #[inline]
    pub(crate) fn read(&mut self, buffer: &mut [u8], offset: u64) -> Code {
        self.recheck_if_due();
        let stock = self.source.stock;
        match self.pages().map(|pages| pages.read(stock, buffer, offset)) {
            Some(Ok(())) => return ffi::OK,
            Some(Err(NotServed::Io(code))) => return code,
            Some(Err(NotServed::Refused)) => {
                _ = self.process.fallbacks.fetch_add(1, Ordering::Relaxed)
            }
            Some(Err(NotServed::PastEnd)) | None => {}
        }
        stock.read(buffer, offset)
    }

    /// The address of these bytes until [`unfetch`](Self::unfetch), or `None` to have them read.
    #[inline]
    pub(crate) fn fetch(&mut self, offset: u64, len: usize) -> Result<Option<NonNull<u8>>, Code> {
        // Once for each statement, as reading the clock is a large part of a fetch.
        if self.fetched.is_empty() {
            self.recheck_if_due();
        }
        let Some(pages) = self.pages() else { return Ok(None) };
        // SAFETY: `Fetched` keeps the pages, which are on the heap, for longer than the pin.
        let lasting: &'static Pages = unsafe { &*Arc::as_ptr(&pages) };
        match lasting.pin(self.source.stock, offset, len) {
            Some(Ok(pin)) => {
                // Nobody takes a write guard on these pages, so the bytes stay as they are.
                let address = pin.as_ptr().cast();
                self.fetched.push(Fetched { offset, pin, _pages: pages });
                Ok(Some(address))
            }
            Some(Err(NotServed::Io(code))) => Err(code),
            _ => Ok(None),
        }
    }

    /// A page can be out twice, even from different [`Pages`], so the address tells which.
    #[inline]
    pub(crate) fn unfetch(&mut self, address: *mut c_void) {
        let is_it = |fetched: &Fetched| fetched.pin.as_ptr().cast().as_ptr() == address;
        if let Some(index) = self.fetched.iter().rposition(is_it) {
            self.fetched.swap_remove(index);
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8], offset: u64) -> Code {
        // Even a failed write may have changed some of it.
        let code = self.writing(|stock| stock.write(bytes, offset));
        let range = offset..offset + bytes.len() as u64;
        self.changed(range.clone(), |pages| pages.discard(range));
        code
    }

    pub(crate) fn truncate(&mut self, size: u64) -> Code {
        let code = self.writing(|stock| stock.truncate(size));
        self.changed(size..u64::MAX, |pages| pages.truncate(size));
        code
    }

    /// Makes a call that may change the file, so that the change is known to be ours.
    pub(crate) fn writing(&self, call: impl FnOnce(StockFile) -> Code) -> Code {
        if self.copying {
            return call(self.source.stock);
        }
        self.database.begin_write(&self.source.inode);
        let code = call(self.source.stock);
        self.database.end_write();
        code
    }

    pub(crate) fn set_copying(&mut self, copying: bool) {
        match (std::mem::replace(&mut self.copying, copying), copying) {
            (false, true) => self.database.begin_write(&self.source.inode),
            (true, false) => self.database.end_write(),
            _ => {}
        }
    }

    fn changed(&mut self, bytes: Range<u64>, remove: impl FnOnce(&Pages) -> numapool::Result<()>) {
        self.read_path = ReadPath::Undecided;
        self.uncommitted |= self.source.index.is_none();
        if self.fetched.iter().any(|fetched| bytes.contains(&fetched.offset)) {
            // Removing the frame would wait for ourselves.
            self.invalidate();
        } else {
            self.database.discard(remove);
        }
    }

    pub(crate) fn invalidate(&mut self) {
        self.read_path = ReadPath::Undecided;
        self.database.update(Coherence::invalidate);
    }

    pub(crate) fn committed(&mut self) {
        self.uncommitted = false;
    }

    pub(crate) fn lock(&mut self, level: c_int) -> Code {
        let code = self.source.stock.lock(level);
        if code == ffi::OK && level > self.lock {
            (self.lock, self.read_path) = (level, ReadPath::Undecided);
            if level == ffi::LOCK_EXCLUSIVE {
                self.database.update(|state| state.begin_exclusive(&self.source));
            }
        }
        code
    }

    /// Comes before the lock is lowered to `level`.
    pub(crate) fn unlocking(&mut self, level: c_int) {
        if level >= self.lock {
            return;
        }
        // If a hot journal is left, another process may undo these writes and then commit its own
        // under the same change counter.
        if std::mem::take(&mut self.uncommitted) {
            self.invalidate();
        }
        if self.lock == ffi::LOCK_EXCLUSIVE {
            self.end_exclusive();
        }
        (self.lock, self.read_path) = (level, ReadPath::Undecided);
    }

    fn end_exclusive(&self) {
        // This takes the stat that our writes left, before anybody else's can be mistaken for it.
        self.database.check(&self.source.inode, None);
        self.database.update(|state| state.end_exclusive(&self.source));
    }

    pub(crate) fn mapped(&mut self, index: WalIndex) {
        self.read_path = ReadPath::Undecided;
        if self.source.index.replace(index).is_none() {
            self.database.update(Coherence::begin_mapping);
        }
    }

    /// Comes before the index is unmapped.
    pub(crate) fn unmapping(&mut self) {
        self.hold_index_locks(WalIndex::WRITE_LOCK..WalIndex::CHECKPOINT_LOCK + 1, false);
        if self.source.index.is_some() {
            // Not even a panic may leave the address behind.
            catch_panic(|| self.database.update(|state| state.end_mapping(&self.source)));
            self.source.index = None;
        }
    }

    pub(crate) fn shm_lock(&mut self, first: c_int, count: c_int, flags: c_int) -> Code {
        // A transaction is validated at its first read, which is after it has chosen its snapshot.
        self.read_path = ReadPath::Undecided;
        let exclusive = if flags & ffi::SHM_EXCLUSIVE == 0 { 0..0 } else { first..first + count };
        if flags & ffi::SHM_LOCK == 0 {
            self.hold_index_locks(exclusive, false);
            return self.source.stock.shm_lock(first, count, flags);
        }
        let code = self.source.stock.shm_lock(first, count, flags);
        if code == ffi::OK {
            self.hold_index_locks(exclusive, true);
        }
        code
    }

    fn hold_index_locks(&mut self, locks: Range<c_int>, held: bool) {
        self.read_path = ReadPath::Undecided;
        if locks.contains(&WalIndex::WRITE_LOCK) && self.wal_writer != held {
            self.wal_writer = held;
            self.database.update(|state| state.set_wal_writer(held, &self.source));
        }
        if locks.contains(&WalIndex::CHECKPOINT_LOCK) && self.checkpointing != held {
            self.checkpointing = held;
            if held {
                self.database.update(|state| state.begin_exclusive(&self.source));
            } else {
                self.end_exclusive();
            }
        }
    }

    /// Comes before the file is closed, which gives up whatever locks are left.
    pub(crate) fn closing(&mut self) {
        self.fetched.clear();
        self.set_copying(false);
        self.unmapping();
        self.unlocking(ffi::LOCK_NONE);
        self.process.databases.disconnect(&self.database);
    }
}
