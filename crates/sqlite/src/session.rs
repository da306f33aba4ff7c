//! One connection's part in the sharing of pages: what its locks and writes mean for the others.

use std::ffi::c_int;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backfill;
use crate::coherence::{Coherence, VersionSource};
use crate::database::Database;
use crate::error::catch_panic;
use crate::ffi::{self, Code};
use crate::inode::{Inode, Stat};
use crate::pages::Pages;
use crate::stock::StockFile;
use crate::version::{Header, Version, WalState};
use crate::wal_index::WalIndex;

/// For so long after a write of its own, a transaction asks only the watch about other writers.
const BETWEEN_WRITES: Duration = Duration::from_millis(1);

/// The file as one connection has it open.
pub(crate) struct Source {
    pub(crate) stock: StockFile,
    pub(crate) inode: Arc<Inode>,
    pub(crate) index: Option<WalIndex>,
    pub(crate) path: PathBuf,
    /// The user promised that nobody changes the file, and SQLite takes no locks.
    immutable: bool,
    is_local: bool,
    /// Whether some program may write the file through a mapping.
    pub(crate) has_mapped_writers: bool,
    /// As it was read under the present lock, with our writes since. Only a read may fetch it, since
    /// SQLite would ignore an error anywhere else.
    header: Option<Header>,
}

impl Source {
    pub(crate) fn new(stock: StockFile, path: PathBuf, inode: Arc<Inode>, immutable: bool) -> Self {
        Self {
            is_local: inode.is_local(),
            has_mapped_writers: false,
            stock,
            inode,
            index: None,
            path,
            immutable,
            header: None,
        }
    }
}

impl VersionSource for Source {
    fn version(&self) -> Option<Version> {
        if let Some(index) = self.index {
            return index.state().map(Version::Wal);
        }
        // WAL mode does not keep the counters up.
        let header = self.header.filter(|header| self.immutable || !header.is_in_wal_mode())?;
        Some(Version::Rollback(header.counters()))
    }

    fn is_local(&self) -> bool {
        self.is_local
    }

    fn can_count_writes(&self) -> bool {
        self.is_local && !self.has_mapped_writers
    }

    fn backfilled_pages(
        &self,
        states: [WalState; 2],
        writes: u32,
        cached: &Pages,
    ) -> Result<Option<Vec<u32>>, Code> {
        let Some(index) = self.index.filter(|_| self.can_count_writes()) else { return Ok(None) };
        backfill::written_pages((self.stock, index), states, writes, cached)
    }
}

pub(crate) struct Session {
    pub(crate) source: Source,
    pub(crate) database: Arc<Database>,
    lock: c_int,
    /// Whether the file has writes that a journal may yet undo.
    uncommitted: bool,
    last_write: Instant,
    /// Whether this holds each of the index's write and checkpoint locks.
    wal_writer: bool,
    checkpointer: bool,
    /// Whether a commit or a checkpoint is writing its pages, all of which count as one write.
    in_batch: bool,
}

impl Session {
    pub(crate) fn new(source: Source, database: Arc<Database>) -> Self {
        Self {
            source,
            database,
            lock: ffi::LOCK_NONE,
            uncommitted: false,
            last_write: Instant::now(),
            wal_writer: false,
            checkpointer: false,
            in_batch: false,
        }
    }

    /// The pages to read from, or `None` for the file. `seen` was taken since a lock last changed.
    pub(crate) fn pages(&mut self, seen: Option<Stat>) -> Result<Option<Arc<Pages>>, Code> {
        // Without a lock a writer may be at work. And a checkpointer reads the file only to
        // learn what an interrupted checkpoint has left there.
        if (self.lock == ffi::LOCK_NONE && !self.source.immutable) || self.checkpointer {
            return Ok(None);
        }
        if self.source.index.is_none() && (self.source.header.is_none() || self.source.immutable) {
            self.source.header = Some(Header::read(self.source.stock)?);
        }
        let Source { path, inode, .. } = &self.source;
        if self.uncommitted
            && self.last_write.elapsed() < BETWEEN_WRITES
            && let Some(pages) = self.database.pages_between_writes()
        {
            return Ok(Some(pages));
        }
        self.database.pages(&self.source, path, inode, seen)
    }

    pub(crate) fn is_in_batch(&self) -> bool {
        self.in_batch
    }

    pub(crate) fn write(&mut self, bytes: &[u8], offset: u64) -> Code {
        let header = self.source.header.take();
        // A write that spills the cache or undoes a change is followed by the program's own code,
        // so it stands alone. Only a commit advances the counter, in the first of its writes.
        if offset == 0 && header.is_some_and(|header| header.is_advanced_by(bytes)) {
            self.set_batch(true);
        }
        self.uncommitted |= self.source.index.is_none();
        let code = self.writing(|stock| {
            let code = stock.write(bytes, offset);
            self.database.mirror(|pages| match code {
                ffi::OK => pages.write(bytes, offset),
                // Even a failed write may have changed some of it.
                _ => pages.discard(offset..offset + bytes.len() as u64),
            });
            code
        });
        self.last_write = Instant::now();
        match code {
            ffi::OK => self.source.header = header.map(|header| header.with(bytes, offset)),
            _ => self.set_batch(false),
        }
        code
    }

    pub(crate) fn truncate(&mut self, size: u64) -> Code {
        self.uncommitted |= self.source.index.is_none();
        self.source.header.take_if(|_| size < Header::LEN as u64);
        let code = self.writing(|stock| stock.truncate(size));
        self.database.mirror(|pages| pages.truncate(size));
        code
    }

    /// Makes a call that may change the file, so that the change is known to be ours.
    pub(crate) fn writing(&self, call: impl FnOnce(StockFile) -> Code) -> Code {
        if self.in_batch {
            return call(self.source.stock);
        }
        self.database.begin_write(&self.source.inode);
        // A write that never ended would hide all later ones from outside.
        let outcome = catch_unwind(AssertUnwindSafe(|| call(self.source.stock)));
        self.database.end_write();
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub(crate) fn set_batch(&mut self, in_batch: bool) {
        match (std::mem::replace(&mut self.in_batch, in_batch), in_batch) {
            (false, true) => self.database.begin_write(&self.source.inode),
            (true, false) => self.database.end_write(),
            _ => {}
        }
    }

    pub(crate) fn invalidate(&mut self) {
        self.database.update(Coherence::invalidate);
    }

    pub(crate) fn committed(&mut self) {
        self.uncommitted = false;
    }

    pub(crate) fn lock(&mut self, level: c_int) -> Code {
        let code = self.source.stock.lock(level);
        if code == ffi::OK && level > self.lock {
            self.lock = level;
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
        self.set_batch(false);
        // If a hot journal is left, another process may undo these writes and then commit its own
        // under the same change counter.
        if std::mem::take(&mut self.uncommitted) {
            self.invalidate();
        }
        if self.lock == ffi::LOCK_EXCLUSIVE {
            self.end_exclusive();
        }
        self.lock = level;
        self.source.header.take_if(|_| level == ffi::LOCK_NONE);
    }

    fn end_exclusive(&self) {
        self.database.end_exclusive(&self.source, &self.source.inode);
    }

    pub(crate) fn mapped(&mut self, index: WalIndex) {
        self.source.header = None;
        if self.source.index.replace(index).is_none() {
            self.database.update(Coherence::begin_mapping);
        }
    }

    /// Comes before the index is unmapped.
    pub(crate) fn unmapping(&mut self) {
        self.hold_index_locks(ffi::WAL_WRITE_LOCK..ffi::WAL_CHECKPOINT_LOCK + 1, false);
        if self.source.index.is_some() {
            // Not even a panic may leave the address behind.
            catch_panic(|| self.database.end_mapping(&self.source));
            self.source.index = None;
        }
    }

    pub(crate) fn shm_lock(&mut self, first: c_int, count: c_int, flags: c_int) -> Code {
        let exclusive = if flags & ffi::SHM_EXCLUSIVE == 0 { 0..0 } else { first..first + count };
        if flags & ffi::SHM_LOCK == 0 {
            self.hold_index_locks(exclusive, false);
            return self.source.stock.shm_lock(first, count, flags);
        }
        // Under these locks another version drops all pages, so find out first what it has changed.
        if exclusive.contains(&first)
            && first <= ffi::WAL_CHECKPOINT_LOCK
            && self.source.index.is_some()
            && !self.database.update(|state| state.is_at(self.source.version()))
            && let Err(code) = self.pages(None)
        {
            return code;
        }
        let code = self.source.stock.shm_lock(first, count, flags);
        if code == ffi::OK {
            self.hold_index_locks(exclusive, true);
        }
        code
    }

    fn hold_index_locks(&mut self, locks: Range<c_int>, held: bool) {
        if locks.contains(&ffi::WAL_WRITE_LOCK) && self.wal_writer != held {
            self.wal_writer = held;
            self.database.set_wal_writer(held, &self.source);
        }
        if locks.contains(&ffi::WAL_CHECKPOINT_LOCK) && self.checkpointer != held {
            self.checkpointer = held;
            if held {
                self.database.update(|state| state.begin_exclusive(&self.source));
            } else {
                self.end_exclusive();
            }
        }
    }

    /// Comes before the file is closed, which gives up whatever locks are left.
    pub(crate) fn closing(&mut self) {
        self.set_batch(false);
        self.unmapping();
        self.unlocking(ffi::LOCK_NONE);
    }
}
