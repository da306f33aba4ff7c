//! Telling which partitions hold pages that nobody will miss.

use numapool_sweep::Source;

use crate::partition::Partition;

/// What is left of the counts after a round in which the clock was at work, and after one in which
/// it was not. So a partition in steady use is never idle by chance, and an abandoned one soon is.
const MEMORY: f64 = 31.0 / 32.0;
const QUIET_MEMORY: f64 = 0.75;
/// A partition is idle while fewer than one in so many of its clock's victims are needed again.
const VICTIMS_PER_REGRET: f64 = 32.0;

/// What one partition's clock has evicted lately, and how much of that was needed again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evictions {
    seen: u64,
    victims: f64,
    regrets: f64,
}

impl Evictions {
    /// Takes in a round with so many `regrets`, and gives the count of the clock's victims up to
    /// which the partition is idle. By then the clock would reach the pages that it has just got.
    pub(crate) fn idle_until(&mut self, partition: &Partition, regrets: u64) -> u64 {
        let now = partition.victims(Source::Hand);
        let victims = now - std::mem::replace(&mut self.seen, now);
        let memory = if victims + regrets == 0 { QUIET_MEMORY } else { MEMORY };
        self.victims = self.victims * memory + victims as f64;
        self.regrets = self.regrets * memory + regrets as f64;
        let in_clock = partition.frames().saturating_sub(partition.sweep.queue_len());
        let room = (f64::from(in_clock) - self.victims) as u64;
        let is_idle = room > 0 && self.regrets < 1.0 + self.victims / VICTIMS_PER_REGRET;
        if is_idle { now + room } else { 0 }
    }
}
