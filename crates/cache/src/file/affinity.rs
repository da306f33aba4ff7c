//! Which node a file's pages should go to.

// Plain std atomics: these are hints, and no protocol rests on them.
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use numapool_allocator::Wish;
use numapool_ids::NodeRank;
use numapool_sync::Mutex;

/// Where pages should go when they are loaded. Under `Local`, `Node` and `Spread` they stay there.
/// Under the others they may move to the threads that use them.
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
    /// To this node at first.
    StartOn(NodeRank),
    /// Evenly over all nodes.
    Spread,
}

impl Affinity {
    /// Whether it says where pages belong, so that they are not moved.
    pub(crate) fn is_explicit(self) -> bool {
        matches!(self, Self::Local | Self::Node(_) | Self::Spread)
    }
}

const NOBODY: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

/// Balancing rounds after which a node that has not missed no longer counts as a user.
const RECENT_ROUNDS: u32 = 50;

/// Where one file's pages go, and which nodes miss on it. Misses write here at most twice in a round.
pub(crate) struct FileAffinity {
    /// What the file was opened with.
    pub(crate) setting: Affinity,
    this_round: AtomicU32,
    /// The node that keeps the file at home.
    home: AtomicU32,
    recent: Mutex<RecentUse>,
}

struct RecentUse {
    user: u32,
    /// Rounds since the last miss.
    quiet: u32,
    /// Rounds for which the file still counts as shared.
    shared_for: u32,
}

impl RecentUse {
    /// Takes in a round, and gives the file's user, `SEVERAL` or `NOBODY`.
    fn observe(&mut self, seen: u32) -> u32 {
        self.shared_for = self.shared_for.saturating_sub(1);
        self.quiet = if seen == NOBODY { self.quiet.saturating_add(1) } else { 0 };
        if self.quiet >= RECENT_ROUNDS {
            self.user = NOBODY;
        } else if seen != NOBODY {
            if seen == SEVERAL || (self.user != NOBODY && self.user != seen) {
                self.shared_for = RECENT_ROUNDS;
            }
            self.user = seen;
        }
        if self.shared_for > 0 { SEVERAL } else { self.user }
    }
}

impl FileAffinity {
    pub(super) fn new(setting: Affinity) -> Self {
        let recent = Mutex::new(RecentUse { user: NOBODY, quiet: 0, shared_for: 0 });
        Self { setting, this_round: NOBODY.into(), home: NOBODY.into(), recent }
    }

    /// Where a page goes that `node` misses on.
    #[inline]
    pub(crate) fn wish(&self, affinity: Affinity, node: NodeRank) -> Wish {
        let seen = self.this_round.load(Relaxed);
        if seen != node.get() && seen != SEVERAL {
            self.this_round.store(if seen == NOBODY { node.get() } else { SEVERAL }, Relaxed);
        }
        match affinity {
            Affinity::Auto if self.home.load(Relaxed) == node.get() => Wish::Node(node),
            Affinity::Auto | Affinity::Balanced => Wish::Balanced,
            Affinity::Local => Wish::Node(node),
            Affinity::Node(node) | Affinity::StartOn(node) => Wish::Node(node),
            Affinity::Spread => Wish::Spread,
        }
    }

    /// One balancing round for `files`, each with its pages. `room` is each node's frames.
    ///
    /// A node keeps its own files at home only if they fit there together, beside its part of the
    /// shared ones: files that each fit could otherwise evict each other while other nodes idle.
    pub(super) fn review(files: &[(&Self, u64)], room: &[u64], pool_is_full: bool) {
        let observe =
            |file: &Self| file.recent.lock().observe(file.this_round.swap(NOBODY, Relaxed));
        let users: Vec<_> = files.iter().map(|(file, _)| observe(file)).collect();
        let (mut wanted, mut shared) = (vec![0; room.len()], 0);
        for (&(_, pages), &user) in files.iter().zip(&users) {
            match wanted.get_mut(user as usize) {
                Some(wanted) => *wanted += pages,
                None if user == SEVERAL => shared += pages,
                None => {}
            }
        }
        for ((file, _), user) in files.iter().zip(users) {
            let fits = |wanted: &u64| wanted + shared / room.len() as u64 <= room[user as usize];
            // Empty frames anywhere go before any eviction.
            let stays_home = pool_is_full && wanted.get(user as usize).is_some_and(fits);
            let home = if stays_home { user } else { NOBODY };
            if file.home.load(Relaxed) != home {
                file.home.store(home, Relaxed);
            }
        }
    }
}
