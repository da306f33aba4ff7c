//! Rings: a few frames used over and over, so that bulk work does not flush the pool.

use std::collections::VecDeque;

use numapool_allocator::Wish;
use numapool_descriptor::Swept;
use numapool_ids::{FrameId, PageId};

use crate::access::Manner;
use crate::evict::Room;
use crate::write_back::{Batch, Origin};
use crate::{Cache, Counter, File, ReadGuard, Result, Worker, WriteGuard};

/// No ring is larger than this part of the pool.
const POOL_PART: usize = 8;
/// A ring that must write its oldest page writes up to so many, as they tend to be neighbours.
const WRITTEN_TOGETHER: usize = 32;

/// The kind of work that a ring is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingKind {
    /// 256 KiB. A dirty page that would need the log flushed is left to the pool.
    BulkRead,
    /// 16 MiB. Dirty pages are written, and their frames used again.
    BulkWrite,
    /// 2 MiB. Dirty pages are written, and their frames used again.
    Vacuum,
}

/// The frames that one piece of bulk work has loaded pages into. It holds none of them: a frame
/// that others pin, use or evict just leaves the ring.
#[derive(Debug)]
pub struct Ring {
    kind: RingKind,
    /// Oldest first.
    slots: VecDeque<(FrameId, PageId)>,
    base: usize,
    capacity: usize,
    most: usize,
    /// The usage at which the allocator starts a page.
    usage: u8,
}

impl Cache {
    /// An empty ring.
    pub fn ring(&self, kind: RingKind) -> Ring {
        let bytes = match kind {
            RingKind::BulkRead => 256 << 10,
            RingKind::BulkWrite => 16 << 20,
            RingKind::Vacuum => 2 << 20,
        };
        let most = (self.frame_count / POOL_PART).max(1);
        let base = (bytes / self.page_size()).clamp(1, most);
        Ring { kind, slots: VecDeque::new(), base, capacity: base, most, usage: 0 }
    }
}

impl Ring {
    /// As [`File::read`], loading into the ring.
    pub fn read<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<ReadGuard<'f>> {
        file.read_as(worker, number, Manner::through(self))
    }

    /// As [`File::write`], loading into the ring.
    pub fn write<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<WriteGuard<'f>> {
        file.write_as(worker, number, Manner::through(self))
    }

    /// As [`File::overwrite`], in a frame of the ring.
    pub fn overwrite<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<WriteGuard<'f>> {
        file.overwrite_as(worker, number, Manner::through(self))
    }

    /// Grows for a scan that reads `pages` ahead. Gives how far ahead it has room for.
    pub(crate) fn make_room_for(&mut self, pages: usize) -> usize {
        self.capacity = self.capacity.max((self.base + pages).min(self.most));
        pages.min(self.capacity.saturating_sub(self.base.min(self.capacity / 2)))
    }

    pub(crate) fn remember(&mut self, frame: FrameId, page: PageId, usage: u8) {
        self.slots.push_back((frame, page));
        self.usage = usage;
    }

    /// The oldest frame, if the ring is full and nobody else has taken an interest in it.
    pub(crate) fn reuse<'c>(
        &mut self,
        cache: &'c Cache,
        worker: &Worker,
        wish: Wish,
    ) -> Option<Room<'c>> {
        if self.slots.len() < self.capacity {
            return None;
        }
        let (id, page) = self.slots.pop_front()?;
        let frame = cache.frames.get(id).filter(|frame| frame.has(page))?;
        if matches!(wish, Wish::Node(node) if node != cache.partition_of(frame).node) {
            return None;
        }
        let rule = |usage| (usage > 1).then_some(usage);
        let mut swept = frame.sweep(rule);
        if matches!(swept, Swept::Dirty) {
            self.clean(cache, worker, (id, page));
            swept = frame.sweep(rule);
        }
        let Swept::Taken(vacant) = swept else { return None };
        cache.unmap(frame);
        worker.count(Counter::RingReuses, 1);
        Some(Room { vacant, usage: self.usage })
    }

    fn clean(&self, cache: &Cache, worker: &Worker, oldest: (FrameId, PageId)) {
        let mut batch = Batch::new(cache, worker, Origin::Foreground);
        let next = self
            .slots
            .iter()
            .copied()
            .take(WRITTEN_TOGETHER.min(self.capacity / 2).saturating_sub(1));
        for (id, page) in std::iter::once(oldest).chain(next) {
            let Some(frame) = cache.frames.get(id) else { break };
            let needs_log = || {
                let file = cache.partition_of(frame).member(page.file());
                let newest = cache.cold(id).positions.newest();
                file.is_some_and(|file| cache.needs_log_flush(&file, newest))
            };
            if (self.kind == RingKind::BulkRead && needs_log()) || !batch.try_add(frame, page) {
                break;
            }
        }
        // A page that could not be written stays dirty, and leaves the ring.
        batch.finish();
    }
}
