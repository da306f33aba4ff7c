//! Publishing weights, and spending them without a lock.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::PartitionId;
use numapool_sync::atomic::{AtomicU16, Ordering};

use crate::Weights;

const WHOLE: u32 = Weights::WHOLE;

/// Weights that one thread replaces while others spend them.
///
/// A row is kept as the boundaries that cut the whole into one stretch for each partition. Every
/// point lies in some stretch even when half the boundaries are old, so a reader never waits or
/// retries, and it only ever finds a partition that one of the rows it saw gave a weight.
#[derive(Debug)]
pub struct Row {
    /// Where each partition's stretch ends, or 0 if it has none.
    ends: Placed<[AtomicU16]>,
}

impl Row {
    /// What a row over `partitions` partitions takes from its arena, at most.
    pub const fn bytes_for(partitions: usize) -> usize {
        Arena::room_for::<AtomicU16>(partitions)
    }

    /// A row that starts with `weights`.
    pub fn new(weights: &Weights, arena: &Arena) -> Result<Self, OutOfRoom> {
        let ends: Vec<u16> = ends(weights).collect();
        Ok(Self { ends: arena.slice(ends.len(), |index| AtomicU16::new(ends[index]))? })
    }

    /// Replaces the weights. Only those that change are written, to spare the readers' CPU caches.
    ///
    /// # Panics
    /// If `weights` covers another number of partitions.
    pub fn publish(&self, weights: &Weights) {
        assert_eq!(weights.len(), self.ends.len(), "one weight for each partition");
        for (shared, end) in self.ends.iter().zip(ends(weights)) {
            if shared.load(Ordering::Relaxed) != end {
                shared.store(end, Ordering::Relaxed);
            }
        }
    }

    /// The weights, exact unless they are being replaced.
    pub fn weights(&self) -> Vec<u32> {
        let mut start = 0;
        let weight = |end: &AtomicU16| {
            let end = u32::from(end.load(Ordering::Relaxed)).max(start);
            end - std::mem::replace(&mut start, end)
        };
        self.ends.iter().map(weight).collect()
    }

    /// The partition whose stretch holds `point`, and where that ends. No earlier one than `from`.
    fn find(&self, from: usize, point: u32) -> Option<(usize, u32)> {
        let ends = self.ends.iter().map(|end| u32::from(end.load(Ordering::Relaxed)));
        ends.enumerate().skip(from).find(|&(_, end)| end > point)
    }
}

fn ends(weights: &Weights) -> impl Iterator<Item = u16> {
    weights.iter().scan(0, |end, &weight| {
        *end += weight;
        Some(if weight == 0 { 0 } else { *end as u16 })
    })
}

/// One thread's progress through a [`Row`].
///
/// It follows the weights in runs. With a cycle of 100, the weights 50%, 0, 20% and 30% give 50
/// frames from partition 0, 20 from partition 2 and 30 from partition 3, and then start again. Each
/// cycle starts at a slightly different point, so that even a weight below 1% is served.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    partition: PartitionId,
    /// Where the current partition's stretch ends.
    end: u32,
    point: u32,
    step: u32,
    /// The start of this cycle within the first step, as a fraction of 2^16.
    offset: u16,
}

impl Budget {
    /// A budget that goes round a row once in about `cycle` allocations. Until it has read the
    /// row, it knows only `home`. Threads with different `seed`s start in different places.
    pub fn new(home: PartitionId, cycle: u32, seed: u32) -> Self {
        let (step, offset) = (step_for(cycle), (seed as u16).wrapping_mul(GOLDEN));
        Self { partition: home, end: 0, point: (u32::from(offset) * WHOLE) >> 16, step, offset }
    }

    /// The partition for the next allocation. It reads `row` only when it moves to another
    /// partition.
    #[inline]
    pub fn spend(&mut self, row: &Row) -> PartitionId {
        if self.point >= self.end {
            self.move_on(row);
        }
        self.point += self.step;
        self.partition
    }

    /// Goes round in about `cycle` allocations from now on, and reads the row again.
    pub fn set_cycle(&mut self, cycle: u32) {
        (self.step, self.end) = (step_for(cycle), 0);
    }

    fn move_on(&mut self, row: &Row) {
        if self.point >= WHOLE {
            self.offset = self.offset.wrapping_add(GOLDEN);
            (self.point, self.end) = ((u32::from(self.offset) * self.step) >> 16, 0);
        }
        let from = if self.end == 0 { 0 } else { self.partition.index() };
        // A row that changed under the walk may have nothing ahead: stay for this one allocation.
        let found = row.find(from, self.point).or_else(|| row.find(0, self.point));
        if let Some((index, end)) = found {
            (self.partition, self.end) = (PartitionId::from_index(index), end);
        }
    }
}

/// A step that divides the whole visits all of it equally.
fn step_for(cycle: u32) -> u32 {
    let rough = WHOLE / cycle.clamp(1, WHOLE);
    (rough..WHOLE).find(|&step| WHOLE.is_multiple_of(step)).unwrap_or(WHOLE)
}

/// 2^16 over the golden ratio, whose multiples spread most evenly.
const GOLDEN: u16 = 40_503;
