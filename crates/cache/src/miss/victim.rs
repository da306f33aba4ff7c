//! Finding a frame for a miss: what the allocator's demands mean for a page, and what to do when
//! none is met.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use numapool_allocator::{Demand, Grant, Verdict, Wish};
use numapool_descriptor::{Frame, SweepOutcome, Vacant};
use numapool_ids::{FileId, FrameId, PageId, PartitionId, Slot};
use numapool_sync::{Deadline, Spin};

use crate::buffers::{Buffers, Victim};
use crate::error::{Error, ErrorKind, Result};
use crate::file::FileState;
use crate::flush::{Flusher, Origin, WriteBack};
use crate::worker::{Counter, Worker};

/// Failed writes after which one miss leaves a file's other dirty pages alone. With a full disk
/// it would otherwise try every one of them. Files beyond the first few get one try.
const TRIES_PER_FILE: usize = 3;
const FILES_RETRIED: usize = 8;
/// The frames after a victim that are searched for pages to share its double-write sync.
const NEIGHBOURS: usize = 256;

/// Which pages a search may evict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Victims {
    /// Only clean ones, and only if they are quickly found.
    Clean,
    /// Also dirty ones that need no log flush. This turns to `Any` if none is quickly found.
    Logged,
    Any,
}

/// The search for a frame for one miss, or for each page of one read.
pub(super) struct VictimSearch<'b, 'w> {
    buffers: &'b Buffers,
    flusher: &'b Arc<Flusher>,
    worker: &'w Worker,
    /// The file whose page needs the frame.
    asker: FileId,
    victims: Victims,
    /// Whether the first page that it served was evicted lately.
    is_return: Option<bool>,
    trouble: Option<Box<Trouble>>,
}

/// What a search that did not go smoothly has been through.
#[derive(Default)]
struct Trouble {
    /// For each file, how many of its victims could not be written.
    failures: HashMap<FileId, usize>,
    last_failure: Option<Error>,
    /// Names a file whose pages were passed over because its store was slow.
    stall: Option<Error>,
    has_woken_writer: bool,
    /// For pins, and for everything else.
    deadlines: Option<(Deadline, Deadline)>,
    spin: Spin,
}

impl Trouble {
    fn has_given_up_on(&self, file: FileId) -> bool {
        let tries = if self.failures.len() > FILES_RETRIED { 1 } else { TRIES_PER_FILE };
        self.failures.get(&file).is_some_and(|&failed| failed >= tries)
    }
}

impl<'b, 'w> VictimSearch<'b, 'w> {
    #[inline]
    pub(super) fn new(
        flusher: &'b Arc<Flusher>,
        worker: &'w Worker,
        asker: FileId,
        victims: Victims,
    ) -> Self {
        Self {
            buffers: &flusher.buffers,
            flusher,
            worker,
            asker,
            victims,
            is_return: None,
            trouble: None,
        }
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
        let trouble = self.trouble.get_or_insert_default();
        let begin = || (Deadline::after(full_timeout), Deadline::after(wait_timeout));
        let (for_pins, for_others) = *trouble.deadlines.get_or_insert_with(begin);
        // Tasks that queue for a busy executor can pin every frame, although nobody holds a guard.
        let had_tasks = self.buffers.has_pins_for_tasks();
        let shortage = self.buffers.shortage(|file| trouble.has_given_up_on(file));
        let may_search = shortage.available() > 0 && self.buffers.allocator.search();
        let deadline = match (
            shortage.in_transfer > 0 || may_search || trouble.stall.is_some(),
            shortage.unwritable,
        ) {
            (true, _) => for_others,
            (false, 0) if had_tasks || self.buffers.has_pins_for_tasks() => for_others,
            (false, 0) => for_pins,
            (false, _) => Deadline::NOW,
        };
        if !deadline.has_passed() {
            trouble.spin.rest();
            return Ok(());
        }
        let unwritable = trouble.last_failure.take().filter(|_| shortage.unwritable > 0);
        Err(unwritable.or(trouble.stall.take()).unwrap_or_else(|| {
            let error = file.error(ErrorKind::PoolFull, "no frame is free");
            error.caused_by(shortage).at_page(page.number())
        }))
    }

    /// Writes the victim, if that takes no waiting for a latch: our caller may hold others.
    #[cold]
    fn clean(&mut self, frame: Frame<'b>) -> bool {
        let (buffers, trouble) = (self.buffers, self.trouble.get_or_insert_default());
        let Some(page) = frame.page().filter(|page| !trouble.has_given_up_on(page.file())) else {
            return false;
        };
        let Some(file) = buffers.file_of(frame, page) else { return false };
        let is_spared = match self.victims {
            Victims::Clean => true,
            Victims::Logged => {
                file.wal.needs_flush(buffers.meta(frame.id()).lsn.newest())
                    && file.wal.may_put_off_flush(buffers.frame_count())
            }
            Victims::Any => false,
        };
        if is_spared {
            if !std::mem::replace(&mut trouble.has_woken_writer, true) {
                self.flusher.host.wake_writer(buffers.node_of(frame));
            }
            return false;
        }
        let mut pages = vec![(page, frame.id())];
        if file.storage.has_copies && !file.transfers.is_slow() {
            let needs_log = |id| file.wal.needs_flush(buffers.meta(id).lsn.newest());
            let flushes_anyway = needs_log(frame.id());
            let neighbours = cold_neighbours(buffers, frame, file.id);
            pages.extend(neighbours.filter(|&(_, id)| flushes_anyway || !needs_log(id)));
            pages.sort_unstable();
        }
        match write_for_miss(self.flusher, self.worker, self.asker, &file, &pages) {
            Ok(()) => return !frame.status().is_dirty(),
            Err(error) if error.is_stalled() => trouble.stall = Some(error),
            Err(error) => {
                *trouble.failures.entry(file.id).or_default() += 1;
                trouble.last_failure = Some(error);
            }
        }
        false
    }
}

/// Writes `pages` of `file` so that a miss on `asker` can have their frames. The caller risks
/// hanging with its own file's store, but never with another's.
pub(super) fn write_for_miss(
    flusher: &Arc<Flusher>,
    worker: &Worker,
    asker: FileId,
    file: &Arc<FileState>,
    pages: &[(PageId, FrameId)],
) -> Result<()> {
    let here = file.id == asker || file.storage.is_released();
    let is_stalled = if here { file.transfers.is_hung() } else { file.transfers.is_slow() };
    if is_stalled && !file.storage.is_released() {
        return Err(file.stalled());
    }
    WriteBack::start(flusher, worker, file, pages, (Origin::Foreground, here)).finish().1
}

/// Dirty pages of `file` that lie after `frame`, and that nobody has used lately.
fn cold_neighbours(
    buffers: &Buffers,
    frame: Frame<'_>,
    file: FileId,
) -> impl Iterator<Item = (PageId, FrameId)> {
    let (partition, slot) = frame.place();
    let frames = buffers.partition(partition).frames() as usize;
    let slots = (1..frames.min(NEIGHBOURS))
        .map(move |step| Slot::from_index((slot.index() + step) % frames));
    slots.map(move |slot| buffers.frames.at(partition, slot)).filter_map(move |frame| {
        let status = frame.status();
        let is_cold = status.is_dirty() && status.usage() <= 1 && !status.is_pinned();
        Some((frame.page().filter(|page| is_cold && page.file() == file)?, frame.id()))
    })
}

/// Until a page is loaded, the anchor may still be that of the frame's previous page.
fn may_demote(buffers: &Buffers, frame: Frame<'_>) -> bool {
    frame.status().is_loaded() && !buffers.meta(frame.id()).votes.is_anchored()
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

    fn reprieve(&mut self, partition: PartitionId, slot: Slot, demand: Demand) -> bool {
        let frame = self.buffers.frames.at(partition, slot);
        let is_victim =
            demand.spare(frame.status().usage()).is_none() && may_demote(self.buffers, frame);
        is_victim && matches!(frame.sweep(|usage| Some(usage.max(1))), SweepOutcome::Spared)
    }

    fn demote(
        &mut self,
        partition: PartitionId,
        slot: Slot,
        target: Grant<Vacant<'b>>,
    ) -> Option<Vacant<'b>> {
        let (buffers, host) = (self.buffers, &self.flusher.host);
        let (frame, to) =
            (buffers.frames.at(partition, slot), buffers.partition(target.partition).node);
        if target.wake_writer {
            host.wake_writer(to);
        }
        // The frame may have got another page while the target was sought.
        let moved = match frame.page().filter(|_| may_demote(buffers, frame)) {
            Some(page) => buffers.move_page(frame, page, target.frame),
            None => Err(target.frame),
        };
        let vacant = moved.map_err(|unused| buffers.free(unused)).ok()?;
        self.worker.count(Counter::Demotions, 1);
        host.page_moved(buffers.node_of(frame), to);
        Some(vacant)
    }

    /// Were only some pages of a range kept, filling its gaps would take many short reads.
    #[inline]
    fn counts_as_return(&mut self, is_ghost: bool) -> bool {
        *self.is_return.get_or_insert(is_ghost)
    }

    fn search_thoroughly(&mut self) -> bool {
        if self.victims == Victims::Logged {
            self.victims = Victims::Any;
        }
        self.victims == Victims::Any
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
