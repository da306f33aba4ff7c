//! A shrink, step by step from the end of each partition.
//!
//! A step tells the allocator to retire some more frames, and then empties them. A page there
//! moves into the frame of a colder one that would have stayed, or else is evicted. Misses go on
//! using the frames below the step, so a shrink that is held up has cost the pool little.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{iter, thread};

use numapool_allocator::Policy;
use numapool_descriptor::{Frame, PinPolicy, Status, SweepOutcome, Touch, Vacant};
use numapool_ids::{NodeRank, PartitionId, Slot};
use numapool_sync::Deadline;

use super::cleaner::Cleaner;
use super::refuge::Refuge;
use crate::buffers::Buffers;
use crate::error::{Error, ErrorKind, Result};
use crate::maintenance::Maintainer;
use crate::worker::{Counter, Worker};

/// The steps in which a partition gets to its new size.
const STEPS: u32 = 32;
/// How long new readers of a page are held back, so that those before them can finish.
const LATCH_WAIT: Duration = Duration::from_millis(2);
/// How long a shrink is held up before it evicts the hot pages that may not move.
const MOVE_WAIT: Duration = Duration::from_millis(100);
/// The pauses between tries for a frame that is held.
const MIN_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(50);
/// How long pages get to show that they are still in use, when too many seem to be.
const PROOF_PERIOD: Duration = Duration::from_millis(10);
const PROOF_PERIODS: u32 = 10;

pub(crate) struct Shrink<'c> {
    maintainer: &'c Maintainer,
    buffers: &'c Buffers,
    worker: &'c Worker,
    /// By partition: the frames that it is to keep.
    targets: Vec<u32>,
    /// By node.
    refuges: Vec<Refuge<'c>>,
    cleaner: Cleaner<'c>,
    /// The time that has gone on trying again.
    stalled: Duration,
}

impl<'c> Shrink<'c> {
    /// No partition may have fewer frames than its target.
    pub(crate) fn new(maintainer: &'c Maintainer, worker: &'c Worker, targets: Vec<u32>) -> Self {
        let buffers = &*maintainer.buffers;
        let refuge = |node: usize| {
            let own = buffers.partitions().filter(|(_, partition)| partition.node.index() == node);
            Refuge::new(buffers, own.map(|(id, _)| (id, targets[id.index()])).collect())
        };
        let refuges = (0..buffers.nodes()).map(refuge).collect();
        let cleaner = Cleaner::new(&maintainer.flusher, worker);
        Self { maintainer, buffers, worker, targets, refuges, cleaner, stalled: Duration::ZERO }
    }

    /// Tells `shrunk` the size of every partition whenever one has fallen.
    pub(crate) fn run(mut self, shrunk: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        self.tell_hot_from_stale();
        let outcome = self.take_steps(shrunk);
        // What an unfinished step has emptied goes back into use.
        self.buffers.allocator.resize(&self.buffers.sizes());
        outcome
    }

    fn take_steps(&mut self, shrunk: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let mut sizes = self.buffers.sizes();
        let step = |(size, target): (&u32, &u32)| (size - target).div_ceil(STEPS);
        let steps: Vec<_> = sizes.iter().zip(&self.targets).map(step).collect();
        let (mut limits, mut pause) = (sizes.clone(), Duration::ZERO);
        while sizes != self.targets {
            self.maintainer.files.check_open()?;
            let limit = |index: usize| match sizes[index] > limits[index] {
                true => limits[index],
                false => sizes[index].saturating_sub(steps[index]).max(self.targets[index]),
            };
            let next: Vec<_> = (0..sizes.len()).map(limit).collect();
            // With no step to begin, this is another try for frames that were held.
            let retried_since = (next == limits).then(Instant::now);
            if retried_since.is_none() {
                (limits, pause) = (next, Duration::ZERO);
                self.buffers.allocator.resize(&limits);
            } else if self.stalled >= self.maintainer.wait_timeout {
                return Err(self.obstacle(&sizes));
            } else {
                thread::sleep(pause);
                pause = (pause * 2).clamp(MIN_PAUSE, MAX_PAUSE);
            }
            let empty =
                |index| self.empty(PartitionId::from_index(index), limits[index]..sizes[index]);
            let reached: Vec<_> = (0..sizes.len()).map(empty).collect();
            self.stalled += retried_since.map_or(Duration::ZERO, |since| since.elapsed());
            if reached != sizes {
                sizes = reached;
                self.buffers.set_sizes(&sizes);
                shrunk(&sizes)?;
            }
        }
        Ok(())
    }

    /// Where nothing has been evicted for long, every page is at the highest usage. If those are
    /// more than can stay, this ages them, and gives the ones that are in use time to recover.
    fn tell_hot_from_stale(&self) {
        let (buffers, cap) = (self.buffers, self.buffers.allocator.usage_cap());
        let mut has_aged = false;
        for node in (0..buffers.nodes()).map(NodeRank::from_index) {
            let ids =
                || buffers.partitions().filter(move |(_, it)| it.node == node).map(|(id, _)| id);
            let frames = || ids().flat_map(|id| buffers.frames_of(id));
            let kept: usize = ids().map(|id| self.targets[id.index()] as usize).sum();
            let are_too_many = |wanted: &dyn Fn(Status) -> bool| {
                frames().filter(|frame| wanted(frame.status())).count() > kept
            };
            if are_too_many(&|status| status.usage() == cap) {
                // A bias shows a longer run of reads than usage can count. Dirty pages seldom get one.
                let is_proven = |status: Status| status.is_biased() || status.is_dirty();
                let others_fall = if are_too_many(&is_proven) { 2 } else { 1 };
                for frame in frames() {
                    let fall = if is_proven(frame.status()) { 1 } else { others_fall };
                    _ = buffers.sweep(frame, |usage| Some(usage.saturating_sub(fall)));
                }
                has_aged = true;
            }
        }
        let hits = || {
            self.maintainer
                .flusher
                .workers
                .groups()
                .iter()
                .map(|it| it.counts[Counter::Hits])
                .sum::<u64>()
        };
        // An idle pool has nothing to prove.
        for _ in 0..if has_aged { PROOF_PERIODS } else { 0 } {
            let before = hits();
            thread::sleep(PROOF_PERIOD);
            if hits() == before {
                break;
            }
        }
    }

    /// Retires as much of `slots` as it can, and gives the slot from which on all are.
    fn empty(&mut self, id: PartitionId, slots: Range<u32>) -> u32 {
        let buffers = self.buffers;
        let frame_at = |slot| buffers.frames.at(id, Slot::new(slot));
        let dirty: Vec<_> =
            slots.clone().map(frame_at).filter(|&frame| !self.clear(frame)).collect();
        self.cleaner.write(dirty.iter().copied());
        dirty.into_iter().for_each(|frame| _ = self.clear(frame));

        let mut end = buffers.allocator.retired_from(id, slots.end);
        while end > slots.start {
            self.insist(frame_at(end - 1));
            match buffers.allocator.retired_from(id, end) {
                lower if lower < end => end = lower,
                _ => break,
            }
        }
        end
    }

    /// Moves or evicts the page, without waiting for it. False if it must be written first.
    fn clear(&mut self, frame: Frame<'c>) -> bool {
        let status = frame.status();
        if status.is_pinned() || status.is_in_transfer() {
            return true;
        }
        if let Some(page) = frame.page()
            && let Some(target) = self.room_for(frame)
        {
            let (Ok(spare) | Err(spare)) = self.buffers.move_page(frame, page, target);
            self.buffers.free(spare);
            return true;
        }
        self.evict(frame)
    }

    /// False if the page must be written first.
    fn evict(&self, frame: Frame<'c>) -> bool {
        match self.buffers.sweep(frame, |_| None).0 {
            SweepOutcome::Taken(vacant) => self.buffers.free(vacant),
            SweepOutcome::Dirty => return false,
            SweepOutcome::Busy | SweepOutcome::Spared => {}
        }
        true
    }

    /// For a page that is never left alone: takes its latch. One that is never clean either moves
    /// even if that evicts a page as hot.
    fn insist(&mut self, frame: Frame<'c>) {
        self.clear(frame);
        // Its store may have recovered, and no other write need come to show that.
        if self.cleaner.failure(frame).is_some() {
            self.cleaner.write(iter::once(frame));
        }
        let Some(page) = frame.page().filter(|_| self.cleaner.failure(frame).is_none()) else {
            return;
        };
        let (buffers, reader) = (self.buffers, self.worker.reader());
        let Some(file) = buffers.file_of(frame, page) else { return };
        let wait = LATCH_WAIT.min(self.maintainer.wait_timeout);
        let latch = || {
            // A file that has lost its last handle would take this latch for a forgotten guard.
            let open = file.try_lock_for_close()?;
            let by = Deadline::after(wait);
            let mut latch = frame.write(reader, page, Touch::None, PinPolicy::Nobody, by).ok()?;
            latch.leave_unchanged();
            Some((latch, open))
        };
        // Finding room evicts a page and may wait for a store, so it comes between two latches:
        // one that shows that the page can be had at all, and one for the copy.
        let Some(is_clean) = latch().map(|held| held.0.found_clean()) else { return };
        let home = buffers.node_of(frame).index();
        let target = self.room_for(frame);
        let target =
            target.or_else(|| (!is_clean).then(|| self.refuges[home].any(&mut self.cleaner))?);
        // This may drop the target's last file, with its codec and its log, so it comes before the latch.
        target.iter().for_each(|target| buffers.assign_file(target.frame(), None));
        let (latch, open) = latch().unzip();
        match (latch, target) {
            (Some(latch), Some(target)) => match buffers.move_latched(latch, target) {
                Ok(spare) => spare.into_iter().for_each(|spare| buffers.free(spare)),
                Err(spare) => {
                    drop(open);
                    buffers.free(spare);
                    // Its file lets no page move. That is mostly over soon, but may be for good.
                    if self.stalled >= MOVE_WAIT.min(self.maintainer.wait_timeout / 2) {
                        self.cleaner.write(iter::once(frame));
                        self.evict(frame);
                    }
                }
            },
            (Some(latch), None) if latch.found_clean() => buffers.invalidate(latch),
            (_, target) => target.into_iter().for_each(|spare| buffers.free(spare)),
        }
    }

    /// A frame that is empty or has a colder page than `frame`: on its own node, or else the nearest.
    fn room_for(&mut self, frame: Frame<'c>) -> Option<Vacant<'c>> {
        let (buffers, usage, home) =
            (self.buffers, frame.status().usage(), self.buffers.node_of(frame));
        let may_leave = buffers.allocator.policy() != Policy::Local
            && !buffers.meta(frame.id()).votes.is_anchored();
        let nearest = buffers.allocator.nearest(home);
        nearest[..if may_leave { nearest.len() } else { 1 }]
            .iter()
            .find_map(|node| self.refuges[node.index()].colder_than(usage, &mut self.cleaner))
    }

    /// What holds the last frame of the first partition that is too large, unless a store's failure
    /// holds another's.
    fn obstacle(&self, sizes: &[u32]) -> Error {
        let stuck = (0..sizes.len()).filter(|&index| sizes[index] > self.targets[index]);
        let last = |index| {
            self.buffers.frames.at(PartitionId::from_index(index), Slot::new(sizes[index] - 1))
        };
        let frames: Vec<_> = stuck.map(last).collect();
        if let Some(failure) = frames.iter().find_map(|&frame| self.cleaner.failure(frame)) {
            return failure.clone();
        }
        let (frame, status) = (frames[0], frames[0].status());
        let message = match frame.page() {
            None => "a load that has not ended holds a frame",
            Some(_) if status.is_in_transfer() => "the page is still being read or written",
            Some(_)
                if status.is_pinned()
                    || self.buffers.frames.held_by_bias().contains(&frame.id()) =>
            {
                "a guard or a pin holds the page"
            }
            Some(_) => "the page stays in use or dirty, and no other frame can take it",
        };
        let place = frame.page().and_then(|page| Some((self.buffers.file_of(frame, page)?, page)));
        match place {
            Some((file, page)) => file.error(ErrorKind::Timeout, message).at_page(page.number()),
            None => Error::new(ErrorKind::Timeout, message),
        }
    }
}
