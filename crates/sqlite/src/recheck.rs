//! When a connection looks at the file again although no lock has changed.
//!
//! An exclusive or immutable connection never tells the VFS that a transaction begins, and any
//! connection may leave one open. A system call for each read would cost what the pool saves.

use std::time::{Duration, Instant};

/// Shorter than it takes to copy a file, and many times longer than a look.
const PAUSE: Duration = Duration::from_micros(10);
/// For a connection that never pauses.
const PERIOD: Duration = Duration::from_millis(1);

pub(crate) struct RecheckTimer {
    read: Instant,
    checked: Instant,
}

impl RecheckTimer {
    /// The connection has just looked.
    pub(crate) fn starting(now: Instant) -> Self {
        Self { read: now, checked: now }
    }

    /// Notes a read, and tells whether a look comes first.
    #[inline]
    pub(crate) fn is_due(&mut self, now: Instant) -> bool {
        let is_due = now > self.read + PAUSE || now > self.checked + PERIOD;
        self.read = now;
        if is_due {
            self.checked = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_look_follows_each_pause_and_each_period() {
        let looks = |gap: u64| {
            let start = Instant::now();
            let mut recheck = RecheckTimer::starting(start);
            let reads = (1..=1000).map(|read| start + Duration::from_micros(read * gap));
            reads.filter(|&now| recheck.is_due(now)).count()
        };
        assert_eq!([1, 5, 11].map(looks), [0, 4, 1000]);
    }
}
