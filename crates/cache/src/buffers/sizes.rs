//! How many of their frames the partitions use.

use std::sync::atomic::Ordering::{Acquire, Release};

use numapool_descriptor::Frame;
use numapool_ids::PartitionId;

use super::mapping::Buffers;

impl Buffers {
    /// The frames that all partitions use.
    pub(crate) fn frame_count(&self) -> usize {
        self.frame_count.load(Acquire)
    }

    /// The frames that `partition` uses. No other has a page.
    pub(crate) fn frames_of(&self, partition: PartitionId) -> impl Iterator<Item = Frame<'_>> {
        self.frames.of(partition).take(self.partition(partition).frames() as usize)
    }

    /// The frames that each partition uses.
    pub(crate) fn sizes(&self) -> Vec<u32> {
        self.partitions().map(|(_, partition)| partition.frames() as u32).collect()
    }

    /// Every other frame must be retired, until the allocator has been told too.
    pub(crate) fn set_sizes(&self, sizes: &[u32]) {
        for ((_, partition), &frames) in self.partitions().zip(sizes) {
            partition.frames.store(frames, Release);
        }
        self.frame_count.store(sizes.iter().map(|&frames| frames as usize).sum(), Release);
    }
}
