//! Noticing others' writes to a file, whether or not they follow SQLite's protocol.
//!
//! A write changes the file's stat, unless it falls in the tick of the one before. So while the
//! stat is recent, a watch is asked too. Neither tells who wrote, so each write of ours is
//! enclosed: what came before it is noticed first, and only what comes during it is forgiven.

use std::path::Path;
use std::time::Duration;

use crate::inode::{Inode, Stat};
use crate::inotify::{Inotify, Watch, Writes};

/// How long a stat counts as recent. That is longer than any file system's tick, and covers a
/// long write, which sets the file's time as it begins and tells the watch as it ends.
const RECENT: Duration = Duration::from_secs(3);

/// Counting slows every write in the file's directory a little. So it stops after so many commits
/// of our own, until somebody else is seen to write.
const COUNTED_COMMITS: u32 = 64;

/// What others have done to the file since the last look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    None,
    /// With the number of calls that wrote, if they were counted.
    Written(Option<u32>),
    /// It may have changed, and may again without a sign.
    Unknown,
}

/// What a reader found before it took the lock that all readers share, so as to make no system
/// call under it.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    stat: Stat,
    is_drained: bool,
}

impl Sample {
    pub(crate) fn take(stat: Stat, inotify: &Inotify) -> Self {
        Self { stat, is_drained: stat.age() <= RECENT && inotify.is_drained() }
    }
}

/// How the next write will show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Baseline {
    None,
    /// In the stat.
    Settled(Stat),
    /// In the stat or the watch.
    Recent(Stat),
    /// In the watch. A `stat` between our writes would make each of them update the inode.
    OwnWrite,
}

pub(crate) struct Detector {
    inotify: &'static Inotify,
    watch: Option<Watch>,
    baseline: Baseline,
    /// Writes of ours that are under way.
    writes: usize,
    is_counting: bool,
    commits_to_count: u32,
}

impl Detector {
    pub(crate) fn new(inotify: &'static Inotify) -> Self {
        Self {
            inotify,
            watch: None,
            baseline: Baseline::None,
            writes: 0,
            is_counting: false,
            commits_to_count: COUNTED_COMMITS,
        }
    }

    /// Whether `sample` shows that a [`check`](Self::check) at its time would have found nothing.
    pub(crate) fn is_unchanged(&self, Sample { stat, is_drained }: Sample) -> bool {
        let is_quiet = || is_drained && self.watch.as_ref().is_some_and(Watch::has_heard_nothing);
        self.writes == 0
            && (self.baseline == Baseline::Settled(stat)
                || self.baseline == Baseline::Recent(stat) && is_quiet())
    }

    pub(crate) fn check(&mut self, inode: &Inode) -> Change {
        if self.writes > 0 {
            return if self.watch.is_some() { Change::None } else { Change::Unknown };
        }
        let before = self.baseline;
        let Some(stat) = inode.stat() else {
            self.baseline = Baseline::None;
            return Change::Unknown;
        };
        if before == Baseline::Settled(stat) {
            return Change::None;
        }
        // In this order, the watch has heard of every write that an old stat could hide.
        let is_recent = stat.age() <= RECENT;
        let Writes { any, count } = self.poll();
        self.baseline = if is_recent && self.keep_watch(inode) {
            Baseline::Recent(stat)
        } else if stat.is_settled() {
            Baseline::Settled(stat)
        } else {
            self.baseline = Baseline::None;
            return Change::Unknown;
        };
        let is_same = before == Baseline::OwnWrite || before == Baseline::Recent(stat);
        if is_same && !any {
            return Change::None;
        }
        Change::Written(count.filter(|_| stat.links == 1 && before != Baseline::None))
    }

    pub(crate) fn should_start_counting(&self) -> bool {
        !self.is_counting && self.commits_to_count > 0
    }

    /// As [`check`](Self::check), and has later writes counted if that is worth its cost.
    pub(crate) fn check_and_count(&mut self, inode: &Inode, path: &Path) -> Change {
        if !self.should_start_counting() {
            return self.check(inode);
        }
        self.keep_watch(inode);
        self.watch.iter().for_each(|watch| watch.start_counting(path));
        self.is_counting = true;
        match self.check(inode) {
            Change::Written(_) => Change::Written(None),
            change => change,
        }
    }

    /// Somebody else has written while we had the WAL open.
    pub(crate) fn note_outside_writer(&mut self) {
        self.commits_to_count = u32::MAX;
    }

    /// We have begun a transaction that writes the WAL.
    pub(crate) fn note_commit(&mut self) {
        self.commits_to_count = self.commits_to_count.saturating_sub(1);
        if self.commits_to_count == 0 {
            self.stop_counting();
        }
    }

    pub(crate) fn stop_counting(&mut self) {
        if std::mem::take(&mut self.is_counting) {
            self.watch.iter().for_each(Watch::stop_counting);
        }
    }

    /// As [`check`](Self::check) without a `stat`, if we were the last to write.
    pub(crate) fn check_since_own_write(&mut self) -> Option<Change> {
        let applies = self.writes == 0 && self.baseline == Baseline::OwnWrite;
        applies.then(|| if self.poll().any { Change::Written(None) } else { Change::None })
    }

    /// Comes before we write.
    pub(crate) fn begin_write(&mut self, inode: &Inode) -> Change {
        let change = match self.check_since_own_write() {
            Some(change) => change,
            None if self.writes > 0 => Change::None,
            None => {
                self.keep_watch(inode);
                self.check(inode)
            }
        };
        self.writes += 1;
        change
    }

    pub(crate) fn end_write(&mut self) {
        self.writes -= 1;
        if self.writes == 0 {
            self.poll();
            self.baseline = if self.watch.is_some() { Baseline::OwnWrite } else { Baseline::None };
        }
    }

    /// Takes the stat that our writes left, before anybody else's can be mistaken for it.
    pub(crate) fn end_exclusive(&mut self, inode: &Inode) -> Change {
        let is_ours = self.writes == 0 && self.baseline == Baseline::OwnWrite;
        let Some(stat) = is_ours.then(|| inode.stat()).flatten() else { return self.check(inode) };
        // What the watch has heard since our write can wait, as the next look will ask it.
        self.baseline = Baseline::Recent(stat);
        Change::None
    }

    /// Whether there is a watch from now on.
    fn keep_watch(&mut self, inode: &Inode) -> bool {
        if self.watch.is_none() {
            self.watch = self.inotify.watch(inode);
        }
        self.watch.is_some()
    }

    /// Without a watch, anybody may have written.
    fn poll(&mut self) -> Writes {
        self.watch.as_ref().and_then(Watch::poll).unwrap_or_else(|| {
            self.is_counting &= self.watch.take().is_none();
            Writes { any: true, count: None }
        })
    }
}
