//! Deciding whether a file's pages in the pool are still what the file has.
//!
//! Writes through this VFS remove the pages that they touch. Anybody else's write shows as a
//! [`Finding`], and another SQLite's also as a new [`Version`], and then all pages go. So our own
//! changes of version must be told apart from theirs, and SQLite's locks do that.

use std::time::{Duration, Instant};

use crate::detector::Finding;
use crate::version::Version;

/// So many changes under one version mean that a checkpoint or a copy is under way…
const CHURN: usize = 3;
/// …until the version changes, or the file has been left alone for so long.
const LULL: Duration = Duration::from_millis(50);

/// A connection's means of looking at the file.
pub(crate) trait Probe {
    /// `None` if there is no telling.
    fn version(&self) -> Option<Version>;
    /// Whether the log has nothing left for a checkpoint to copy.
    fn is_log_drained(&self) -> bool;
}

/// What is known of one file's pages `P`.
pub(crate) struct Coherence<P> {
    pub(crate) pages: Option<P>,
    /// The version that the pages belong to.
    version: Option<Version>,
    /// Whether they were right when the file ceased to have versions, so that the next one will do.
    resting: bool,
    /// How many changes were found under this version, and when the last one was.
    churn: Option<(usize, Instant)>,
    /// Locks of ours that keep everybody else from writing the file.
    guards: usize,
    /// Whether we hold the log's write lock, so that any new log is of our making.
    logging: bool,
    /// Our connections that have the log's index mapped.
    mappings: usize,
    /// Whether pages were dropped since the last [`take_dropped`](Self::take_dropped).
    dropped: bool,
}

impl<P> Coherence<P> {
    pub(crate) fn new() -> Self {
        Self {
            pages: None,
            version: None,
            resting: false,
            churn: None,
            guards: 0,
            logging: false,
            mappings: 0,
            dropped: false,
        }
    }

    /// Drops the pages if others may have written. False if a reader cannot use or load any now.
    pub(crate) fn heed(&mut self, finding: Finding) -> bool {
        if finding != Finding::Unchanged {
            self.drop_pages();
        }
        if finding == Finding::Changed {
            self.churn = Some((self.churn.map_or(1, |(count, _)| count + 1), Instant::now()));
        }
        finding != Finding::Unknown
    }

    /// Whether pages would only be dropped again, which searches the whole pool each time.
    pub(crate) fn is_churning(&self, now: impl FnOnce() -> Instant) -> bool {
        self.churn.is_some_and(|(count, last)| count >= CHURN && now() < last + LULL)
    }

    /// Drops the pages if the version is not theirs. False if a reader cannot use or load any now.
    pub(crate) fn validate(&mut self, probe: &impl Probe) -> bool {
        if self.guards > 0 {
            return true;
        }
        let now = probe.version();
        if now.is_some() {
            self.compare(now);
        }
        now.is_some()
    }

    fn compare(&mut self, now: Option<Version>) {
        // A writer begins a new log only if the old one was all copied when it took its lock.
        if let (true, Some(Version::Logged { salt: old, .. }), Some(Version::Logged { salt, .. })) =
            (self.logging, self.version, now)
            && old != salt
        {
            self.set_version(Some(Version::Logged { salt, copied: 0 }));
        }
        let rested = std::mem::take(&mut self.resting);
        if !rested && (now.is_none() || now != self.version) {
            self.drop_pages();
        }
        self.set_version(now);
    }

    fn set_version(&mut self, now: Option<Version>) {
        if std::mem::replace(&mut self.version, now) != now {
            self.churn = None;
        }
    }

    pub(crate) fn drop_pages(&mut self) {
        self.dropped |= self.pages.take().is_some();
    }

    pub(crate) fn take_dropped(&mut self) -> bool {
        std::mem::take(&mut self.dropped)
    }

    /// We have taken the file's exclusive lock, or the checkpoint lock.
    pub(crate) fn begin_guard(&mut self, probe: &impl Probe) {
        if self.guards == 0 {
            self.compare(probe.version());
        }
        self.guards += 1;
    }

    /// We are about to give that lock up.
    pub(crate) fn end_guard(&mut self, probe: &impl Probe) {
        self.guards -= 1;
        if self.guards == 0 {
            self.set_version(probe.version());
            self.resting = self.version.is_none();
        }
    }

    /// We have taken the log's write lock, or are about to give it up.
    pub(crate) fn set_logging(&mut self, logging: bool, probe: &impl Probe) {
        if !self.validate(probe) {
            self.set_version(None);
        }
        self.logging = logging;
    }

    pub(crate) fn begin_mapping(&mut self) {
        self.mappings += 1;
    }

    /// Without our mapping, others may rebuild the index and count from zero again.
    pub(crate) fn end_mapping(&mut self, probe: &impl Probe) {
        self.mappings -= 1;
        if self.mappings == 0 && self.guards == 0 {
            // No checkpoint can be under way if the log is drained.
            self.resting = probe.is_log_drained() && self.validate(probe);
            self.set_version(None);
        }
    }

    /// The last connection has closed. Pages that the next one would drop go now.
    pub(crate) fn close(&mut self) {
        if !matches!(self.version, Some(Version::Counted(_))) {
            self.set_version(None);
            if !self.resting {
                self.pages = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A log's salt, its copied frames, and the file's time of change.
    struct Log(u32, u32, u64);

    impl Probe for Log {
        fn version(&self) -> Option<Version> {
            Some(Version::Logged { salt: [self.0, 0], copied: self.1 })
        }

        fn is_log_drained(&self) -> bool {
            self.1 == 9
        }
    }

    /// Whether pages loaded at `before` are kept at `after`.
    fn keeps(before: Log, between: impl Fn(&mut Coherence<()>), after: Log) -> bool {
        let mut state = Coherence::new();
        state.begin_mapping();
        assert!(state.validate(&before));
        state.pages = Some(());
        between(&mut state);
        let finding = if after.2 == before.2 { Finding::Unchanged } else { Finding::Changed };
        assert!(state.heed(finding) && state.validate(&after));
        state.pages.is_some()
    }

    #[test]
    fn only_our_own_checkpoint_keeps_the_pages() {
        let ours = |state: &mut Coherence<()>| {
            state.begin_guard(&Log(1, 3, 0));
            state.end_guard(&Log(1, 9, 0));
        };
        assert!(keeps(Log(1, 3, 0), ours, Log(1, 9, 0)));
        assert!(!keeps(Log(1, 0, 0), ours, Log(1, 9, 0)));
        assert!(!keeps(Log(1, 3, 0), |_| {}, Log(1, 9, 0)));
    }

    #[test]
    fn our_new_log_hides_no_checkpoint_before_or_after_it() {
        let restart = |copied| {
            move |state: &mut Coherence<()>| {
                state.set_logging(true, &Log(1, 9, 0));
                state.set_logging(false, &Log(2, copied, 0));
            }
        };
        assert!(keeps(Log(1, 9, 0), restart(0), Log(2, 0, 0)));
        assert!(!keeps(Log(1, 3, 0), restart(0), Log(2, 0, 0)));
        assert!(!keeps(Log(1, 9, 0), restart(4), Log(2, 4, 0)));
        assert!(!keeps(Log(1, 9, 0), restart(0), Log(3, 0, 0)));
    }

    #[test]
    fn a_file_is_read_past_while_another_checkpoint_writes_it() {
        let (mut state, start) = (Coherence::<()>::new(), Instant::now());
        let mut is_churning_after = |finding, copied| {
            assert!(state.heed(finding) && state.validate(&Log(1, copied, 0)));
            assert!(!state.is_churning(|| Instant::now() + LULL));
            state.is_churning(|| start)
        };
        assert!(!is_churning_after(Finding::Unchanged, 0));
        assert_eq!([0; 3].map(|it| is_churning_after(Finding::Changed, it)), [false, false, true]);
        assert!(is_churning_after(Finding::Unchanged, 0));
        assert!(!is_churning_after(Finding::Changed, 9));
    }

    #[test]
    fn only_the_stamp_counts_once_the_index_was_unmapped() {
        let unmap = |copied| move |state: &mut Coherence<()>| state.end_mapping(&Log(1, copied, 5));
        assert!(keeps(Log(1, 9, 5), unmap(9), Log(0, 0, 5)));
        assert!(!keeps(Log(1, 9, 5), unmap(9), Log(1, 9, 6)));
        assert!(!keeps(Log(1, 3, 5), unmap(3), Log(1, 3, 5)));
        assert!(!keeps(Log(1, 3, 4), unmap(9), Log(1, 9, 5)));
    }
}
