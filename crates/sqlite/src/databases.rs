//! The process's list of database files, by which connections to one file find each other.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use numapool::Pool;
use parking_lot::Mutex;

use crate::coherence::Coherence;
use crate::database::Database;
use crate::inode::{Identity, Inode};
use crate::inotify::Inotify;

/// So many files keep their pages after their last connection has closed.
const CLOSED_FILES: usize = 64;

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
                    Arc::new(Database::new(pool, identity, &self.inotify, &self.invalidations))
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
            database.wal.clear();
            database.update(Coherence::close);
            if database.update(|state| state.pages.is_some()) {
                closed.push_back(database.clone());
                closed.drain(..closed.len().saturating_sub(CLOSED_FILES));
            }
        }
    }
}
