//! What the allocator keeps for one partition, on that partition's node.

// Plain std atomics: these are statistics and hints, and no protocol rests on them.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_balancer::{Load, Row, Weights};
use numapool_ids::NodeRank;
use numapool_sweep::{FreeList, Source, Sweep};

use crate::Settings;
use crate::tally::Tally;

const NO_ALARM: u64 = u64::MAX;

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) node: NodeRank,
    pub(crate) sweep: Sweep,
    pub(crate) new_pages: Row,
    pub(crate) returns: Row,
    /// Up to so many victims of its clock, it holds pages that nobody will miss.
    idle_until: AtomicU64,
    pub(crate) free: CachePadded<FreeList>,
    asked: CachePadded<Asked>,
    given: CachePadded<Given>,
}

/// Written by the threads that are at home here.
#[derive(Debug, Default)]
struct Asked {
    new_pages: AtomicU64,
    returns: AtomicU64,
}

/// Written by the threads that take frames from here.
#[derive(Debug, Default)]
struct Given {
    from_free_list: AtomicU64,
    from_queue: AtomicU64,
    from_hand: AtomicU64,
    regretted_late: AtomicU64,
    regretted_soon: AtomicU64,
    alarm: AtomicU64,
}

/// A partition's counters. They only grow, except `empty`, `queue_len`, and `frames` and `hand` at a resize.
///
/// In a partition of 16,384 frames or more, each cursor adds its misses to them 16 at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The frames that it uses, which its hand goes round.
    pub frames: u32,
    /// The steps claimed from its clock hand, which points at slot `hand % frames`.
    pub hand: u64,
    /// Complete laps of the hand.
    pub passes: u64,
    /// The misses of the threads whose home it is.
    pub requested: u64,
    /// Those misses that were for a recently evicted page.
    pub returned: u64,
    /// The frames that it has supplied, empty ones included.
    pub served: u64,
    /// Victims from the probation queue.
    pub from_queue: u64,
    /// Victims of the hand.
    pub from_hand: u64,
    /// Its empty frames.
    pub empty: u32,
    /// The length of its probation queue.
    pub queue_len: u32,
}

impl Partition {
    pub(crate) fn place(
        (node, frames): (NodeRank, u32),
        settings: &Settings,
        weights: &Weights,
        arena: &Arena,
    ) -> Result<Placed<Self>, OutOfRoom> {
        arena.value(Self {
            node,
            new_pages: Row::new(weights, arena)?,
            returns: Row::new(weights, arena)?,
            idle_until: 0.into(),
            free: FreeList::new(frames, arena)?.into(),
            sweep: Sweep::new(frames, settings.replacement, settings.tick_batch, arena)?,
            asked: CachePadded::default(),
            given: Given { alarm: NO_ALARM.into(), ..Given::default() }.into(),
        })
    }

    /// The frames that it uses.
    #[inline]
    pub(crate) fn frames(&self) -> u32 {
        self.sweep.hand().frames()
    }

    /// The allocations in which a thread at home here goes round its weights. Runs spare a
    /// partition's cache lines, but a long run would churn a small partition.
    pub(crate) fn cycle(&self) -> u32 {
        (self.frames() / 64).clamp(4, 100)
    }

    /// Steers the threads at home here. What stays the same is not written.
    pub(crate) fn steer(&self, new_pages: &Weights, returns: &Weights) {
        self.new_pages.publish(new_pages);
        self.returns.publish(returns);
    }

    pub(crate) fn set_idle_until(&self, victims: u64) {
        if self.idle_until.load(Relaxed) != victims {
            self.idle_until.store(victims, Relaxed);
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        let until = self.idle_until.load(Relaxed);
        until > 0 && self.victims(Source::Hand) < until
    }

    #[inline]
    pub(crate) fn count_request(&self, tally: &mut Tally, is_return: bool) {
        match is_return {
            true => tally.returns.count(&self.asked.returns, self.frames()),
            false => tally.new_pages.count(&self.asked.new_pages, self.frames()),
        };
    }

    /// Counts a frame from `source`, or from the free list. True if that sets off the alarm.
    #[inline]
    pub(crate) fn count_served(&self, tally: &mut Tally, source: Option<Source>) -> bool {
        let (pending, shared) = match source {
            Some(Source::Queue) => (&mut tally.from_queue, &self.given.from_queue),
            Some(Source::Hand) => (&mut tally.from_hand, &self.given.from_hand),
            None => (&mut tally.from_free_list, &self.given.from_free_list),
        };
        pending.count(shared, self.frames()) && self.trips_alarm()
    }

    /// The victims that `source` has supplied.
    #[inline]
    pub(crate) fn victims(&self, source: Source) -> u64 {
        match source {
            Source::Hand => self.given.from_hand.load(Relaxed),
            Source::Queue => self.given.from_queue.load(Relaxed),
        }
    }

    pub(crate) fn count_regret(&self, source: Source, soon: bool) {
        let counter = match (source, soon) {
            (Source::Hand, true) => &self.given.regretted_soon,
            (Source::Hand, false) => &self.given.regretted_late,
            (Source::Queue, _) => return,
        };
        counter.fetch_add(1, Relaxed);
    }

    fn served(&self) -> u64 {
        self.given.from_free_list.load(Relaxed)
            + self.victims(Source::Queue)
            + self.victims(Source::Hand)
    }

    pub(crate) fn set_alarm(&self, served: u64) {
        self.given.alarm.store(served, Relaxed);
    }

    /// One caller hears it.
    fn trips_alarm(&self) -> bool {
        let alarm = self.given.alarm.load(Relaxed);
        self.served() >= alarm
            && self.given.alarm.compare_exchange(alarm, NO_ALARM, Relaxed, Relaxed).is_ok()
    }

    /// The load since the start.
    pub(crate) fn load(&self) -> Load {
        let returned = self.asked.returns.load(Relaxed);
        let soon = self.given.regretted_soon.load(Relaxed);
        Load::new(self.asked.new_pages.load(Relaxed) + returned)
            .with_returns(returned)
            .with_regrets(soon + self.given.regretted_late.load(Relaxed), soon)
    }

    pub(crate) fn counters(&self) -> Counters {
        let (hand, load) = (self.sweep.hand().tickets(), self.load());
        Counters {
            frames: self.frames(),
            hand,
            passes: self.sweep.hand().passes_at(hand),
            requested: load.requested,
            returned: load.returned,
            served: self.served(),
            from_queue: self.victims(Source::Queue),
            from_hand: self.victims(Source::Hand),
            empty: self.free.len(),
            queue_len: self.sweep.queue_len(),
        }
    }
}
