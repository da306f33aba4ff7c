//! Deciding whether a file's pages in the pool are still what the file has.
//!
//! Writes through this VFS remove the pages that they touch. Anybody else's write, from another
//! process or a stock connection, shows as a new [`Version`], and then all pages go. So our own
//! changes of version must be told apart from theirs, and SQLite's locks do that.

use crate::version::{Stamp, Version};

/// A connection's means of looking at the file.
pub(crate) trait Probe {
    /// `None` if there is no telling.
    fn version(&self) -> Option<Version>;
    fn stamp(&self) -> Option<Stamp>;
    /// Whether the log has nothing left for a checkpoint to copy.
    fn is_log_drained(&self) -> bool;
}

/// What is known of one file's pages `P`.
pub(crate) struct Coherence<P> {
    pub(crate) pages: Option<P>,
    /// The pages are right if the file has this version…
    version: Option<Version>,
    /// …or this stamp, which bridges a time without versions.
    resting: Option<Stamp>,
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
        let (pages, version, resting) = (None, None, None);
        Self { pages, version, resting, guards: 0, logging: false, mappings: 0, dropped: false }
    }

    /// Drops the pages if they may be stale. False if a reader must not use or load any now.
    pub(crate) fn validate(&mut self, probe: &impl Probe) -> bool {
        if self.guards > 0 {
            return true;
        }
        let now = probe.version();
        if now.is_some() {
            self.compare(now, probe);
        }
        now.is_some()
    }

    fn compare(&mut self, now: Option<Version>, probe: &impl Probe) {
        // A writer begins a new log only if the old one was all copied when it took its lock.
        if let (true, Some(Version::Logged { salt: old, .. }), Some(Version::Logged { salt, .. })) =
            (self.logging, self.version, now)
            && old != salt
        {
            self.version = Some(Version::Logged { salt, copied: 0 });
        }
        let rested = self.resting.take().is_some_and(|stamp| probe.stamp() == Some(stamp));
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
            self.compare(probe.version(), probe);
        }
        self.guards += 1;
    }

    /// We are about to give that lock up.
    pub(crate) fn end_guard(&mut self, probe: &impl Probe) {
        self.guards -= 1;
        if self.guards == 0 {
            self.version = probe.version();
            if self.version.is_none() {
                self.resting = probe.stamp().filter(Stamp::is_settled);
            }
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
            // In this order, any checkpoint that the stamp includes has ended, and is noticed.
            let stamp = probe.stamp().filter(Stamp::is_settled);
            let is_current = probe.is_log_drained() && self.validate(probe);
            (self.version, self.resting) = (None, stamp.filter(|_| is_current));
        }
    }

    /// The last connection has closed, so another file may come to have this inode and version.
    pub(crate) fn close(&mut self) {
        let is_lasting = matches!(self.version, Some(Version::Counted { stamp: Some(stamp), .. }) if stamp.is_settled());
        if !is_lasting {
            self.version = None;
            if self.resting.is_none() {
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

        fn stamp(&self) -> Option<Stamp> {
            Some(Stamp::at(self.2))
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
        assert!(state.validate(&after));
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
