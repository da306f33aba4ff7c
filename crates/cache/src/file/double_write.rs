//! A file's double-write copies, shared among the threads that write the file.
//!
//! A copy must outlive every write of its page that is not yet synced. So writers hold the gate
//! from their append until their write in place has ended, and a reset holds it alone.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use numapool_store::{DoubleWrite, Identity, Seals, Store, call_store};
use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use numapool_sync::{Deadline, Mutex, RwLock};

use crate::error::{Error, ErrorKind, Result};

/// The stores that hold copies. Two files in one would void each other's, and be mended with each
/// other's pages.
#[derive(Clone, Default)]
pub(crate) struct CopyStores(Arc<Mutex<HashSet<Key>>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Identity(Identity),
    /// For a store without an identity, which options that are used again still have in common.
    Address(usize),
}

/// One file's right to a store of copies, until this is dropped.
pub(crate) struct Claim(CopyStores, Key);

impl CopyStores {
    /// `data` is the identity of the store whose pages are to be copied.
    pub(crate) fn claim(&self, copies: &Arc<dyn Store>, data: Option<Identity>) -> Result<Claim> {
        let identity = call_store(|| copies.metadata()).ok().and_then(|found| found.identity);
        if identity.is_some() && identity == data {
            let message = "the double-write copies need another store than the file's own";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let key = identity.map_or(Key::Address(Arc::as_ptr(copies).addr()), Key::Identity);
        let message = "another file keeps its double-write copies in that store";
        let is_free = self.0.lock().insert(key);
        is_free
            .then(|| Claim(self.clone(), key))
            .ok_or_else(|| Error::new(ErrorKind::Locked, message))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

pub(super) struct Copies {
    gate: RwLock<()>,
    file: Mutex<DoubleWrite>,
    seals: Seals,
    /// The bytes after which the data is synced, and the copies start again.
    capacity: u64,
    /// The file's length up to which growth need not wait for `file` to reserve more.
    reserved_for: AtomicU64,
    /// Whether a write in place failed, and so may have torn its page. It changes within the gate.
    has_failed_write: AtomicBool,
}

/// Why the copies are reset.
pub(super) enum Occasion {
    /// They have reached their capacity, unless another thread has seen to that.
    Full,
    Sync,
    /// These pages are about to be cut off or cleared.
    Destroying(Range<u64>),
}

impl Copies {
    /// Mends `data`, and starts without copies.
    pub(super) fn open(mut file: DoubleWrite, data: &dyn Store, capacity: u64) -> Result<Self> {
        file.mend(data).and_then(|()| call_store(|| data.sync())).map_err(unmended)?;
        file.reset().map_err(unwritten)?;
        let has_failed_write = AtomicBool::new(false);
        Ok(Self {
            gate: RwLock::default(),
            seals: file.seals(),
            file: Mutex::new(file),
            capacity,
            reserved_for: AtomicU64::new(0),
            has_failed_write,
        })
    }

    /// Makes `pages` durable here, and then lets `write` put them in place. That answers whether all
    /// are whole. If a [`reset`](Self::reset) is due, nothing is done and the result says why.
    pub(super) fn write_through(
        &self,
        data: &dyn Store,
        pages: &[(u64, &[u8])],
        deadline: Deadline,
        write: impl FnOnce() -> bool,
    ) -> Result<Option<Occasion>> {
        let _beside_others = self.gate.read_until(deadline).ok_or_else(Error::stalled)?;
        let copies: Vec<_> =
            pages.iter().map(|&(page, bytes)| self.seals.copy(data, page, bytes)).collect();
        let mut file = self.file.lock_until(deadline).ok_or_else(Error::stalled)?;
        if file.appended().is_none_or(|bytes| bytes >= self.capacity) {
            return Ok(Some(Occasion::Full));
        }
        match file.append(&copies) {
            // The space that earlier copies have is enough to go on with.
            Err(cause) if is_out_of_space(&cause) && file.appended() != Some(0) => {
                return Ok(Some(Occasion::Sync));
            }
            outcome => outcome.map_err(unwritten)?,
        }
        drop(file);
        if !write() {
            self.has_failed_write.store(true, Relaxed);
        }
        Ok(None)
    }

    /// Reserves what write-back needs here for a file of `len` bytes, however full the disk gets.
    pub(super) fn reserve(&self, len: u64, deadline: Deadline) -> Result<()> {
        if len > self.reserved_for.load(Relaxed) {
            let mut file = self.file.lock_until(deadline).ok_or_else(Error::stalled)?;
            let message = "cannot reserve space for the double-write copies";
            let refused = |cause| Error::new(ErrorKind::Io, message).caused_by(cause);
            self.reserved_for.store(file.reserve(len).map_err(refused)?, Relaxed);
        }
        Ok(())
    }

    /// Voids the copies once `sync` has made the data durable. If a write failed, its page is first
    /// mended, by a call that `mend` is to make.
    pub(super) fn reset(
        &self,
        data: &dyn Store,
        occasion: Occasion,
        deadline: Deadline,
        mend: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<()>,
        sync: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _alone = self.gate.write_until(deadline).ok_or_else(Error::stalled)?;
        let mut file = self.file.lock_until(deadline).ok_or_else(Error::stalled)?;
        let (least, unwanted) = match occasion {
            Occasion::Full => (self.capacity, 0..0),
            Occasion::Sync => (1, 0..0),
            Occasion::Destroying(pages) => (1, pages),
        };
        if file.appended().is_some_and(|bytes| bytes < least) {
            return Ok(());
        }
        if self.has_failed_write.load(Relaxed) {
            mend(&|| file.mend_failed_writes(data, unwanted.clone()).map_err(unmended))?;
            self.has_failed_write.store(false, Relaxed);
        }
        sync()?;
        file.reset().map_err(unwritten)
    }

    /// Gives back the space of void copies, if it can.
    pub(super) fn shrink(&self, deadline: Deadline) {
        let _ = self.file.lock_until(deadline).map(|mut file| file.shrink());
    }
}

fn is_out_of_space(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn unmended(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot mend the file from its double-write copies").caused_by(cause)
}

fn unwritten(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot write the double-write copies").caused_by(cause)
}
