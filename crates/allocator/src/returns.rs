//! Recognising pages that come back, and how soon.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_balancer::Geometry;
use numapool_ids::{PageId, PartitionId};
use numapool_sweep::History;

use crate::partition::Partition;

const STAMP_BITS: u32 = 8;
const STAMP_MASK: u32 = (1 << STAMP_BITS) - 1;

/// The pool's eviction history. A page's note says which partition evicted it, and when by that
/// partition's own count of frames served.
#[derive(Debug)]
pub(crate) struct Returns(History);

impl Returns {
    pub(crate) const fn bytes(frames: usize) -> usize {
        History::bytes(frames)
    }

    pub(crate) fn new(geometry: &Geometry, arena: &Arena) -> Result<Self, OutOfRoom> {
        let partition_bits = geometry.partitions().len().next_power_of_two().ilog2();
        History::new(geometry.frames() as usize, STAMP_BITS + partition_bits, arena).map(Self)
    }

    #[inline]
    pub(crate) fn evicted(&self, page: PageId, id: PartitionId, frames: u32, served: u64) {
        let stamp = (served >> stamp_shift(frames)) as u32 & STAMP_MASK;
        self.0.remember(page, id.get() << STAMP_BITS | stamp, served);
    }

    /// Whether `page` was evicted not long ago. If that was only just, its partition regrets it.
    #[inline]
    pub(crate) fn recognise(&self, page: PageId, partitions: &[Placed<Partition>]) -> bool {
        let Some(note) = self.0.recall(page) else { return false };
        let partition = &partitions[(note >> STAMP_BITS) as usize];
        let shift = stamp_shift(partition.frames);
        let stamps = ((partition.served() >> shift) as u32).wrapping_sub(note) & STAMP_MASK;
        if u64::from(stamps) << shift <= u64::from(partition.frames / 4) {
            partition.count_regret();
        }
        true
    }
}

/// A stamp counts in sixteenths to thirty-seconds of its partition.
#[inline]
fn stamp_shift(frames: u32) -> u32 {
    frames.ilog2().saturating_sub(4)
}
