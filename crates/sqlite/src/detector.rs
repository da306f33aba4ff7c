//! Noticing others' writes to a file, whether or not they follow SQLite's protocol.
//!
//! A write changes the file's stamp, unless it falls in the tick of the one before. So while the
//! stamp is recent, a watch is asked too. Neither tells who wrote, so each write of ours is
//! enclosed: what came before it is noticed first, and only what comes during it is forgiven.

use std::time::Duration;

use crate::inode::{Inode, Stamp};
use crate::inotify::{Inotify, Watch};

/// How long a stamp counts as recent. That is longer than any file system's tick, and covers a
/// long write, which stamps the file as it begins and tells the watch as it ends.
const RECENT: Duration = Duration::from_secs(3);

/// What others have done to the file since the last look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finding {
    Unchanged,
    Changed,
    /// It may have changed, and may again without a sign.
    Unknown,
}

/// How the next write will show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Baseline {
    None,
    /// In the stamp.
    Settled(Stamp),
    /// In the stamp or the watch.
    Recent(Stamp),
    /// In the watch. A `stat` between our writes would make each of them update the inode.
    Written,
}

pub(crate) struct Detector {
    inotify: &'static Inotify,
    watch: Option<Watch>,
    baseline: Baseline,
    /// Writes of ours that are under way.
    writes: usize,
}

impl Detector {
    pub(crate) fn new(inotify: &'static Inotify) -> Self {
        Self { inotify, watch: None, baseline: Baseline::None, writes: 0 }
    }

    /// `seen` is a stamp that the caller has just taken, perhaps before a write of ours.
    pub(crate) fn look(&mut self, inode: &Inode, seen: Option<Stamp>) -> Finding {
        if self.writes > 0 {
            return if self.watch.is_some() { Finding::Unchanged } else { Finding::Unknown };
        }
        let before = self.baseline;
        let is_known = |&stamp: &Stamp| {
            before == Baseline::Settled(stamp) || before == Baseline::Recent(stamp)
        };
        let Some(stamp) = seen.filter(is_known).or_else(|| inode.stamp()) else {
            self.baseline = Baseline::None;
            return Finding::Unknown;
        };
        if before == Baseline::Settled(stamp) {
            return Finding::Unchanged;
        }
        // In this order, the watch has heard of every write that an old stamp could hide.
        let is_recent = stamp.age() <= RECENT;
        let is_quiet = self.poll();
        self.baseline = if is_recent && self.keep_watch(inode) {
            Baseline::Recent(stamp)
        } else if stamp.is_settled() {
            Baseline::Settled(stamp)
        } else {
            self.baseline = Baseline::None;
            return Finding::Unknown;
        };
        let is_same = before == Baseline::Written || before == Baseline::Recent(stamp);
        if is_quiet && is_same { Finding::Unchanged } else { Finding::Changed }
    }

    /// Comes before we write.
    pub(crate) fn begin_write(&mut self, inode: &Inode) -> Finding {
        let finding = if self.writes > 0 {
            Finding::Unchanged
        } else if self.baseline == Baseline::Written {
            if self.poll() { Finding::Unchanged } else { Finding::Changed }
        } else {
            self.keep_watch(inode);
            self.look(inode, None)
        };
        self.writes += 1;
        finding
    }

    pub(crate) fn end_write(&mut self) {
        self.writes -= 1;
        if self.writes == 0 {
            self.poll();
            self.baseline = if self.watch.is_some() { Baseline::Written } else { Baseline::None };
        }
    }

    /// Whether there is a watch from now on.
    fn keep_watch(&mut self, inode: &Inode) -> bool {
        if self.watch.is_none() {
            self.watch = self.inotify.watch(inode);
        }
        self.watch.is_some()
    }

    /// Whether a watch says that nobody wrote since the last poll.
    fn poll(&mut self) -> bool {
        let written = self.watch.as_ref().and_then(Watch::poll);
        if written.is_none() {
            self.watch = None;
        }
        written == Some(false)
    }
}
