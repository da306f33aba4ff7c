//! Rings: a few frames used over and over, so that bulk work does not flush the pool.

use std::collections::VecDeque;
use std::sync::Arc;

use numapool_allocator::Wish;
use numapool_descriptor::SweepOutcome;
use numapool_ids::{FileId, FrameId, PageId};

use super::victim::write_for_miss;
use crate::buffers::{Buffers, Victim};
use crate::flush::Flusher;
use crate::worker::{Counter, Worker};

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
pub(crate) struct RingFrames {
    kind: RingKind,
    /// Oldest first.
    slots: VecDeque<(FrameId, PageId)>,
    /// The frames that its kind of work wants, and those that a scan wants besides.
    wanted: usize,
    ahead: usize,
    /// The usage at which the allocator starts a page.
    usage: u8,
}

impl RingFrames {
    pub(crate) fn new(kind: RingKind, buffers: &Buffers) -> Self {
        let bytes = match kind {
            RingKind::BulkRead => 256 << 10,
            RingKind::BulkWrite => 16 << 20,
            RingKind::Vacuum => 2 << 20,
        };
        let wanted = (bytes / buffers.frames.page_size()).max(1);
        Self { kind, slots: VecDeque::new(), wanted, ahead: 0, usage: 0 }
    }

    /// Grows for a scan that reads `pages` ahead. Gives how far ahead it has room for.
    pub(crate) fn make_room_for(&mut self, pages: usize, buffers: &Buffers) -> usize {
        self.ahead = self.ahead.max(pages);
        let capacity = self.capacity(buffers);
        pages.min(capacity - self.wanted.min(capacity / 2))
    }

    /// It follows the size of the pool.
    fn capacity(&self, buffers: &Buffers) -> usize {
        (self.wanted + self.ahead).min(buffers.frame_count() / POOL_PART).max(1)
    }

    pub(super) fn remember(&mut self, frame: FrameId, page: PageId, usage: u8) {
        self.slots.push_back((frame, page));
        self.usage = usage;
    }

    /// The oldest frame, if the ring is full and nobody else has taken an interest in it.
    pub(super) fn reuse<'c>(
        &mut self,
        flusher: &'c Arc<Flusher>,
        worker: &Worker,
        asker: FileId,
        wish: Wish,
    ) -> Option<Victim<'c>> {
        let excess = self.slots.len().checked_sub(self.capacity(&flusher.buffers))?;
        self.slots.drain(..excess);
        let (id, page) = self.slots.pop_front()?;
        let frame = flusher.buffers.frames.get(id).filter(|frame| frame.has(page))?;
        if matches!(wish, Wish::Node(node) if node != flusher.buffers.node_of(frame)) {
            return None;
        }
        let rule = |usage| (usage > 1).then_some(usage);
        let mut swept = flusher.buffers.sweep(frame, rule).0;
        if matches!(swept, SweepOutcome::Dirty) {
            self.clean(flusher, worker, asker, (id, page));
            swept = flusher.buffers.sweep(frame, rule).0;
        }
        let SweepOutcome::Taken(vacant) = swept else { return None };
        worker.count(Counter::RingReuses, 1);
        Some(Victim { vacant, usage: self.usage })
    }

    fn clean(
        &self,
        flusher: &Arc<Flusher>,
        worker: &Worker,
        asker: FileId,
        oldest: (FrameId, PageId),
    ) {
        let buffers = &*flusher.buffers;
        let Some(file) = buffers.file_of(buffers.frame(oldest.0), oldest.1) else { return };
        let is_due = |&(id, page): &(FrameId, PageId)| {
            let needs_log = || file.wal.needs_flush(buffers.meta(id).lsn.newest());
            page.file() == file.id && !(self.kind == RingKind::BulkRead && needs_log())
        };
        let due = std::iter::once(oldest).chain(self.slots.iter().copied()).take_while(is_due);
        let together = (self.capacity(buffers) / 2).clamp(1, WRITTEN_TOGETHER);
        let mut pages: Vec<_> = due.take(together).map(|(id, page)| (page, id)).collect();
        if !pages.is_empty() {
            pages.sort_unstable();
            // A page that could not be written stays dirty, and leaves the ring.
            let _ = write_for_miss(flusher, worker, asker, &file, &pages);
        }
    }
}
