//! Counting what workers do.

use std::ops::{Add, Index, Sub};
// Plain std atomics: these are statistics, and no protocol rests on them.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use numapool_descriptor::HitCount;

/// Something that workers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counter {
    /// Pages that were found in the pool.
    Hits,
    /// Pages that had to be given a frame.
    Misses,
    /// Those of them that a scan or a prefetch asked for.
    ReadAhead,
    /// Frames allocated on the worker's own node.
    LocalAllocations,
    /// Frames allocated on another node.
    RemoteAllocations,
    /// Frames that a ring used again.
    RingReuses,
    /// Pages written by a thread that needed their frame.
    ForegroundWrites,
    /// Pages written by a background writer.
    WriterWrites,
    /// Pages written by a checkpoint or a close.
    CheckpointWrites,
    /// Writes to a store, each of one or more adjacent pages.
    WriteCalls,
    /// Syncs of a store.
    Syncs,
    /// Hits that were sampled. There are none in a cache of one node.
    Samples,
    /// Hits on the worker's own node, as estimated from the samples.
    LocalHits,
    /// Hits on another node, likewise.
    RemoteHits,
    /// Pages that were moved to their users, or that made way for those.
    Moves,
    /// Victims that were moved to idle memory in place of being evicted.
    Demotions,
    /// Waits for a latch.
    LatchWaits,
    /// Waits for the log.
    LogWaits,
}

const COUNTERS: usize = Counter::LogWaits as usize + 1;

/// One worker's counters. Only it writes them.
#[derive(Debug)]
pub(crate) struct Counters {
    cells: [AtomicU64; COUNTERS],
    /// In place of its cell. Hits are counted beside the reader's slots, where a hit already is.
    hits: HitCount,
}

impl Counters {
    pub(crate) fn new(hits: HitCount) -> Self {
        Self { cells: Default::default(), hits }
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        let cell = &self.cells[counter as usize];
        cell.store(cell.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Hits => self.hits.get(),
            _ => self.cells[counter as usize].load(Relaxed),
        }
    }

    pub(crate) fn read(&self) -> Counts {
        let mut counts = self.cells.each_ref().map(|cell| cell.load(Relaxed));
        counts[Counter::Hits as usize] = self.hits.get();
        Counts(counts)
    }
}

/// A value for each [`Counter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; COUNTERS]);

impl Counts {
    pub(super) fn increase(&mut self, counter: Counter, amount: u64) {
        self.0[counter as usize] += amount;
    }
}

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].wrapping_add(other.0[index])))
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_sub(earlier.0[index])))
    }
}
