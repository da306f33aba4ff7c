//! What all connections to one file share, and the list of such files.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use numapool::Pool;
use parking_lot::Mutex;

use crate::coherence::{Coherence, VersionSource};
use crate::detector::Detector;
use crate::inode::{Identity, Inode, Stat};
use crate::inotify::Inotify;
use crate::pages::Pages;

/// So many files keep their pages after their last connection has closed.
const CLOSED_FILES: usize = 64;

pub(crate) struct Database {
    invalidations: &'static AtomicU64,
    pool: &'static Pool,
    identity: Identity,
    state: Mutex<(Coherence, Detector)>,
}

impl Database {
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Coherence) -> T) -> T {
        self.detect(|state, _| change(state))
    }

    fn detect<T>(&self, change: impl FnOnce(&mut Coherence, &mut Detector) -> T) -> T {
        let mut locked = self.state.lock();
        let (state, detector) = &mut *locked;
        // Giving many frames back takes a while, so the last reference should go after the lock.
        let before = state.pages.clone();
        let outcome = change(state, detector);
        if state.take_invalidated() {
            self.invalidations.fetch_add(1, Ordering::Relaxed);
        }
        drop((locked, before));
        outcome
    }

    /// The pages, good for the transaction that the caller is in, which has just taken `seen`.
    pub(crate) fn pages(
        &self,
        source: &impl VersionSource,
        name: &Path,
        inode: &Inode,
        seen: Option<Stat>,
    ) -> Option<Arc<Pages>> {
        self.detect(|state, detector| {
            let is_known = state.apply(detector.check(inode, seen)) && state.validate(source);
            (is_known && !state.is_being_rewritten(Instant::now)).then_some(())?;
            if state.pages.is_none() {
                state.pages = Pages::attach(self.pool, name).map(Arc::new);
            }
            state.pages.clone()
        })
    }

    /// Drops the pages if others have written the file, and gives those that stay.
    pub(crate) fn check(&self, inode: &Inode, seen: Option<Stat>) -> Option<Arc<Pages>> {
        self.detect(|state, detector| {
            state.apply(detector.check(inode, seen));
            state.pages.clone()
        })
    }

    /// What is written from here to [`end_write`](Self::end_write) counts as ours.
    pub(crate) fn begin_write(&self, inode: &Inode) {
        self.detect(|state, detector| state.apply(detector.begin_write(inode)));
    }

    pub(crate) fn end_write(&self) {
        self.state.lock().1.end_write();
    }

    /// After the file was changed: removes what is affected, or failing that, everything.
    pub(crate) fn discard(&self, remove: impl FnOnce(&Pages) -> numapool::Result<()>) {
        let pages = self.state.lock().0.pages.clone();
        if pages.is_some_and(|pages| remove(&pages).is_err()) {
            self.update(Coherence::invalidate);
        }
    }
}

#[derive(Default)]
pub(crate) struct Databases {
    lists: Mutex<Lists>,
    inotify: Inotify,
    /// Times that a file's pages were dropped because they might be stale.
    pub(crate) invalidations: AtomicU64,
}

#[derive(Default)]
struct Lists {
    open: HashMap<Identity, Open>,
    /// Oldest first.
    closed: VecDeque<Arc<Database>>,
}

struct Open {
    database: Arc<Database>,
    /// A closed file has none, or deleting it would free no space.
    inode: Arc<Inode>,
    connections: usize,
}

impl Databases {
    /// `None` if `path` no longer leads to that file, or the process has no descriptor to spare.
    pub(crate) fn connect(
        &'static self,
        pool: &'static Pool,
        path: &Path,
        identity: Identity,
    ) -> Option<(Arc<Database>, Arc<Inode>)> {
        let Lists { open, closed } = &mut *self.lists.lock();
        let open = match open.entry(identity) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let inode = Arc::new(Inode::open(path, identity)?);
                let kept = closed.iter().position(|database| database.identity == identity);
                let database = kept.and_then(|index| closed.remove(index)).unwrap_or_else(|| {
                    let state = Mutex::new((Coherence::default(), Detector::new(&self.inotify)));
                    Arc::new(Database { invalidations: &self.invalidations, pool, identity, state })
                });
                entry.insert(Open { database, inode, connections: 0 })
            }
        };
        open.connections += 1;
        Some((open.database.clone(), open.inode.clone()))
    }

    pub(crate) fn disconnect(&self, database: &Arc<Database>) {
        let Lists { open, closed } = &mut *self.lists.lock();
        let Some(Open { connections, .. }) = open.get_mut(&database.identity) else { return };
        *connections -= 1;
        if *connections == 0 {
            open.remove(&database.identity);
            database.update(Coherence::close);
            if database.update(|state| state.pages.is_some()) {
                closed.push_back(database.clone());
                closed.drain(..closed.len().saturating_sub(CLOSED_FILES));
            }
        }
    }
}
