//! Counting frames by what they are doing.

use std::fmt;

use numapool_ids::{FileId, PartitionId};

use crate::Cache;

/// What a partition's frames held, each at some moment of the count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Frames without a page.
    pub empty: u64,
    /// Frames with a page, by its usage.
    pub loaded: Vec<u64>,
    /// The dirty ones among them.
    pub dirty: Vec<u64>,
    /// The pinned ones among them.
    pub pinned: Vec<u64>,
}

/// What held the frames when a miss found none to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shortage {
    /// All the pool's frames.
    pub frames: u64,
    /// Those under a guard or a pin.
    pub pinned: u64,
    /// Those whose page is poisoned.
    pub poisoned: u64,
    /// Those being read or written.
    pub in_transfer: u64,
    /// Dirty ones of a file that refuses writes.
    pub unwritable: u64,
}

impl Shortage {
    pub(crate) fn available(&self) -> u64 {
        self.frames - self.pinned - self.poisoned - self.in_transfer - self.unwritable
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} frames are pinned", self.pinned, self.frames)?;
        let others = [
            (self.poisoned, "poisoned"),
            (self.in_transfer, "being read or written"),
            (self.unwritable, "dirty and not writable"),
            (self.available(), "out of this thread's reach"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

impl std::error::Error for Shortage {}

impl Cache {
    /// Counts a partition's frames. It takes no lock and writes nothing.
    ///
    /// # Panics
    /// If there is no such partition.
    pub fn census(&self, partition: PartitionId) -> Census {
        let zeros = vec![0; usize::from(self.allocator.usage_cap()) + 1];
        let mut census =
            Census { empty: 0, loaded: zeros.clone(), dirty: zeros.clone(), pinned: zeros };
        let held_by_bias = self.frames.held_by_bias();
        for frame in self.frames.of(partition) {
            let status = frame.status();
            if !status.is_loaded() {
                census.empty += 1;
                continue;
            }
            let usage = usize::from(status.usage());
            census.loaded[usage] += 1;
            census.dirty[usage] += u64::from(status.is_dirty());
            census.pinned[usage] +=
                u64::from(status.is_pinned() || held_by_bias.binary_search(&frame.id()).is_ok());
        }
        census
    }

    pub(crate) fn shortage(&self, refuses_writes: impl Fn(FileId) -> bool) -> Shortage {
        let mut shortage = Shortage { frames: self.frame_count as u64, ..Shortage::default() };
        for frame in self.partition_ids().flat_map(|partition| self.frames.of(partition)) {
            let status = frame.status();
            if status.is_pinned() {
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
