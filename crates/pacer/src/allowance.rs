//! One writer's write limit, shared among its partitions.

use std::time::Duration;

use crate::{Pacer, Plan, Settings};

/// What came of following a [`Plan`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    scanned: u64,
    found: u64,
    written: u64,
}

impl Findings {
    /// The frames looked at, those of them that were unpinned and unused, and those of these that needed a write.
    pub fn new(scanned: u64, found: u64, written: u64) -> Self {
        Self { scanned, found, written }
    }
}

/// The writes that one writer may still make. It grows with time, up to two delays' worth.
#[derive(Clone, Debug)]
pub struct Allowance {
    settings: Settings,
    writes: f64,
}

impl Allowance {
    /// An allowance that starts empty.
    pub fn new(settings: Settings) -> Self {
        Self { settings, writes: 0.0 }
    }

    /// Adds the writes earned in `elapsed`, spends them on the plans of `pacers`, and returns how many were made.
    ///
    /// `scan` gets a pacer's index, what remains of its plan and a limit on writes. It stops at the first of the
    /// three bounds, and its answer is [recorded](Pacer::record). Partitions get equal shares; one that is stopped
    /// by its share is called again with a part of what the others left.
    pub fn share(
        &mut self,
        elapsed: Duration,
        pacers: &mut [Pacer],
        mut scan: impl FnMut(usize, Plan, u64) -> Findings,
    ) -> u64 {
        let granted = self.earn(elapsed);
        let mut left = granted;
        let mut wanting: Vec<usize> = (0..pacers.len()).collect();
        // The busiest go last, where they get what the others left and the odd write.
        wanting.sort_by_key(|&index| pacers[index].remaining().sought);
        // Each pass spends a write or drops a partition, since the last in line is offered all that is left.
        loop {
            wanting.retain(|&index| !pacers[index].remaining().is_empty());
            if left == 0 || wanting.is_empty() {
                break;
            }
            let mut in_line = wanting.len() as u64;
            wanting.retain(|&index| {
                let limit = left / in_line;
                in_line -= 1;
                if limit == 0 {
                    return true;
                }
                let done = scan(index, pacers[index].remaining(), limit);
                pacers[index].record(done.scanned, done.found);
                left -= done.written.min(left);
                done.written >= limit && done.scanned > 0
            });
        }
        self.writes -= (granted - left) as f64;
        granted - left
    }

    fn earn(&mut self, elapsed: Duration) -> u64 {
        let rate = self.settings.writes_per_second() as f64;
        // Capped so that a long sleep is not followed by a burst, but never below one write.
        let most = (rate * 2.0 * self.settings.delay().as_secs_f64()).max(1.0);
        self.writes = (self.writes + rate * elapsed.as_secs_f64()).min(most);
        self.writes as u64
    }
}
