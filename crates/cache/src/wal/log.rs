//! An engine's write-ahead log, as far as a cache needs to know it.

use std::fmt;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use numapool_store::{BoxError, catch_panic};
use numapool_sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::lsn::Lsn;
use crate::error::{Error, ErrorKind, Result};

/// A write-ahead log that any number of files can share. Clones are the same log.
#[derive(Clone)]
pub struct Log(Arc<Shared<Flush>>);

type Flush = dyn Fn(u64) -> Result<(), BoxError> + Send + Sync;

struct Shared<F: ?Sized> {
    /// How far the engine says that the log is durable.
    durable_end: CachePadded<AtomicU64>,
    flush: F,
}

impl Log {
    /// A log that `flush` makes durable up to and including a position.
    ///
    /// It is called before a page with that position is written, on any thread, and possibly while
    /// that thread or one that waits for it holds guards. So it must not wait for a page, nor for a
    /// lock that is held around calls on the pool. Calls can overlap and come in any order.
    pub fn new(flush: impl Fn(u64) -> Result<(), BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { durable_end: CachePadded::default(), flush }))
    }

    /// Says that the log is durable up to and including `position`. Call it after each flush of
    /// your own, such as a commit. Pages up to there are then written without a call to the log.
    ///
    /// If positions start again, the first page that is given one ends the effect of this.
    pub fn set_durable_position(&self, position: u64) {
        self.0.durable_end.store(Lsn::new(position).end(), SeqCst);
    }

    pub(super) fn is_durable(&self, lsn: Lsn) -> bool {
        lsn.get() < self.0.durable_end.load(SeqCst)
    }

    /// A page was given `lsn`. If that seems durable already, the log may have started again.
    pub(super) fn note(&self, lsn: Lsn) {
        if self.is_durable(lsn) {
            self.0.durable_end.fetch_min(lsn.get(), SeqCst);
        }
    }

    pub(super) fn flush(&self, lsn: Lsn) -> Result<()> {
        catch_panic(|| (self.0.flush)(lsn.get())).map_err(|cause| {
            let message = format!("cannot make the log durable up to position {}", lsn.get());
            Error::new(ErrorKind::Log, message).caused_by(cause)
        })
    }
}

impl PartialEq for Log {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Log {}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Log({:p})", Arc::as_ptr(&self.0).cast::<()>())
    }
}
