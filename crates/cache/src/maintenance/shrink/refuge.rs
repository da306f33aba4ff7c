//! The frames of one node that outlast a shrink, as a source of room for hotter pages.

use numapool_descriptor::{Frame, SweepOutcome, Vacant};
use numapool_ids::{PartitionId, Slot};

use super::cleaner::Cleaner;
use crate::buffers::Buffers;

/// So many cold frames are found at once, so that the dirty ones are written together.
const BATCH: usize = 256;

/// Hands out empty frames, and then those of the coldest pages. It goes through all its frames for
/// those at usage 0, then again for those at 1, and so on.
pub(super) struct Refuge<'b> {
    buffers: &'b Buffers,
    /// Each partition, and the frames that it keeps.
    partitions: Vec<(PartitionId, u32)>,
    /// The highest usage that this pass takes, and how far it has come.
    usage: u8,
    partition: usize,
    slot: u32,
    found: Vec<Frame<'b>>,
}

impl<'b> Refuge<'b> {
    pub(super) fn new(buffers: &'b Buffers, partitions: Vec<(PartitionId, u32)>) -> Self {
        Self { buffers, partitions, usage: 0, partition: 0, slot: 0, found: Vec::new() }
    }

    /// A frame that was empty, or whose page had a usage below `usage`.
    pub(super) fn colder_than(
        &mut self,
        usage: u8,
        cleaner: &mut Cleaner<'_>,
    ) -> Option<Vacant<'b>> {
        let vacant = self.empty().or_else(|| self.evict_below(usage, cleaner))?;
        let (partition, slot) = vacant.frame().place();
        self.buffers.allocator.admit_moved(partition, slot);
        Some(vacant)
    }

    fn evict_below(&mut self, usage: u8, cleaner: &mut Cleaner<'_>) -> Option<Vacant<'b>> {
        while self.usage < usage {
            let most = self.usage;
            let Some(frame) = self.found.pop() else {
                self.search();
                cleaner.write(self.found.iter().copied());
                continue;
            };
            let rule = |usage| (usage > most).then_some(usage);
            if let SweepOutcome::Taken(vacant) = self.buffers.sweep(frame, rule).0 {
                return Some(vacant);
            }
        }
        None
    }

    /// Any frame that can be had, for a page that cannot be evicted.
    pub(super) fn any(&mut self, cleaner: &mut Cleaner<'_>) -> Option<Vacant<'b>> {
        let above_all = self.buffers.allocator.usage_cap() + 1;
        if self.usage >= above_all {
            self.usage = 0;
        }
        self.colder_than(above_all, cleaner)
    }

    fn empty(&self) -> Option<Vacant<'b>> {
        let Buffers { frames, allocator, .. } = self.buffers;
        let take = |&(id, end): &(_, _)| Some(frames.at(id, allocator.take_empty_below(id, end)?));
        let frame = self.partitions.iter().find_map(take)?;
        Some(frame.take_empty().expect("a frame on a free list is empty"))
    }

    /// Finds the next cold frames, or else begins the next pass.
    fn search(&mut self) {
        while self.found.len() < BATCH
            && let Some(&(id, end)) = self.partitions.get(self.partition)
        {
            let frame = self.buffers.frames.at(id, Slot::new(self.slot));
            let status = frame.status();
            if status.usage() <= self.usage && !status.is_pinned() {
                self.found.push(frame);
            }
            self.slot += 1;
            if self.slot == end {
                (self.partition, self.slot) = (self.partition + 1, 0);
            }
        }
        if self.found.is_empty() {
            (self.usage, self.partition) = (self.usage + 1, 0);
        }
    }
}
