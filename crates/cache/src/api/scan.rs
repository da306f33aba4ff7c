//! Scans: pages in a known order, loaded before they are asked for.
//!
//! A scan pins nothing. What it reads ahead lies in the pool like any other page, so any number
//! of scans cannot exhaust the pool, and one that is dropped or forgotten leaves nothing behind.

use std::collections::VecDeque;
use std::fmt;
use std::iter::Fuse;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use numapool_descriptor::Touch;
use numapool_ids::PageId;
use numapool_sync::Deadline;

use super::guard::ReadGuard;
use super::parts::FileInCache;
use crate::error::{ErrorKind, Result};
use crate::file::Affinity;
use crate::miss::{AccessStrategy, RUN_PAGES, Request, RingFrames, RingKind, Shared};
use crate::worker::Worker;

const DEFAULT_DEPTH: usize = 32;
const MAX_DEPTH: usize = 1024;
/// All scans together read at most this part of the pool ahead, lest they evict their own pages.
const POOL_PART: usize = 8;
/// One call looks at no more new pages: only between calls does a moved thread learn its node.
const PAGES_PER_CALL: usize = 32;

/// A page that the scan has taken from its list and not yet handed out.
struct Upcoming {
    number: u64,
    /// The scan loaded it, so handing it out is its first use and no sign of a second.
    ours: bool,
    /// A read in flight ends with it.
    ends_read: bool,
}

/// Hands out the pages of a list, in order.
pub struct Scan<'f, I> {
    file: &'f FileInCache,
    numbers: Fuse<I>,
    queue: VecDeque<Upcoming>,
    /// Missing, adjacent pages at the back of the queue, whose read waits for more to join it.
    gathering: Range<u64>,
    /// How long the queue should be. It doubles after a read, and shrinks with each hit.
    distance: usize,
    /// The page that the last call failed to give, and whether that was the page's own fault.
    failed: Option<(u64, bool)>,
    in_flight: usize,
    depth: usize,
    ring: Option<RingFrames>,
    affinity: Option<Affinity>,
}

pub(super) fn runs_to_prefetch(
    file: &FileInCache,
    pages: Range<u64>,
) -> impl Iterator<Item = Range<u64>> + use<> {
    let most = (file.buffers.frame_count() / POOL_PART) as u64;
    let end = pages.end.min(file.state.extent.pages()).min(pages.start.saturating_add(most));
    (pages.start..end)
        .step_by(RUN_PAGES as usize)
        .map(move |start| start..end.min(start + RUN_PAGES))
}

impl<'f, I: Iterator<Item = u64>> Scan<'f, I> {
    pub(super) fn new(file: &'f FileInCache, pages: I) -> Self {
        file.layers.scans.fetch_add(1, Relaxed);
        let is_large = pages.size_hint().0 > file.buffers.frame_count() / 4;
        let scan = Self {
            file,
            numbers: pages.fuse(),
            queue: VecDeque::new(),
            gathering: 0..0,
            distance: 1,
            failed: None,
            in_flight: 0,
            depth: DEFAULT_DEPTH,
            ring: None,
            affinity: None,
        };
        scan.ring(is_large)
    }

    /// Whether to load into a [`RingKind::BulkRead`] ring, and so leave the rest of the pool alone.
    #[must_use]
    pub fn ring(mut self, on: bool) -> Self {
        self.ring = on.then(|| RingFrames::new(RingKind::BulkRead, &self.file.buffers));
        self
    }

    /// Where the pages should go, in place of the file's affinity or the ring's own node.
    #[must_use]
    pub fn affinity(mut self, affinity: Affinity) -> Self {
        self.affinity = Some(affinity);
        self
    }

    /// The most reads in flight, from 1 to 1,024. Default: 32.
    #[must_use]
    pub fn depth(mut self, depth: usize) -> Self {
        self.depth = depth.clamp(1, MAX_DEPTH);
        self
    }

    /// The next page, or `None` at the end.
    ///
    /// After an error the next call tries the same page again. It leaves the page out only if the
    /// error was about that page and it still cannot be read.
    pub fn next_page(&mut self, worker: &Worker) -> Result<Option<ReadGuard<'f>>> {
        if let Some((number, was_bad)) = self.failed.take() {
            match self.read(worker, number, false) {
                Err(_) if was_bad && self.failed == Some((number, true)) => self.failed = None,
                outcome => return outcome.map(Some),
            }
        }
        self.look_ahead(worker);
        let Some(next) = self.queue.pop_front() else { return Ok(None) };
        self.in_flight -= usize::from(next.ends_read);
        if next.ours
            && let Some(guard) = self.read_loaded(worker, next.number)
        {
            return Ok(Some(guard));
        }
        self.read(worker, next.number, next.ours).map(Some)
    }

    /// A page that this scan read ahead, if it has come and is still there. It counts as no use.
    #[inline]
    fn read_loaded(&self, worker: &Worker, number: u64) -> Option<ReadGuard<'f>> {
        let page = self.file.state.check_bounds(number).ok()?;
        let latch = self.file.buffers.find(page)?.try_read(worker.reader(), page, Touch::None)?;
        Some(ReadGuard::new(self.file, latch))
    }

    fn read(&mut self, worker: &Worker, number: u64, ours: bool) -> Result<ReadGuard<'f>> {
        let touch = match (ours, &self.ring) {
            (true, _) => Touch::None,
            (false, Some(_)) => Touch::Bulk,
            (false, None) => Touch::Use,
        };
        let strategy = AccessStrategy { touch, ring: self.ring.as_mut(), affinity: self.affinity };
        let request = Request { worker, file: &self.file.state, strategy };
        let latch = self.file.loader().fix(request, number, Shared, Deadline::NEVER);
        latch.map(|latch| ReadGuard::new(self.file, latch)).inspect_err(|error| {
            use ErrorKind::{Deadlock, Limit, PoolFull, Timeout};
            let is_named =
                (error.file(), error.page()) == (Some(&*self.file.state.name), Some(number));
            let passes = matches!(error.kind(), PoolFull | Timeout | Deadlock | Limit);
            self.failed = Some((number, is_named && !passes));
        })
    }

    fn look_ahead(&mut self, worker: &Worker) {
        let most = self.queue.len() + PAGES_PER_CALL;
        while self.queue.len() < self.distance.min(most) && self.in_flight < self.depth {
            let Some(number) = self.numbers.next() else {
                return self.start_read(worker);
            };
            let missing = PageId::new(self.file.id, number)
                .is_some_and(|page| self.file.buffers.find(page).is_none());
            if !missing || number != self.gathering.end {
                self.start_read(worker);
            }
            self.queue.push_back(Upcoming { number, ours: false, ends_read: false });
            if !missing {
                self.distance = (self.distance - 1).max(1);
                continue;
            }
            let start = if self.gathering.is_empty() { number } else { self.gathering.start };
            self.gathering = start..number + 1;
            if self.gathered() == RUN_PAGES as usize {
                self.start_read(worker);
            }
        }
        // Its first page is due, so it can wait for no more.
        if self.gathered() == self.queue.len() {
            self.start_read(worker);
        }
    }

    fn gathered(&self) -> usize {
        (self.gathering.end - self.gathering.start) as usize
    }

    fn start_read(&mut self, worker: &Worker) {
        let first = self.queue.len() - self.gathered();
        let pages = std::mem::replace(&mut self.gathering, 0..0);
        if pages.is_empty() {
            return;
        }
        let strategy = AccessStrategy {
            touch: Touch::None,
            ring: self.ring.as_mut(),
            affinity: self.affinity,
        };
        let request = Request { worker, file: &self.file.state, strategy };
        let started = self.file.loader().read_ahead(request, pages);
        for (bit, page) in self.queue.range_mut(first..).enumerate() {
            page.ours = started.ours >> bit & 1 == 1;
        }
        if let Some(last) = self.queue.back_mut().filter(|_| started.in_flight) {
            last.ends_read = true;
            self.in_flight += 1;
        }

        // Where reads end at once, one run ahead is enough, and it stays in the CPU's cache.
        let runs = if self.in_flight > 0 { self.depth } else { 1 };
        let scans = self.file.layers.scans.load(Relaxed).max(1);
        let share = self.file.buffers.frame_count() / POOL_PART / scans;
        let wanted = (self.distance * 2).min(runs * RUN_PAGES as usize).min(share);
        self.distance = self
            .ring
            .as_mut()
            .map_or(wanted, |ring| ring.make_room_for(wanted, &self.file.buffers))
            .max(1);
    }
}

impl<I> Drop for Scan<'_, I> {
    fn drop(&mut self) {
        self.file.layers.scans.fetch_sub(1, Relaxed);
    }
}

impl<I> fmt::Debug for Scan<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan({:?}, {} pages ahead)", self.file.state.name, self.queue.len())
    }
}
