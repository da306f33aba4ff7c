//! Recognising pages that come back, and how soon.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_balancer::Geometry;
use numapool_ids::{PageId, PartitionId};
use numapool_sweep::{GhostList, Source};

use crate::partition::Partition;

const STAMP_BITS: u32 = 8;
const STAMP_MASK: u32 = (1 << STAMP_BITS) - 1;
const FROM_QUEUE: u32 = 1 << STAMP_BITS;
const PARTITION_SHIFT: u32 = STAMP_BITS + 1;

/// The pool's ghost list. A page's note says which partition evicted it, from its queue or by its
/// hand, and when by the count of that source's victims.
#[derive(Debug)]
pub(crate) struct Ghosts(GhostList);

impl Ghosts {
    pub(crate) const fn bytes(frames: usize) -> usize {
        GhostList::bytes_for(frames)
    }

    pub(crate) fn new(geometry: &Geometry, arena: &Arena) -> Result<Self, OutOfRoom> {
        let partition_bits = geometry.partitions().len().next_power_of_two().ilog2();
        GhostList::new(geometry.frames() as usize, PARTITION_SHIFT + partition_bits, arena)
            .map(Self)
    }

    pub(crate) fn resize(&self, frames: u64) {
        self.0.resize(frames as usize);
    }

    #[inline]
    pub(crate) fn evicted(
        &self,
        page: PageId,
        id: PartitionId,
        partition: &Partition,
        source: Source,
    ) {
        let now = partition.victims(source);
        let stamp = (now >> stamp_shift(partition.frames())) as u32 & STAMP_MASK;
        let origin = if source == Source::Queue { FROM_QUEUE } else { 0 };
        self.0.insert(page, id.get() << PARTITION_SHIFT | origin | stamp, now / 256);
    }

    #[inline]
    pub(crate) fn prefetch(&self, page: PageId) {
        self.0.prefetch(page);
    }

    /// Whether `page` was evicted not long ago. If so, the partition that did it is told.
    #[inline]
    pub(crate) fn check_hit(&self, page: PageId, partitions: &[Placed<Partition>]) -> bool {
        let Some(note) = self.0.take(page) else { return false };
        let partition = &partitions[(note >> PARTITION_SHIFT) as usize];
        let source = if note & FROM_QUEUE != 0 { Source::Queue } else { Source::Hand };
        let shift = stamp_shift(partition.frames());
        let stamps = ((partition.victims(source) >> shift) as u32).wrapping_sub(note) & STAMP_MASK;
        let victims_since = u64::from(stamps) << shift;
        partition.count_regret(source, victims_since <= u64::from(partition.frames() / 4));
        if victims_since <= u64::from(partition.frames() / 8) {
            partition.sweep.note_ghost_hit(source);
        }
        true
    }
}

/// A stamp counts in sixteenths to thirty-seconds of its partition.
#[inline]
fn stamp_shift(frames: u32) -> u32 {
    frames.ilog2().saturating_sub(4)
}
