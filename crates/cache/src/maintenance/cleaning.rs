//! Finding and writing the dirty pages among the next victims.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use numapool_ids::{FileId, FrameId, PageId, PartitionId, Slot};
use numapool_pacer::Plan;

use crate::buffers::Buffers;
use crate::flush::{Flusher, Origin, WriteBack, side_by_side};
use crate::worker::Worker;

/// Pages chosen before any is written: enough to find neighbours, few enough that the ones
/// nearest to eviction are not kept waiting.
const SORTED_AT_ONCE: usize = 128;

struct Candidate {
    slot: Slot,
    /// The highest usage at which it would be evicted.
    evicted_at: u8,
    /// False for a queued frame ahead of the hand, which will pass over it.
    counts: bool,
}

pub(super) struct Round<'c, 'w> {
    buffers: &'c Buffers,
    flusher: &'c Arc<Flusher>,
    worker: &'w Worker,
    chosen: Vec<(PageId, FrameId)>,
    /// Files whose stores have failed or been slow in this round. Their dirty pages are passed over.
    troubled: HashSet<FileId>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) scanned: u64,
    pub(super) ready: u64,
    pub(super) written: u64,
}

impl<'c, 'w> Round<'c, 'w> {
    pub(super) fn new(flusher: &'c Arc<Flusher>, worker: &'w Worker) -> Self {
        Self {
            buffers: &flusher.buffers,
            flusher,
            worker,
            chosen: Vec::new(),
            troubled: HashSet::new(),
        }
    }

    /// Cleans the tickets `behind` a hand that goes round so many `frames`, and then follows the
    /// plan ahead of it.
    pub(super) fn around_hand(
        &mut self,
        partition: PartitionId,
        frames: u32,
        behind: &mut Range<u64>,
        plan: Plan,
        writes: u64,
    ) -> Found {
        let allocator = &self.buffers.allocator;
        let candidate = |ticket: u64| {
            let slot = Slot::new((ticket % u64::from(frames)) as u32);
            Candidate { slot, evicted_at: 0, counts: !allocator.is_queued(partition, slot) }
        };
        let late = self.scan(partition, behind.map(candidate), u64::MAX, writes).written;
        let ahead = (0..plan.room).map(|step| candidate(plan.start.wrapping_add(step)));
        let found = self.scan(partition, ahead, plan.sought, writes - late);
        Found { written: found.written + late, ..found }
    }

    pub(super) fn along_queue(
        &mut self,
        partition: PartitionId,
        scanned: &mut usize,
        plan: Plan,
        writes: u64,
    ) -> Found {
        // Pages that were used will be passed over, so look further than is sought.
        let mut queue = Vec::new();
        let limit = scanned.saturating_add((plan.sought as usize).saturating_mul(2));
        self.buffers.allocator.upcoming(partition, limit, |slot, evicted_at| {
            queue.push(Candidate { slot, evicted_at, counts: true });
        });
        let found = self.scan(partition, queue.into_iter().skip(*scanned), plan.sought, writes);
        *scanned += found.scanned as usize;
        found
    }

    fn scan(
        &mut self,
        partition: PartitionId,
        mut candidates: impl Iterator<Item = Candidate>,
        sought: u64,
        writes: u64,
    ) -> Found {
        let mut found = Found::default();
        while found.ready < sought
            && found.written < writes
            && let Some(Candidate { slot, evicted_at, counts }) = candidates.next()
        {
            found.scanned += 1;
            let frame = self.buffers.frames.at(partition, slot);
            let status = frame.status();
            if status.is_pinned() || status.is_poisoned() || status.usage() > evicted_at {
                continue;
            }
            let dirty = frame.page().filter(|_| status.is_dirty());
            if dirty.is_some_and(|page| self.troubled.contains(&page.file())) {
                continue;
            }
            found.ready += u64::from(counts);
            if let Some(page) = dirty {
                found.written += 1;
                self.chosen.push((page, frame.id()));
                if self.chosen.len() >= SORTED_AT_ONCE {
                    self.write_chosen();
                }
            }
        }
        found
    }

    pub(super) fn write_chosen(&mut self) {
        self.chosen.sort_unstable();
        let start = |pages: &[(PageId, FrameId)]| {
            let file_of = |&(page, id): &(_, _)| self.buffers.file_of(self.buffers.frame(id), page);
            let file = pages.iter().find_map(file_of)?;
            if file.transfers.is_slow() {
                self.troubled.insert(file.id);
                return None;
            }
            Some(WriteBack::start(self.flusher, self.worker, &file, pages, (Origin::Writer, false)))
        };
        let by_file = self.chosen.chunk_by(|a, b| a.0.file() == b.0.file());
        for writes in side_by_side(by_file.filter_map(start), |writes| _ = writes.pause()) {
            if writes.finish().1.is_err() {
                self.troubled.insert(writes.file.id);
            }
        }
        self.chosen.clear();
    }
}
