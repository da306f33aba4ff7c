//! Fixing a page: finding it, or else giving it a frame and reading it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use numapool_descriptor::{Frame, LatchError, Touch};
use numapool_ids::PageId;
use numapool_sync::atomic::{Ordering, fence};
use numapool_sync::{Deadline, Spin};

use super::mode::Mode;
use super::strategy::AccessStrategy;
use super::victim::{VictimSearch, Victims};
use crate::buffers::{Buffers, Mapping, Victim};
use crate::error::Result;
use crate::file::{Affinity, FileState};
use crate::flush::Flusher;
use crate::follow::Follower;
use crate::task::Helpers;
use crate::worker::{Counter, Worker};

/// One read in so many is timed.
const READS_PER_TIMING: u64 = 16;

/// What brings pages into the buffers.
pub(crate) struct Loader {
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) flusher: Arc<Flusher>,
    pub(crate) follower: Follower,
    /// What reads are taken to last, in place of timing them.
    pub(crate) read_time: Option<Duration>,
    pub(crate) helpers: Arc<Helpers>,
    /// How long a miss waits when every frame is pinned, and when frames are otherwise busy.
    pub(crate) full_timeout: Duration,
    pub(crate) wait_timeout: Duration,
}

/// A thread that wants pages of a file.
pub(crate) struct Request<'a, 'r> {
    pub(crate) worker: &'a Worker,
    pub(crate) file: &'a Arc<FileState>,
    pub(crate) strategy: AccessStrategy<'r>,
}

impl Loader {
    /// Holds page `number` in `mode`, and loads it if need be. It fails if others hold the page
    /// until `deadline`.
    #[inline]
    pub(crate) fn fix<'b, M: Mode<'b>>(
        &'b self,
        request: Request<'_, '_>,
        number: u64,
        mode: M,
        deadline: Deadline,
    ) -> Result<M::Hold> {
        let file = request.file;
        self.find_or_load(request, number, mode, deadline)?
            .map_err(|error| file.latch_error(error, number))
    }

    /// As [`fix`](Self::fix), but `None` in place of waiting for the latch.
    pub(crate) fn try_fix<'b, M: Mode<'b>>(
        &'b self,
        request: Request<'_, '_>,
        number: u64,
        mode: M,
    ) -> Result<Option<M::Hold>> {
        let file = request.file;
        match self.find_or_load(request, number, mode, Deadline::NOW)? {
            Ok(hold) => Ok(Some(hold)),
            Err(LatchError::Busy | LatchError::HeldByCaller) => Ok(None),
            Err(error) => Err(file.latch_error(error, number)),
        }
    }

    #[inline]
    fn find_or_load<'b, M: Mode<'b>>(
        &'b self,
        mut request: Request<'_, '_>,
        number: u64,
        mode: M,
        deadline: Deadline,
    ) -> Result<Result<M::Hold, LatchError>> {
        let Request { worker, file, .. } = request;
        if M::WRITES {
            file.check_writable()?;
        }
        let mut spin = Spin::new();
        loop {
            let page = file.check_bounds(number)?;
            let frame = match self.buffers.find(page) {
                Some(frame) if self.sample(&request, frame, page) => continue,
                Some(frame) => frame,
                None => match self.map(&mut request, page)? {
                    Mapping::Existing(frame) => frame,
                    Mapping::New(mut load) => {
                        if M::READS_STORE {
                            let started = self.times_read(worker).then(Instant::now);
                            file.verify_read(
                                number,
                                file.storage.read_page(number, load.bytes_mut()),
                            )?;
                            started.inspect(|started| self.note_read(worker, started.elapsed()));
                        }
                        return Ok(Ok(load.finish(|page| mode.finish_load(page, worker.reader()))));
                    }
                },
            };
            match self.acquire(&request, frame, page, mode, deadline)? {
                // It is being evicted or moved, or its load failed.
                Err(LatchError::Gone) => spin.pause(),
                outcome => return Ok(outcome),
            }
        }
    }

    /// Takes a sample, if the coming hit is due for one. The page may then be in another frame.
    #[inline]
    pub(crate) fn sample(&self, request: &Request<'_, '_>, frame: Frame<'_>, page: PageId) -> bool {
        let is_due =
            request.worker.hits_until_sample() == 0 && request.strategy.touch != Touch::None;
        if is_due {
            self.follower.sample(request.worker, frame, page);
        }
        is_due
    }

    /// Whether to time the read of the worker's latest miss.
    #[inline]
    fn times_read(&self, worker: &Worker) -> bool {
        self.buffers.nodes() > 1 && worker.allocations() % READS_PER_TIMING == 1
    }

    #[cold]
    fn note_read(&self, worker: &Worker, took: Duration) {
        let (buffers, took) = (&self.buffers, self.read_time.unwrap_or(took));
        // A larger page takes longer to copy too.
        let took = took / buffers.frames.page_size().div_ceil(8 << 10) as u32;
        worker.with_cursor((&buffers.frames, &buffers.allocator), |cursor| cursor.note_read(took));
    }

    /// Holds a page that was found in `frame`, and counts the hit.
    #[inline]
    pub(crate) fn acquire<'b, M: Mode<'b>>(
        &self,
        request: &Request<'_, '_>,
        frame: Frame<'b>,
        page: PageId,
        mode: M,
        deadline: Deadline,
    ) -> Result<Result<M::Hold, LatchError>> {
        let (worker, file, touch) = (request.worker, request.file, request.strategy.touch);
        let acquire = |deadline| mode.acquire(frame, worker.reader(), page, touch, deadline);
        let hold = match acquire(Deadline::NOW.or_sooner(deadline)) {
            Err(LatchError::Busy) if !deadline.has_passed() => {
                worker.count(Counter::LatchWaits, 1);
                await_load(file, frame, page)?;
                acquire(deadline)
            }
            outcome => outcome,
        };
        // A scan counted its own page as a miss when it read ahead.
        if hold.is_ok() && touch != Touch::None {
            worker.count(Counter::Hits, 1);
            self.buffers.note_request(frame.id(), page, touch);
        }
        Ok(hold)
    }

    /// Gives `page` a frame, waiting for one if need be.
    #[inline]
    fn map(&self, request: &mut Request<'_, '_>, page: PageId) -> Result<Mapping<'_>> {
        if request.file.extent.is_being_deallocated(page.number()) {
            request.file.lock_for_resize()?;
        }
        let mut search =
            VictimSearch::new(&self.flusher, request.worker, page.file(), Victims::Logged);
        loop {
            if let Some(mapping) = self.try_map(request, page, &mut search)? {
                return Ok(mapping);
            }
            if let Some(frame) = self.buffers.find_exact(page) {
                return Ok(Mapping::Existing(frame));
            }
            search.wait(request.file, page, self.full_timeout, self.wait_timeout)?;
        }
    }

    /// Gives `page` a frame, unless all of them are busy.
    #[inline]
    pub(super) fn try_map<'b>(
        &'b self,
        request: &mut Request<'_, '_>,
        page: PageId,
        search: &mut VictimSearch<'b, '_>,
    ) -> Result<Option<Mapping<'b>>> {
        let Some(victim) = self.find_victim(request, page, search)? else { return Ok(None) };
        self.map_to(request, page, victim).map(Some)
    }

    /// Takes an empty frame, or evicts a page.
    #[inline]
    pub(super) fn find_victim<'b>(
        &'b self,
        Request { worker, file, strategy }: &mut Request<'_, '_>,
        page: PageId,
        search: &mut VictimSearch<'b, '_>,
    ) -> Result<Option<Victim<'b>>> {
        file.sync.check().map_err(|error| error.at_page(page.number()))?;
        let usual = if strategy.ring.is_some() { Affinity::Local } else { file.affinity.setting };
        let node = worker.node_in(&self.buffers.frames);
        let wish = file.affinity.wish(strategy.affinity.unwrap_or(usual), node);
        let reused = strategy
            .ring
            .as_mut()
            .and_then(|ring| ring.reuse(&self.flusher, worker, file.id, wish));
        Ok(reused.or_else(|| search.next(page, wish)))
    }

    /// Maps the page to the victim's frame, unless another thread was first.
    #[inline]
    pub(super) fn map_to<'b>(
        &'b self,
        Request { worker, file, strategy }: &mut Request<'_, '_>,
        page: PageId,
        victim: Victim<'b>,
    ) -> Result<Mapping<'b>> {
        let usage = victim.usage;
        let mapping = self.buffers.map(victim, file, page);
        if let Mapping::New(load) = &mapping {
            // A truncation or a close either finds the frame now, or has lowered the limit.
            fence(Ordering::SeqCst);
            file.check_bounds(page.number())?;
            if file.extent.is_being_deallocated(page.number()) {
                // The load is undone, so the caller finds the page gone and starts again.
                return Ok(Mapping::Existing(load.frame()));
            }
            let is_anchored = file.affinity.setting.is_explicit()
                || strategy.affinity.is_some_and(Affinity::is_explicit);
            self.buffers.meta(load.frame().id()).votes.reset(is_anchored);
            if let Some(ring) = &mut strategy.ring {
                ring.remember(load.frame().id(), page, usage);
            }
            worker.count(Counter::Misses, 1);
            let touch = if strategy.ring.is_some() { Touch::Bulk } else { Touch::Use };
            self.buffers.note_request(load.frame().id(), page, touch);
        }
        Ok(mapping)
    }
}

/// A guard is waited for as long as its holder likes, but another thread's read may hang.
#[cold]
fn await_load(file: &FileState, frame: Frame<'_>, page: PageId) -> Result<()> {
    let is_loading = || !frame.status().is_loaded() && frame.status().is_in_transfer();
    match is_loading().then(|| frame.await_load(page, file.transfers.deadline())) {
        Some(Err(LatchError::Busy)) => Err(file.stalled().at_page(page.number())),
        _ => Ok(()),
    }
}
