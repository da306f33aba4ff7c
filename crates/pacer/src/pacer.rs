//! How far to clean ahead of one partition's hand.

use std::mem;
use std::time::Duration;

use crate::Settings;

/// How far an estimate moves towards a new sample.
const SMOOTHING: f64 = 1.0 / 16.0;
const INITIAL_DENSITY: f64 = 10.0;
/// Without any demand, the cursor still finds a partition's worth of frames in this time.
const QUIET_LAP: Duration = Duration::from_secs(120);
/// A shorter round counts as this part of the delay, so that a brief burst is not taken for a vast rate.
const SHORTEST_ROUND: f64 = 1.0 / 8.0;
/// A writer that has nothing ready is still not woken for fewer allocations, except in a small partition.
const FEWEST_PER_WAKE: u64 = 32;

/// A partition's counters at the start of a round. Both count from 0, for the pacer's whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    hand: u64,
    served: u64,
    elapsed: Duration,
}

impl Observation {
    /// The hand's next ticket, the allocations served so far, and the time since the last round started.
    pub fn new(hand: u64, served: u64, elapsed: Duration) -> Self {
        Self { hand, served, elapsed }
    }
}

/// Which frames to scan. A *ticket* is a position of the clock hand that never wraps round: in a
/// partition of n frames, ticket t is frame t mod n.
///
/// Each unpinned frame at usage 0 is *found*, and is written if dirty. Usage and the hand are left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The first ticket to look at.
    pub start: u64,
    /// Stop after looking at this many frames: the cursor is then a whole lap ahead of the hand.
    pub room: u64,
    /// Stop after finding this many.
    pub sought: u64,
}

impl Plan {
    /// Whether there is nothing to scan.
    pub fn is_empty(&self) -> bool {
        self.room == 0 || self.sought == 0
    }
}

/// The background writer's state for one partition: a cursor ahead of the hand, and estimates of what lies between them.
#[derive(Clone, Debug)]
pub struct Pacer {
    frames: u64,
    settings: Settings,
    /// Allocations per delay. It rises at once and falls slowly.
    demand: f64,
    /// Frames looked at per frame found.
    density: f64,
    hand: u64,
    served: u64,
    cursor: u64,
    round: Round,
}

#[derive(Clone, Debug, Default)]
struct Round {
    allocations: u64,
    /// Frames presumed ready between the hand and the cursor when the round began.
    ready: u64,
    goal: u64,
    scanned: u64,
    found: u64,
}

impl Pacer {
    /// A pacer for a partition of `frames` frames.
    pub fn new(frames: u64, settings: Settings) -> Self {
        Self {
            frames,
            settings,
            demand: 0.0,
            density: INITIAL_DENSITY,
            hand: 0,
            served: 0,
            cursor: 0,
            round: Round::default(),
        }
    }

    /// Follows a partition that now has `frames` frames, and its hand at ticket `hand`. If the
    /// size is news, tickets stand for other frames than before, so none counts as ready.
    pub fn resize(&mut self, frames: u64, hand: u64) {
        if mem::replace(&mut self.frames, frames) != frames {
            (self.hand, self.cursor) = (hand, hand);
        }
    }

    /// Starts a round.
    pub fn plan(&mut self, now: Observation) -> Plan {
        let moved = now.hand.saturating_sub(mem::replace(&mut self.hand, now.hand));
        let allocations = now.served.saturating_sub(mem::replace(&mut self.served, now.served));
        // The hand has overtaken the cursor.
        if self.lead() > self.frames {
            self.cursor = self.hand;
        }
        self.learn_density(self.round.scanned, self.round.found);
        self.learn_density(moved, allocations);
        self.learn_demand(allocations, now.elapsed);

        let ready = (self.lead() as f64 / self.density) as u64;
        // Rounded up, or a small partition would never finish its lap and go idle.
        let quiet = (self.frames as f64 * now.elapsed.div_duration_f64(QUIET_LAP)).ceil() as u64;
        let goal = self.for_demand().max(ready.saturating_add(quiet));
        self.round = Round { allocations, ready, goal, scanned: 0, found: 0 };
        self.remaining()
    }

    /// Starts this round's scan over from the hand, to find at least `least` frames.
    ///
    /// Ready frames are then counted instead of estimated, which costs a second look at them. Use
    /// this if a frame can turn dirty, yet stay unused, after the writer has passed it.
    pub fn recount(&mut self, least: u64) -> Plan {
        self.cursor = self.hand;
        let goal = self.for_demand().max(least);
        self.round = Round { allocations: self.round.allocations, goal, ..Round::default() };
        self.remaining()
    }

    /// Notes that the caller looked at `scanned` frames and found `found` of them. A round may be scanned in parts.
    pub fn record(&mut self, scanned: u64, found: u64) {
        let scanned = scanned.min(self.remaining().room);
        self.cursor = self.cursor.wrapping_add(scanned);
        self.round.scanned += scanned;
        self.round.found += found.min(scanned);
    }

    /// What is left of this round's plan.
    pub fn remaining(&self) -> Plan {
        Plan {
            start: self.cursor,
            room: self.frames - self.lead(),
            sought: self.round.goal.saturating_sub(self.ready()),
        }
    }

    /// After how many allocations, counted from this round's observation, the writer should be woken early. At least 1.
    ///
    /// That is half the frames presumed ready, so that the other half lasts while the writer works.
    pub fn wake_after(&self) -> u64 {
        // Under load, a round can be too short to see an allocation. Waking at the next would keep it so.
        if self.is_idle() && self.demand < 1.0 {
            return 1;
        }
        (self.ready() / 2).max((self.frames / 64).clamp(1, FEWEST_PER_WAKE))
    }

    /// Whether nothing was allocated since the last round and the cursor has no room left.
    pub fn is_idle(&self) -> bool {
        self.round.allocations == 0 && self.lead() == self.frames
    }

    /// The smoothed allocations per delay.
    pub fn demand(&self) -> f64 {
        self.demand
    }

    fn for_demand(&self) -> u64 {
        (self.demand * self.settings.multiplier()) as u64
    }

    fn lead(&self) -> u64 {
        self.cursor.wrapping_sub(self.hand)
    }

    fn ready(&self) -> u64 {
        self.round.ready.saturating_add(self.round.found)
    }

    fn learn_density(&mut self, scanned: u64, found: u64) {
        if scanned > 0 && found > 0 {
            // Allocations from a free list do not move the hand, but no frame yields two.
            let sample = (scanned as f64 / found as f64).max(1.0);
            self.density += (sample - self.density) * SMOOTHING;
        }
    }

    fn learn_demand(&mut self, allocations: u64, elapsed: Duration) {
        let delays = elapsed.div_duration_f64(self.settings.delay());
        let sample = allocations as f64 / delays.max(SHORTEST_ROUND);
        // The excess fades with time, however many rounds that time is cut into.
        let excess = (self.demand - sample).max(0.0);
        self.demand = sample + excess * (1.0 - SMOOTHING).powf(delays);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_of_postgresql() {
        let settings = Settings::default();
        let mut pacer = Pacer { demand: 800.0, cursor: 3_500, ..Pacer::new(16_384, settings) };
        let plan = pacer.plan(Observation::new(3_000, 1_000, settings.delay()));
        assert_eq!((pacer.density, pacer.demand), (9.5625, 1_000.0));
        assert_eq!((pacer.round.ready, pacer.round.goal), (52, 2_000));
        assert_eq!(plan, Plan { start: 3_500, room: 15_884, sought: 1_948 });
    }

    #[test]
    fn a_recount_presumes_nothing() {
        let settings = Settings::default();
        let mut pacer = Pacer { cursor: 3_500, ..Pacer::new(16_384, settings) };
        pacer.plan(Observation::new(3_000, 1_000, settings.delay()));
        assert_eq!(pacer.recount(10), Plan { start: 3_000, room: 16_384, sought: 2_000 });
        assert_eq!(pacer.recount(5_000).sought, 5_000);
    }

    #[test]
    fn a_scan_in_parts_is_one_sample_of_density() {
        let settings = Settings::default();
        let mut pacer = Pacer::new(16_384, settings);
        pacer.record(100, 10);
        pacer.record(100, 90);
        pacer.plan(Observation::new(0, 0, settings.delay()));
        assert_eq!(pacer.density, 9.5);
    }
}
