//! What all connections to one file share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use numapool::Pool;
use numapool_sync::Mutex;

use crate::coherence::{Coherence, VersionSource};
use crate::detector::{Change, Detector, Sample};
use crate::ffi::Code;
use crate::inode::{Identity, Inode, Stat};
use crate::inotify::Inotify;
use crate::pages::Pages;
use crate::version::Version;
use crate::wal::WalCache;

pub(crate) struct Database {
    pub(crate) identity: Identity,
    pub(crate) pool: &'static Pool,
    pub(crate) wal: WalCache,
    pub(crate) inotify: &'static Inotify,
    invalidations: &'static AtomicU64,
    state: Mutex<(Coherence, Detector)>,
}

impl Database {
    pub(crate) fn new(
        pool: &'static Pool,
        identity: Identity,
        inotify: &'static Inotify,
        invalidations: &'static AtomicU64,
    ) -> Self {
        let state = Mutex::new((Coherence::default(), Detector::new(inotify)));
        Self { identity, pool, wal: WalCache::new(inotify), inotify, invalidations, state }
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Coherence) -> T) -> T {
        self.detect(|state, _| change(state))
    }

    fn detect<T>(&self, change: impl FnOnce(&mut Coherence, &mut Detector) -> T) -> T {
        let mut locked = self.state.lock();
        let (state, detector) = &mut *locked;
        let outcome = change(state, detector);
        // Giving many frames back takes a while, so it waits until the lock is free.
        let invalidated = state.take_invalidated();
        drop(locked);
        if invalidated.is_some() {
            self.invalidations.fetch_add(1, Ordering::Relaxed);
        }
        outcome
    }

    /// The pages, good for the transaction that the caller is in, which may have just taken `seen`.
    pub(crate) fn pages(
        &self,
        source: &impl VersionSource,
        name: &Path,
        inode: &Inode,
        seen: Option<Stat>,
    ) -> Result<Option<Arc<Pages>>, Code> {
        let sample = seen.or_else(|| inode.stat()).map(|stat| Sample::take(stat, self.inotify));
        self.detect(|state, detector| {
            let now = source.version();
            let counts = matches!(now, Some(Version::Wal(_))) && source.can_count_writes();
            // The sample is older than the version, so it says nothing about a new one.
            let is_current = state.is_at(now) && sample.is_some_and(|it| detector.is_unchanged(it));
            let change = if counts && (!is_current || detector.should_start_counting()) {
                detector.check_and_count(inode, name)
            } else if is_current {
                Change::None
            } else {
                detector.check(inode)
            };
            if matches!(change, Change::Written(_)) && state.has_wal_version() {
                detector.note_outside_writer();
            }
            if !state.refresh(now, change, source)? || state.is_being_rewritten(Instant::now) {
                return Ok(None);
            }
            if state.pages.is_none() {
                state.pages = Pages::attach(self.pool, name).map(Arc::new);
            }
            Ok(state.pages.clone())
        })
    }

    /// A cheaper [`pages`](Self::pages) for a caller that has just written and still has the
    /// exclusive lock. `None` if it cannot tell.
    pub(crate) fn pages_between_writes(&self) -> Option<Arc<Pages>> {
        self.detect(|state, detector| {
            state.apply(detector.check_since_own_write()?);
            state.pages.clone()
        })
    }

    /// Whether these are still the file's pages.
    pub(crate) fn has(&self, pages: &Arc<Pages>) -> bool {
        self.state.lock().0.pages.as_ref().is_some_and(|ours| Arc::ptr_eq(ours, pages))
    }

    /// We have taken the WAL's write lock, or are about to give it up.
    pub(crate) fn set_wal_writer(&self, held: bool, source: &impl VersionSource) {
        self.detect(|state, detector| {
            state.set_wal_writer(held, source);
            if held {
                detector.note_commit();
            }
        });
    }

    /// A connection is about to unmap the WAL's index.
    pub(crate) fn end_mapping(&self, source: &impl VersionSource) {
        self.detect(|state, detector| {
            state.end_mapping(source);
            // The next connection makes the index anew, which would look like a copy over it.
            if !state.is_mapped() {
                detector.stop_counting();
            }
        });
    }

    /// We are about to give up the file's exclusive lock, or the checkpoint lock.
    pub(crate) fn end_exclusive(&self, source: &impl VersionSource, inode: &Inode) {
        self.detect(|state, detector| {
            state.apply(detector.end_exclusive(inode));
            state.end_exclusive(source);
        });
    }

    /// What is written from here to [`end_write`](Self::end_write) counts as ours.
    pub(crate) fn begin_write(&self, inode: &Inode) {
        self.detect(|state, detector| state.apply(detector.begin_write(inode)));
    }

    pub(crate) fn end_write(&self) {
        self.state.lock().1.end_write();
    }

    /// Repeats in the pool a change that was just made to the file, or else drops all pages.
    pub(crate) fn mirror(&self, change: impl FnOnce(&Pages) -> numapool::Result<()>) {
        let pages = self.state.lock().0.pages.clone();
        if pages.is_some_and(|pages| change(&pages).is_err()) {
            self.update(Coherence::invalidate);
        }
    }
}
