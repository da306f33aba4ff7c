//! Finding a frame for a miss: what the allocator's demands mean for a page, and what to do when
//! none is met.

use std::time::Duration;

use numapool_allocator::{Demand, Verdict, Wish};
use numapool_descriptor::{Frame, SweepOutcome, Vacant};
use numapool_ids::{FileId, PageId, PartitionId, Slot};
use numapool_sync::{Deadline, Spin};

use crate::buffers::{Buffers, Victim};
use crate::error::{Error, ErrorKind, Result};
use crate::file::FileState;
use crate::flush::{Batch, Flusher, Origin};
use crate::worker::{Counter, Worker};

/// Failed writes after which one miss leaves a file's other dirty pages alone. With a full disk
/// it would otherwise try every one of them.
const TRIES_PER_FILE: usize = 3;

/// One miss's search for a frame, and what it has been through.
pub(super) struct VictimSearch<'b, 'w> {
    buffers: &'b Buffers,
    flusher: &'b Flusher,
    worker: &'w Worker,
    /// The file of each victim that could not be written.
    failures: Vec<FileId>,
    last_failure: Option<Error>,
    /// For pins, and for everything else.
    deadlines: Option<(Deadline, Deadline)>,
    spin: Spin,
}

impl<'b, 'w> VictimSearch<'b, 'w> {
    #[inline]
    pub(super) fn new(flusher: &'b Flusher, worker: &'w Worker) -> Self {
        let (buffers, failures, spin) = (&*flusher.buffers, Vec::new(), Spin::new());
        Self { buffers, flusher, worker, failures, last_failure: None, deadlines: None, spin }
    }

    /// Takes an empty frame or evicts a page. `None` if every frame was busy when it was tried.
    #[inline]
    pub(super) fn next(&mut self, page: PageId, wish: Wish) -> Option<Victim<'b>> {
        let (Buffers { frames, allocator, .. }, worker) = (self.buffers, self.worker);
        let grant = worker.with_cursor((frames, allocator), |cursor| {
            allocator.allocate(cursor, page, wish, self)
        })?;
        let node = self.buffers.partition(grant.partition).node;
        let local = node == worker.node();
        worker.count(if local { Counter::LocalAllocations } else { Counter::RemoteAllocations }, 1);
        if grant.wake_writer {
            self.flusher.host.wake_writer(node);
        }
        Some(Victim { vacant: grant.frame, usage: grant.usage })
    }

    /// Called when a whole search found nothing. Pauses if another may do better.
    #[cold]
    pub(super) fn wait(
        &mut self,
        file: &FileState,
        page: PageId,
        full_timeout: Duration,
        wait_timeout: Duration,
    ) -> Result<()> {
        let begin = || (Deadline::after(full_timeout), Deadline::after(wait_timeout));
        let (for_pins, for_others) = *self.deadlines.get_or_insert_with(begin);
        let shortage = self.buffers.shortage(|file| self.has_given_up_on(file));
        let may_search = shortage.available() > 0 && self.buffers.allocator.search();
        let deadline = match (shortage.in_transfer > 0 || may_search, shortage.unwritable) {
            (true, _) => for_others,
            (false, 0) => for_pins,
            (false, _) => Deadline::NOW,
        };
        if !deadline.has_passed() {
            self.spin.rest();
            return Ok(());
        }
        Err(self.last_failure.take().filter(|_| shortage.unwritable > 0).unwrap_or_else(|| {
            let error = file.error(ErrorKind::PoolFull, "no frame is free");
            error.caused_by(shortage).at_page(page.number())
        }))
    }

    fn has_given_up_on(&self, file: FileId) -> bool {
        self.failures.iter().filter(|&&failed| failed == file).count() >= TRIES_PER_FILE
    }

    /// Writes the victim, if that takes no waiting for a latch: our caller may hold others.
    #[cold]
    fn clean(&mut self, frame: Frame<'b>) -> bool {
        let Some(page) = frame.page().filter(|page| !self.has_given_up_on(page.file())) else {
            return false;
        };
        let mut batch = Batch::new(self.flusher, self.worker, Origin::Foreground);
        if !batch.try_add(frame, page) {
            return false;
        }
        let Some((file, error)) = batch.finish().pop() else { return true };
        self.failures.push(file);
        self.last_failure = Some(error);
        false
    }
}

impl<'b> numapool_allocator::Frames for VictimSearch<'b, '_> {
    type Frame = Vacant<'b>;

    fn take_empty(&mut self, partition: PartitionId, slot: Slot) -> Vacant<'b> {
        self.buffers
            .frames
            .at(partition, slot)
            .take_empty()
            .expect("a frame on a free list is empty")
    }

    #[inline]
    fn visit(&mut self, partition: PartitionId, slot: Slot, demand: Demand) -> Verdict<Vacant<'b>> {
        let (frame, rule) = (self.buffers.frames.at(partition, slot), |usage| demand.spare(usage));
        let mut swept = self.buffers.sweep(frame, rule);
        if matches!(swept.0, SweepOutcome::Dirty) && self.clean(frame) {
            // It may have been pinned, used or changed during the write.
            swept = self.buffers.sweep(frame, rule);
        }
        match swept {
            (SweepOutcome::Taken(frame), evicted) => Verdict::Taken { frame, evicted },
            (SweepOutcome::Spared, _) => Verdict::Spared,
            (SweepOutcome::Busy | SweepOutcome::Dirty, _) => Verdict::Busy,
        }
    }

    #[inline]
    fn prefetch(&mut self, partition: PartitionId, slot: Slot) {
        self.buffers.frames.at(partition, slot).prefetch();
    }

    #[inline]
    fn prefetch_eviction(&mut self, partition: PartitionId, slot: Slot) -> Option<PageId> {
        self.buffers.prefetch_eviction(self.buffers.frames.at(partition, slot))
    }
}
