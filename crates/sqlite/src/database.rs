//! What all connections to one file share, and the list of such files.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use numapool::Pool;
use parking_lot::Mutex;

use crate::coherence::{Coherence, Probe};
use crate::pages::Pages;
use crate::process::Process;
use crate::version::Identity;

/// So many files keep their pages after their last connection has closed.
const CLOSED_FILES: usize = 64;

pub(crate) type State = Coherence<Arc<Pages>>;

pub(crate) struct Database {
    pub(crate) process: &'static Process,
    pool: &'static Pool,
    identity: Identity,
    state: Mutex<State>,
}

impl Database {
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        // Giving many frames back takes a while, so the last reference should go after the lock.
        let before = state.pages.clone();
        let outcome = change(&mut state);
        if state.take_dropped() {
            self.process.invalidations.fetch_add(1, Ordering::Relaxed);
        }
        drop((state, before));
        outcome
    }

    /// The pages, good for the transaction that the caller is in.
    pub(crate) fn pages(&self, probe: &impl Probe, name: &Path) -> Option<Arc<Pages>> {
        self.update(|state| {
            state.validate(probe).then_some(())?;
            if state.pages.is_none() {
                state.pages = Pages::attach(self.pool, name).map(Arc::new);
            }
            state.pages.clone()
        })
    }

    /// After the file was changed: removes what is affected, or failing that, everything.
    pub(crate) fn forget(&self, remove: impl FnOnce(&Pages) -> numapool::Result<()>) {
        let pages = self.state.lock().pages.clone();
        if pages.is_some_and(|pages| remove(&pages).is_err()) {
            self.update(State::drop_pages);
        }
    }
}

#[derive(Default)]
pub(crate) struct Databases(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    /// With the number of their connections.
    open: HashMap<Identity, (Arc<Database>, usize)>,
    /// Oldest first.
    closed: VecDeque<Arc<Database>>,
}

impl Databases {
    pub(crate) fn connect(
        &self,
        process: &'static Process,
        pool: &'static Pool,
        identity: Identity,
    ) -> Arc<Database> {
        let Lists { open, closed } = &mut *self.0.lock();
        let (database, connections) = open.entry(identity).or_insert_with(|| {
            let kept = closed.iter().position(|database| database.identity == identity);
            let new =
                || Arc::new(Database { process, pool, identity, state: Mutex::new(State::new()) });
            (kept.and_then(|index| closed.remove(index)).unwrap_or_else(new), 0)
        });
        *connections += 1;
        database.clone()
    }

    pub(crate) fn disconnect(&self, database: &Arc<Database>) {
        let Lists { open, closed } = &mut *self.0.lock();
        let Some((_, connections)) = open.get_mut(&database.identity) else { return };
        *connections -= 1;
        if *connections == 0 {
            open.remove(&database.identity);
            database.update(State::close);
            if database.update(|state| state.pages.is_some()) {
                closed.push_back(database.clone());
                closed.drain(..closed.len().saturating_sub(CLOSED_FILES));
            }
        }
    }
}
