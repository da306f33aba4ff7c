//! Which node a file's pages should go to.

// Plain std atomics: these are hints, and no protocol rests on them.
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use numapool_allocator::Wish;
use numapool_ids::NodeRank;
use numapool_sync::Mutex;

use crate::Cache;
use crate::file::FileState;

/// Where pages should go when they are loaded. A page that is in the cache does not move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// Wherever the balancer says.
    #[default]
    Balanced,
    /// Home, while only one node uses the file and it fits there. Otherwise balanced.
    Auto,
    /// To the node of the thread that asks.
    Local,
    /// To this node.
    Node(NodeRank),
    /// Evenly over all nodes.
    Spread,
}

const NOBODY: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

/// Balancing rounds after which a node that has not missed no longer counts as a user.
const MEMORY: u32 = 50;

/// The nodes that miss on a file. Misses write here at most twice in a round.
pub(crate) struct Users {
    this_round: AtomicU32,
    /// The node that keeps the file at home.
    home: AtomicU32,
    lately: Mutex<Lately>,
}

impl Default for Users {
    fn default() -> Self {
        let lately = Mutex::new(Lately { user: NOBODY, quiet: 0, shared_for: 0 });
        Self { this_round: NOBODY.into(), home: NOBODY.into(), lately }
    }
}

struct Lately {
    user: u32,
    /// Rounds since the last miss.
    quiet: u32,
    /// Rounds for which the file still counts as shared.
    shared_for: u32,
}

impl Lately {
    /// Takes in a round, and gives the file's user, `SEVERAL` or `NOBODY`.
    fn observe(&mut self, seen: u32) -> u32 {
        self.shared_for = self.shared_for.saturating_sub(1);
        self.quiet = if seen == NOBODY { self.quiet.saturating_add(1) } else { 0 };
        if self.quiet >= MEMORY {
            self.user = NOBODY;
        } else if seen != NOBODY {
            if seen == SEVERAL || (self.user != NOBODY && self.user != seen) {
                self.shared_for = MEMORY;
            }
            self.user = seen;
        }
        if self.shared_for > 0 { SEVERAL } else { self.user }
    }
}

impl FileState {
    /// Where a page goes that `node` misses on.
    #[inline]
    pub(crate) fn wish(&self, affinity: Affinity, node: NodeRank) -> Wish {
        let users = &self.users;
        let seen = users.this_round.load(Relaxed);
        if seen != node.get() && seen != SEVERAL {
            users.this_round.store(if seen == NOBODY { node.get() } else { SEVERAL }, Relaxed);
        }
        match affinity {
            Affinity::Auto if users.home.load(Relaxed) == node.get() => Wish::Node(node),
            Affinity::Auto | Affinity::Balanced => Wish::Balanced,
            Affinity::Local => Wish::Node(node),
            Affinity::Node(node) => Wish::Node(node),
            Affinity::Spread => Wish::Spread,
        }
    }
}

impl Cache {
    /// A node keeps its own files at home only if they fit there together, beside its part of the
    /// shared ones: files that each fit could otherwise evict each other while other nodes idle.
    pub(crate) fn review_affinities(&self) {
        let nodes = self.workers.nodes();
        if nodes < 2 {
            return;
        }
        let files = self.files.open_files();
        let observe = |file: &std::sync::Arc<FileState>| {
            file.users.lately.lock().observe(file.users.this_round.swap(NOBODY, Relaxed))
        };
        let users: Vec<_> = files.iter().map(observe).collect();

        let (mut wanted, mut shared, mut room) = (vec![0; nodes], 0, vec![0; nodes]);
        for (file, &user) in files.iter().zip(&users) {
            match wanted.get_mut(user as usize) {
                Some(wanted) => *wanted += file.pages.load(Relaxed),
                None if user == SEVERAL => shared += file.pages.load(Relaxed),
                None => {}
            }
        }
        for partition in &self.partitions {
            room[partition.node.index()] += partition.cold.len() as u64;
        }
        // Empty frames anywhere go before any eviction.
        let full = self.partition_ids().all(|id| self.allocator.partition(id).empty == 0);
        for (file, user) in files.iter().zip(users) {
            let fits = |wanted: &u64| wanted + shared / nodes as u64 <= room[user as usize];
            let home =
                if full && wanted.get(user as usize).is_some_and(fits) { user } else { NOBODY };
            if file.users.home.load(Relaxed) != home {
                file.users.home.store(home, Relaxed);
            }
        }
    }
}
