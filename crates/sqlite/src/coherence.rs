//! Deciding whether a file's pages in the pool are still what the file has.
//!
//! Writes through this VFS remove the pages that they touch. Anybody else's write shows as a
//! [`Finding`], and another SQLite's also as a new [`Version`], and then all pages go. So our own
//! changes of version must be told apart from theirs, and SQLite's locks do that.

use crate::detector::Finding;
use crate::version::Version;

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
        let (pages, version, resting) = (None, None, false);
        Self { pages, version, resting, guards: 0, logging: false, mappings: 0, dropped: false }
    }

    /// Drops the pages if others may have written. False if a reader cannot use or load any now.
    pub(crate) fn heed(&mut self, finding: Finding) -> bool {
        if finding != Finding::Unchanged {
            self.drop_pages();
        }
        finding != Finding::Unknown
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
            self.version = Some(Version::Logged { salt, copied: 0 });
        }
        let rested = std::mem::take(&mut self.resting);
        if !rested && (now.is_none() || now != self.version) {
            self.drop_pages();
        }
        self.version = now;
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
            self.version = probe.version();
            self.resting = self.version.is_none();
        }
    }

    /// We have taken the log's write lock, or are about to give it up.
    pub(crate) fn set_logging(&mut self, logging: bool, probe: &impl Probe) {
        if !self.validate(probe) {
            self.version = None;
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
            let is_current = probe.is_log_drained() && self.validate(probe);
            (self.version, self.resting) = (None, is_current);
        }
    }

    /// The last connection has closed. Pages that the next one would drop go now.
    pub(crate) fn close(&mut self) {
        if !matches!(self.version, Some(Version::Counted(_))) {
            self.version = None;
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
    fn only_the_stamp_counts_once_the_index_was_unmapped() {
        let unmap = |copied| move |state: &mut Coherence<()>| state.end_mapping(&Log(1, copied, 5));
        assert!(keeps(Log(1, 9, 5), unmap(9), Log(0, 0, 5)));
        assert!(!keeps(Log(1, 9, 5), unmap(9), Log(1, 9, 6)));
        assert!(!keeps(Log(1, 3, 5), unmap(3), Log(1, 3, 5)));
        assert!(!keeps(Log(1, 3, 4), unmap(9), Log(1, 9, 5)));
    }
}
