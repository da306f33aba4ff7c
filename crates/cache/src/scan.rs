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

use crate::access::Manner;
use crate::read_ahead::RUN_PAGES;
use crate::{Affinity, ErrorKind, File, ReadGuard, Result, Ring, RingKind, Worker};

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
    file: &'f File,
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
    ring: Option<Ring>,
    affinity: Option<Affinity>,
}

impl File {
    /// A scan over `pages`. It uses a ring if they are known to be more than a quarter of the pool.
    pub fn scan<I: Iterator<Item = u64>>(&self, pages: I) -> Scan<'_, I> {
        self.cache.scans.fetch_add(1, Relaxed);
        let large = pages.size_hint().0 > self.cache.frame_count / 4;
        let scan = Scan {
            file: self,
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
        scan.ring(large)
    }

    /// Starts to load `pages`, as far as an eighth of the pool. Pages past the end are ignored.
    pub fn prefetch(&self, worker: &Worker, pages: Range<u64>) {
        let most = (self.cache.frame_count / POOL_PART) as u64;
        let end = pages.end.min(self.pages()).min(pages.start.saturating_add(most));
        for start in (pages.start..end).step_by(RUN_PAGES as usize) {
            self.read_ahead(worker, start..end.min(start + RUN_PAGES), &mut Manner::ordinary());
        }
    }
}

impl<'f, I: Iterator<Item = u64>> Scan<'f, I> {
    /// Whether to load into a [`RingKind::BulkRead`] ring, and so leave the rest of the pool alone.
    #[must_use]
    pub fn ring(mut self, on: bool) -> Self {
        self.ring = on.then(|| self.file.cache.ring(RingKind::BulkRead));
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
            && let Some(guard) = self.file.read_loaded(worker, next.number)
        {
            return Ok(Some(guard));
        }
        self.read(worker, next.number, next.ours).map(Some)
    }

    fn read(&mut self, worker: &Worker, number: u64, ours: bool) -> Result<ReadGuard<'f>> {
        let touch = match (ours, &self.ring) {
            (true, _) => Touch::None,
            (false, Some(_)) => Touch::Bulk,
            (false, None) => Touch::Use,
        };
        let manner = Manner { touch, ring: self.ring.as_mut(), affinity: self.affinity };
        self.file.read_as(worker, number, manner).inspect_err(|error| {
            use ErrorKind::{Deadlock, Limit, PoolFull, Timeout};
            let is_named = (error.file(), error.page()) == (Some(self.file.name()), Some(number));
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
                .is_some_and(|page| self.file.cache.find(page).is_none());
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
        let mut manner =
            Manner { touch: Touch::None, ring: self.ring.as_mut(), affinity: self.affinity };
        let started = self.file.read_ahead(worker, pages, &mut manner);
        for (bit, page) in self.queue.range_mut(first..).enumerate() {
            page.ours = started.ours >> bit & 1 == 1;
        }
        if let Some(last) = self.queue.back_mut().filter(|_| started.in_flight) {
            last.ends_read = true;
            self.in_flight += 1;
        }

        // Where reads end at once, one run ahead is enough, and it stays in the CPU's cache.
        let runs = if self.in_flight > 0 { self.depth } else { 1 };
        let cache = &self.file.cache;
        let share = cache.frame_count / POOL_PART / cache.scans.load(Relaxed).max(1);
        let wanted = (self.distance * 2).min(runs * RUN_PAGES as usize).min(share);
        self.distance = self.ring.as_mut().map_or(wanted, |ring| ring.make_room_for(wanted)).max(1);
    }
}

impl<I> Drop for Scan<'_, I> {
    fn drop(&mut self) {
        self.file.cache.scans.fetch_sub(1, Relaxed);
    }
}

impl<I> fmt::Debug for Scan<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan({:?}, {} pages ahead)", self.file.name(), self.queue.len())
    }
}
