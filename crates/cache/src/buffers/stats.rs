//! Counting frames by what they are doing.

use numapool_ids::{FileId, PartitionId};

use super::mapping::Buffers;
use crate::error::FrameShortage;

/// What a partition's frames held, each at some moment of the count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameStats {
    /// Frames without a page.
    pub empty: u64,
    /// Frames with a page, by its usage.
    pub loaded: Vec<u64>,
    /// The dirty ones among them.
    pub dirty: Vec<u64>,
    /// The pinned ones among them.
    pub pinned: Vec<u64>,
}

impl Buffers {
    pub(crate) fn frame_stats(&self, partition: PartitionId) -> FrameStats {
        let zeros = vec![0; usize::from(self.allocator.usage_cap()) + 1];
        let mut stats =
            FrameStats { empty: 0, loaded: zeros.clone(), dirty: zeros.clone(), pinned: zeros };
        let held_by_bias = self.frames.held_by_bias();
        for frame in self.frames_of(partition) {
            let status = frame.status();
            if !status.is_loaded() {
                stats.empty += 1;
                continue;
            }
            let usage = usize::from(status.usage());
            stats.loaded[usage] += 1;
            stats.dirty[usage] += u64::from(status.is_dirty());
            stats.pinned[usage] +=
                u64::from(status.is_pinned() || held_by_bias.binary_search(&frame.id()).is_ok());
        }
        stats
    }

    pub(crate) fn shortage(&self, refuses_writes: impl Fn(FileId) -> bool) -> FrameShortage {
        let (mut shortage, held_by_bias) = (FrameShortage::default(), self.frames.held_by_bias());
        for frame in self.partitions().flat_map(|(partition, _)| self.frames_of(partition)) {
            shortage.frames += 1;
            let status = frame.status();
            if status.is_pinned() || held_by_bias.binary_search(&frame.id()).is_ok() {
                shortage.pinned += 1;
            } else if status.is_poisoned() {
                shortage.poisoned += 1;
            } else if status.is_dirty()
                && frame.page().is_some_and(|page| refuses_writes(page.file()))
            {
                shortage.unwritable += 1;
            } else if status.is_in_transfer() {
                shortage.in_transfer += 1;
            }
        }
        shortage
    }
}
