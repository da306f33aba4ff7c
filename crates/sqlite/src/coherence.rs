//! Deciding whether a file's pages in the pool are still what the file has.
//!
//! Writes through this VFS update the pages that they touch. Anybody else's write shows as a
//! [`Change`], and another SQLite's also as a new [`Version`]. Then all pages go, unless a checkpoint
//! accounts for every write. Our own changes of version are told from theirs by SQLite's locks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::detector::Change;
use crate::ffi::Code;
use crate::pages::Pages;
use crate::version::{Version, WalState};

/// So many changes under one version mean that a checkpoint or a copy is under way…
const REWRITE_AFTER: usize = 3;
/// …until the version changes, or the file has been left alone for so long.
const QUIET_PERIOD: Duration = Duration::from_millis(50);

/// How long pages are set aside for somebody else's checkpoint to finish.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(3);

/// A connection's means of looking at the file.
pub(crate) trait VersionSource {
    /// `None` if there is no telling.
    fn version(&self) -> Option<Version>;
    /// Whether every write to the file shows at once, as it may not on a network.
    fn is_local(&self) -> bool {
        true
    }
    /// Whether others write only by calls that the kernel counts. A store through a mapping is none.
    fn can_count_writes(&self) -> bool {
        true
    }
    /// The pages that checkpoints wrote between two states, if that took all of `writes` calls.
    fn backfilled_pages(
        &self,
        states: [WalState; 2],
        writes: u32,
        cached: &Pages,
    ) -> Result<Option<Vec<u32>>, Code>;
}

/// What is known of one file's pages.
#[derive(Default)]
pub(crate) struct Coherence {
    pub(crate) pages: Option<Arc<Pages>>,
    /// The version that the pages belong to.
    version: Option<Version>,
    /// Whether they were right when the file ceased to have versions, so that the next one will do.
    adopts_next_version: bool,
    /// How many changes were found under this version, and when the last one was.
    outside_writes: Option<(usize, Instant)>,
    /// The calls with which others have written the file under this version, if all were counted.
    counted_writes: Option<u32>,
    /// Since when the pages are set aside, because it is not yet known what those calls wrote.
    set_aside: Option<Instant>,
    /// Locks of ours that keep everybody else from writing the file.
    exclusive_locks: usize,
    /// Whether we hold the log's write lock, so that any new log is of our making.
    wal_writer: bool,
    /// Our connections that have the log's index mapped.
    mappings: usize,
    /// Pages that were dropped since the last [`take_invalidated`](Self::take_invalidated).
    invalidated: Option<Arc<Pages>>,
}

impl Coherence {
    /// Drops the pages if others may have written. False if a reader cannot use or load any now.
    pub(crate) fn apply(&mut self, change: Change) -> bool {
        if change != Change::None {
            self.invalidate();
        }
        if let Change::Written(_) = change {
            self.outside_writes =
                Some((self.outside_writes.map_or(1, |(count, _)| count + 1), Instant::now()));
        }
        change != Change::Unknown
    }

    /// Whether pages would only be dropped again, which searches the whole pool each time.
    pub(crate) fn is_being_rewritten(&self, now: impl FnOnce() -> Instant) -> bool {
        self.outside_writes
            .is_some_and(|(count, last)| count >= REWRITE_AFTER && now() < last + QUIET_PERIOD)
    }

    /// Drops what others may have written. False if a reader cannot use or load any pages now.
    ///
    /// `now` was taken before `change`, so that this has every write of the checkpoints in it.
    pub(crate) fn refresh(
        &mut self,
        now: Option<Version>,
        change: Change,
        source: &impl VersionSource,
    ) -> Result<bool, Code> {
        let is_quiet = |later: Option<Version>| {
            later == now && !matches!(later, Some(Version::Wal(state)) if state.is_backfilling)
        };
        if change != Change::None || self.set_aside.is_some() {
            self.counted_writes = match change {
                Change::None => self.counted_writes,
                Change::Written(Some(more)) => {
                    self.counted_writes.and_then(|it| it.checked_add(more))
                }
                _ => None,
            };
            let since = *self.set_aside.get_or_insert_with(Instant::now);
            // The stock VFS would not have made the call that failed, so it is not made again.
            if !self.follow_checkpoint(now, source).inspect_err(|_| self.invalidate())? {
                let may_be_explained = self.pages.is_some() && self.counted_writes.is_some();
                if may_be_explained
                    && !is_quiet(source.version())
                    && since.elapsed() < CHECKPOINT_WAIT
                {
                    return Ok(false);
                }
                self.invalidate();
                if !self.apply(change) {
                    return Ok(false);
                }
            }
        } else if let (Some(Version::Wal(old)), Some(Version::Wal(new))) = (self.version, now)
            && old.is_backfilled()
            && new.backfilled == 0
            && self.exclusive_locks == 0
            && source.is_local()
        {
            // Somebody has restarted the WAL, and the file is as it was.
            self.set_version(now);
        }
        let is_valid = self.validate(now);
        // A count that began in mid-checkpoint would leave room for other writes.
        if self.counted_writes.is_none() && is_valid && is_quiet(source.version()) {
            self.counted_writes = Some(0);
        }
        Ok(is_valid)
    }

    /// Drops just the pages that others' checkpoints wrote, if they were the only writers.
    fn follow_checkpoint(
        &mut self,
        now: Option<Version>,
        source: &impl VersionSource,
    ) -> Result<bool, Code> {
        let (Some(Version::Wal(old)), Some(Version::Wal(new)), Some(writes), Some(pages), 0) =
            (self.version, now, self.counted_writes, &self.pages, self.exclusive_locks)
        else {
            return Ok(false);
        };
        let written = source.backfilled_pages([old, new], writes, pages)?;
        // A restart meanwhile may have overwritten the list.
        let Some(written) = written.filter(|_| source.version() == now) else { return Ok(false) };
        let page_size = u64::from(new.page_size);
        if pages
            .discard_pages(&written, page_size, u64::from(new.database_pages) * page_size)
            .is_err()
        {
            return Ok(false);
        }
        self.set_version(now);
        (self.counted_writes, self.set_aside) = (Some(0), None);
        Ok(true)
    }

    pub(crate) fn has_wal_version(&self) -> bool {
        self.pages.is_some() && matches!(self.version, Some(Version::Wal(_)))
    }

    /// Whether the pages are known to be of this version.
    pub(crate) fn is_at(&self, version: Option<Version>) -> bool {
        self.set_aside.is_none() && self.version == version
    }

    /// Drops the pages if the version is not theirs. False if there is none.
    fn validate(&mut self, now: Option<Version>) -> bool {
        if self.exclusive_locks > 0 {
            return true;
        }
        if now.is_some() {
            self.compare(now);
        }
        now.is_some()
    }

    fn compare(&mut self, now: Option<Version>) {
        // A writer begins a new log only if the old one was all copied when it took its lock.
        if let (true, Some(Version::Wal(old)), Some(Version::Wal(new))) =
            (self.wal_writer, self.version, now)
            && old.salt != new.salt
        {
            self.set_version(Some(Version::Wal(WalState { backfilled: 0, ..new })));
        }
        let adopts = std::mem::take(&mut self.adopts_next_version);
        if !adopts && (now.is_none() || now != self.version) {
            self.invalidate();
        }
        self.set_version(now);
    }

    fn set_version(&mut self, now: Option<Version>) {
        if std::mem::replace(&mut self.version, now) != now {
            self.outside_writes = None;
        }
    }

    pub(crate) fn invalidate(&mut self) {
        self.invalidated = self.pages.take().or(self.invalidated.take());
        (self.counted_writes, self.set_aside) = (None, None);
    }

    fn stop_waiting(&mut self) {
        if self.set_aside.is_some() {
            self.invalidate();
        }
    }

    pub(crate) fn take_invalidated(&mut self) -> Option<Arc<Pages>> {
        self.invalidated.take()
    }

    /// We have taken the file's exclusive lock, or the checkpoint lock.
    pub(crate) fn begin_exclusive(&mut self, source: &impl VersionSource) {
        self.stop_waiting();
        if self.exclusive_locks == 0 {
            self.compare(source.version());
        }
        self.exclusive_locks += 1;
    }

    /// We are about to give that lock up.
    pub(crate) fn end_exclusive(&mut self, source: &impl VersionSource) {
        self.exclusive_locks -= 1;
        if self.exclusive_locks == 0 {
            self.set_version(source.version());
            self.adopts_next_version = self.version.is_none();
        }
    }

    /// We have taken the log's write lock, or are about to give it up.
    pub(crate) fn set_wal_writer(&mut self, wal_writer: bool, source: &impl VersionSource) {
        if !self.validate(source.version()) {
            self.set_version(None);
        }
        self.wal_writer = wal_writer;
    }

    pub(crate) fn begin_mapping(&mut self) {
        self.mappings += 1;
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.mappings > 0
    }

    /// Without our mapping, others may rebuild the index and count from zero again.
    pub(crate) fn end_mapping(&mut self, source: &impl VersionSource) {
        self.mappings -= 1;
        if self.mappings == 0 && self.exclusive_locks == 0 {
            self.stop_waiting();
            // No checkpoint can be under way if the WAL is backfilled.
            let now = source.version();
            self.adopts_next_version = matches!(now, Some(Version::Wal(state)) if state.is_backfilled())
                && self.validate(now);
            self.set_version(None);
        }
    }

    /// The last connection has closed. Pages that the next one would drop go now.
    pub(crate) fn close(&mut self) {
        if !matches!(self.version, Some(Version::Rollback(_))) {
            self.set_version(None);
            if !self.adopts_next_version {
                self.pages = None;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// A log's salt, its copied frames, and the file's time of change.
    struct Log(u32, u32, u64);

    impl VersionSource for Log {
        fn version(&self) -> Option<Version> {
            let (salt, backfilled) = ([self.0, 0], self.1);
            Some(Version::Wal(WalState { salt, backfilled, frames: 9, ..WalState::default() }))
        }

        fn backfilled_pages(
            &self,
            _: [WalState; 2],
            _: u32,
            _: &Pages,
        ) -> Result<Option<Vec<u32>>, Code> {
            Ok(None)
        }
    }

    const WRITTEN: Change = Change::Written(None);

    /// Whether pages loaded at `before` are kept at `after`.
    fn keeps(before: Log, between: impl Fn(&mut Coherence), after: Log) -> bool {
        let mut state = Coherence::default();
        state.begin_mapping();
        assert!(state.validate(before.version()));
        let pool = numapool::Pool::builder().size(1 << 20).build().unwrap();
        state.pages = Pages::attach(&pool, "db".as_ref()).map(Arc::new);
        between(&mut state);
        let change = if after.2 == before.2 { Change::None } else { WRITTEN };
        assert!(state.apply(change) && state.validate(after.version()));
        state.pages.is_some()
    }

    #[test]
    fn only_our_own_checkpoint_keeps_the_pages() {
        let ours = |state: &mut Coherence| {
            state.begin_exclusive(&Log(1, 3, 0));
            state.end_exclusive(&Log(1, 9, 0));
        };
        assert!(keeps(Log(1, 3, 0), ours, Log(1, 9, 0)));
        assert!(!keeps(Log(1, 0, 0), ours, Log(1, 9, 0)));
        assert!(!keeps(Log(1, 3, 0), |_| {}, Log(1, 9, 0)));
    }

    #[test]
    fn our_new_log_hides_no_checkpoint_before_or_after_it() {
        let restart = |backfilled| {
            move |state: &mut Coherence| {
                state.set_wal_writer(true, &Log(1, 9, 0));
                state.set_wal_writer(false, &Log(2, backfilled, 0));
            }
        };
        assert!(keeps(Log(1, 9, 0), restart(0), Log(2, 0, 0)));
        assert!(!keeps(Log(1, 3, 0), restart(0), Log(2, 0, 0)));
        assert!(!keeps(Log(1, 9, 0), restart(4), Log(2, 4, 0)));
        assert!(!keeps(Log(1, 9, 0), restart(0), Log(3, 0, 0)));
    }

    #[test]
    fn a_file_is_read_past_while_another_checkpoint_writes_it() {
        let (mut state, start) = (Coherence::default(), Instant::now());
        let mut is_being_rewritten_after = |change, backfilled| {
            assert!(state.apply(change) && state.validate(Log(1, backfilled, 0).version()));
            assert!(!state.is_being_rewritten(|| Instant::now() + QUIET_PERIOD));
            state.is_being_rewritten(|| start)
        };
        assert!(!is_being_rewritten_after(Change::None, 0));
        assert_eq!([0; 3].map(|it| is_being_rewritten_after(WRITTEN, it)), [false, false, true]);
        assert!(is_being_rewritten_after(Change::None, 0));
        assert!(!is_being_rewritten_after(WRITTEN, 9));
    }

    #[test]
    fn only_the_stat_counts_once_the_index_was_unmapped() {
        let unmap =
            |backfilled| move |state: &mut Coherence| state.end_mapping(&Log(1, backfilled, 5));
        assert!(keeps(Log(1, 9, 5), unmap(9), Log(0, 0, 5)));
        assert!(!keeps(Log(1, 9, 5), unmap(9), Log(1, 9, 6)));
        assert!(!keeps(Log(1, 3, 5), unmap(3), Log(1, 3, 5)));
        assert!(!keeps(Log(1, 3, 4), unmap(9), Log(1, 9, 5)));
    }
}
