//! Making room: what the allocator's demands mean for a frame, and what to do when none is met.

use numapool_allocator::{Demand, Verdict, Wish};
use numapool_descriptor::{Frame, Swept, Vacant};
use numapool_ids::{FileId, PageId, PartitionId, Slot};
use numapool_sync::{Deadline, Spin};

use crate::file::FileState;
use crate::write_back::{Batch, Origin};
use crate::{Cache, Counter, Error, ErrorKind, Result, Worker};

/// Failed writes after which one miss leaves a file's other dirty pages alone. With a full disk
/// it would otherwise try every one of them.
const TRIES_PER_FILE: usize = 3;

/// An unmapped frame, and the usage at which its next page starts.
pub(crate) struct Room<'a> {
    pub(crate) vacant: Vacant<'a>,
    pub(crate) usage: u8,
}

/// What one miss has been through in its search for a frame.
#[derive(Default)]
pub(crate) struct Patience {
    /// The file of each victim that could not be written.
    failures: Vec<FileId>,
    last_failure: Option<Error>,
    /// For pins, and for everything else.
    deadlines: Option<(Deadline, Deadline)>,
    spin: Spin,
}

impl Patience {
    fn has_given_up_on(&self, file: FileId) -> bool {
        self.failures.iter().filter(|&&failed| failed == file).count() >= TRIES_PER_FILE
    }

    /// Called when a whole search found nothing. Pauses if another may do better.
    #[cold]
    pub(crate) fn wait(&mut self, cache: &Cache, file: &FileState, page: PageId) -> Result<()> {
        let begin = || (Deadline::after(cache.full_timeout), cache.deadline());
        let (for_pins, for_others) = *self.deadlines.get_or_insert_with(begin);
        let shortage = cache.shortage(|file| self.has_given_up_on(file));
        let hopeful =
            shortage.in_transfer > 0 || (shortage.available() > 0 && cache.allocator.search());
        let deadline = match (hopeful, shortage.unwritable) {
            (true, _) => for_others,
            (false, 0) => for_pins,
            (false, _) => Deadline::NOW,
        };
        if !deadline.has_passed() {
            self.spin.rest();
            return Ok(());
        }
        Err(self.last_failure.take().filter(|_| shortage.unwritable > 0).unwrap_or_else(|| {
            file.error(ErrorKind::PoolFull, "no frame is free")
                .caused_by(shortage)
                .at_page(page.number())
        }))
    }
}

impl Cache {
    /// Takes an empty frame or evicts a page. `None` if every frame was busy when it was tried.
    #[inline]
    pub(crate) fn make_room(
        &self,
        worker: &Worker,
        page: PageId,
        wish: Wish,
        patience: &mut Patience,
    ) -> Option<Room<'_>> {
        let mut victims = Victims { cache: self, worker, patience };
        let grant = worker.with_cursor(self, |cursor| {
            self.allocator.allocate(cursor, page, wish, &mut victims)
        })?;
        let node = self.partitions[grant.partition.index()].node;
        let local = node == worker.node();
        worker.count(if local { Counter::LocalAllocations } else { Counter::RemoteAllocations }, 1);
        if grant.wake_writer {
            self.host.wake_writer(node);
        }
        Some(Room { vacant: grant.frame, usage: grant.usage })
    }
}

struct Victims<'c, 'w> {
    cache: &'c Cache,
    worker: &'w Worker,
    patience: &'w mut Patience,
}

impl<'c> numapool_allocator::Frames for Victims<'c, '_> {
    type Frame = Vacant<'c>;

    fn take_empty(&mut self, partition: PartitionId, slot: Slot) -> Vacant<'c> {
        self.cache.frames.at(partition, slot).take_empty().expect("a frame on a free list is empty")
    }

    #[inline]
    fn visit(&mut self, partition: PartitionId, slot: Slot, demand: Demand) -> Verdict<Vacant<'c>> {
        let frame = self.cache.frames.at(partition, slot);
        let rule = |usage| demand.spare(usage);
        let mut swept = frame.sweep(rule);
        if matches!(swept, Swept::Dirty) && self.clean(frame) {
            // It may have been pinned, used or changed during the write.
            swept = frame.sweep(rule);
        }
        match swept {
            Swept::Taken(vacant) => {
                Verdict::Taken { evicted: self.cache.unmap(frame), frame: vacant }
            }
            Swept::Spared => Verdict::Spared,
            Swept::Busy | Swept::Dirty => Verdict::Busy,
        }
    }

    #[inline]
    fn prefetch(&mut self, partition: PartitionId, slot: Slot) {
        self.cache.frames.at(partition, slot).prefetch();
    }

    #[inline]
    fn prefetch_eviction(&mut self, partition: PartitionId, slot: Slot) -> Option<PageId> {
        let cold = &self.cache.partitions[partition.index()].cold[slot.index()];
        // It may lie across two lines.
        numapool_sync::prefetch(&cold.link);
        numapool_sync::prefetch(&cold.positions);
        let page = self.cache.frames.at(partition, slot).page()?;
        self.cache.table.prefetch(page);
        Some(page)
    }
}

impl Victims<'_, '_> {
    /// Writes the victim, if that takes no waiting for a latch: our caller may hold others.
    #[cold]
    fn clean(&mut self, frame: Frame<'_>) -> bool {
        let Some(page) = frame.page().filter(|page| !self.patience.has_given_up_on(page.file()))
        else {
            return false;
        };
        let mut batch = Batch::new(self.cache, self.worker, Origin::Foreground);
        if !batch.try_add(frame, page) {
            return false;
        }
        let Some((file, error)) = batch.finish().pop() else { return true };
        self.patience.failures.push(file);
        self.patience.last_failure = Some(error);
        false
    }
}
