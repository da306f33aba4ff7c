//! Everything that the cache knows of one open file.

use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;

use numapool_descriptor::LatchError;
use numapool_ids::{FileId, PageId};
use numapool_sync::{Deadline, Mutex, Watch};

use super::affinity::FileAffinity;
use super::extent::{Extent, Limit};
use super::ids::IdLease;
use super::recovery::Recovery;
use super::storage::Storage;
use super::sync::SyncState;
use super::transfers::Transfers;
use crate::error::{Error, ErrorCount, ErrorKind, Result};
use crate::summary::Summary;
use crate::wal::{Epoch, FileWal};

pub(crate) struct FileState {
    pub(crate) id: FileId,
    pub(crate) name: PathBuf,
    pub(crate) read_only: bool,
    /// For hits, which look at nothing else. Abandoning may leave pages that others hold.
    pub(crate) is_writable: std::sync::atomic::AtomicBool,
    pub(crate) storage: Storage,
    pub(crate) transfers: Arc<Transfers>,
    /// The blocks of frames in which it may have dirty pages.
    pub(crate) dirty_blocks: Summary,
    pub(crate) extent: Extent,
    pub(crate) sync: SyncState,
    pub(crate) wal: FileWal,
    pub(crate) recovery: Recovery,
    pub(crate) affinity: FileAffinity,
    pub(super) errors: ErrorCount,
    /// A stale handle finds no page, because its id is not reused while the handle lives.
    pub(super) _lease: IdLease,
}

impl FileState {
    /// The id of a page that may be loaded.
    #[inline]
    pub(crate) fn check_bounds(&self, number: u64) -> Result<PageId> {
        let limit = self.extent.limit();
        match PageId::new(self.id, number) {
            Some(page) if limit.admits(number) => Ok(page),
            _ => Err(self.out_of_bounds(number, limit)),
        }
    }

    #[cold]
    fn out_of_bounds(&self, number: u64, limit: Limit) -> Error {
        let Some(end) = limit.end() else { return self.closed().at_page(number) };
        let message = format!("past the end of the file, which ends before page {end}");
        self.error(ErrorKind::PastEnd, message).at_page(number)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.extent.is_closing() { Err(self.closed()) } else { Ok(()) }
    }

    /// For a task whose errand may hang with the store: fails once the file is abandoned, and has
    /// `waker` woken for that.
    pub(crate) fn watch_for_abandon(&self, waker: &Waker) -> Result<Watch> {
        self.extent.watch_for_abandon(waker).ok_or_else(|| self.closed())
    }

    /// Awaits `errand`, or drops it and fails once the file is abandoned.
    pub(crate) async fn unless_abandoned<T>(
        &self,
        errand: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (mut errand, mut _watch) = (pin!(errand), None);
        poll_fn(|context| {
            let polled = errand.as_mut().poll(context);
            if polled.is_pending() {
                _watch = Some(self.watch_for_abandon(context.waker())?);
            }
            polled
        })
        .await
    }

    fn closed(&self) -> Error {
        self.error(ErrorKind::Closed, "the file is closed")
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.read_only {
            true => Err(self.error(ErrorKind::ReadOnly, "the file is open for reading only")),
            false => Ok(()),
        }
    }

    /// Fails unless the file is open for writing, and its store has lost nothing.
    pub(crate) fn check_usable(&self) -> Result<()> {
        self.check_open().and(self.check_writable()).and(self.sync.check())
    }

    /// Passes on the `outcome` of reading a page from the store.
    #[inline(always)]
    pub(crate) fn verify_read(&self, number: u64, outcome: Result<()>) -> Result<()> {
        self.check_read().and(outcome).map_err(|error| self.failed(error.at_page(number)))
    }

    /// For the end of a read. A sync that failed meanwhile may have dropped what it was to find.
    #[inline]
    pub(crate) fn check_read(&self) -> Result<()> {
        if self.extent.is_abandoned() { self.check_open() } else { self.sync.check() }
    }

    pub(crate) fn lock_for_resize(&self) -> Result<impl Sized> {
        self.lock(&self.extent.resize_lock)
    }

    pub(crate) fn lock_for_close(&self) -> Result<impl Sized> {
        self.lock(&self.extent.close_lock)
    }

    pub(crate) fn try_lock_for_close(&self) -> Option<impl Sized> {
        self.extent.close_lock.lock_until(Deadline::NOW)
    }

    pub(crate) fn begin_close(&self) -> Result<()> {
        self.lock_for_resize().map(|_between_resizes| self.extent.begin_close())
    }

    /// Does nothing unless the close has begun: until then the limit may be a truncation's.
    pub(crate) fn cancel_close(&self) {
        if self.extent.is_closing() {
            self.extent.cancel_close();
        }
    }

    /// The holder may be waiting for one timeout itself, and must be the first to give up.
    fn lock<'l>(&self, lock: &'l Mutex<()>) -> Result<impl Sized + use<'l>> {
        let deadline = Deadline::after(self.transfers.timeout().saturating_mul(2));
        lock.lock_until(deadline).ok_or_else(|| self.stalled())
    }

    pub(crate) fn without_store(&self) -> Error {
        self.error(ErrorKind::Config, "the file has no store to read the page from")
    }

    pub(crate) fn stalled(&self) -> Error {
        Error::stalled().in_file(&self.name)
    }

    /// For the checkpoint that began `epoch` and saved every dirty page: checks that the file lacks
    /// no other change.
    pub(crate) fn verify(&self, epoch: Epoch) -> Result<()> {
        let stored = if self.read_only { Ok(()) } else { self.storage.verify() };
        let stored = stored.or_else(|error| {
            // A file that was closed or removed meanwhile is anybody's to change.
            let _settled = (self.extent.is_closing() && !self.extent.is_abandoned())
                .then(|| self.lock_for_close());
            if self.extent.is_closed() || self.extent.is_abandoned() {
                Ok(())
            } else {
                Err(self.failed(error))
            }
        });
        stored.and(self.check_recovered(epoch))
    }

    pub(crate) fn check_recovered(&self, epoch: Epoch) -> Result<()> {
        self.recovery.check(epoch).map_err(|error| error.in_file(&self.name))
    }

    /// Why the file needs recovery, if it does.
    pub(crate) fn check_lossless(&self) -> Result<()> {
        self.sync.check()?;
        self.recovery.pending().map_or(Ok(()), |error| Err(error.in_file(&self.name)))
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::new(kind, message).in_file(&self.name)
    }

    /// Counts a failure of the store, the codec or the log, and names the file in it.
    pub(crate) fn failed(&self, error: Error) -> Error {
        self.errors.add(error.in_file(&self.name))
    }

    pub(crate) fn latch_error(&self, error: LatchError, number: u64) -> Error {
        let (kind, message) = match error {
            LatchError::HeldByCaller => (
                ErrorKind::Deadlock,
                "this thread holds a guard on the page, and would wait for itself",
            ),
            LatchError::Poisoned => (
                ErrorKind::Poisoned,
                "a thread panicked while changing the page, or changed it without a log position; \
                 overwrite it",
            ),
            LatchError::TooManyHolders => {
                (ErrorKind::Limit, "the page has as many guards or pins as can be counted")
            }
            _ => (ErrorKind::Timeout, "gave up waiting for others to release the page"),
        };
        self.error(kind, message).at_page(number)
    }
}
