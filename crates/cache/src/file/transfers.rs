//! A file's transfers in flight: how much of the pool they may hold, and when they are overdue.
//!
//! A store can hang for good, as a lost NFS mount does, and its transfers then keep their threads
//! and frames. So a file never holds more than it leaves free: the first gets up to half, the
//! second a quarter, and so on.

use std::collections::VecDeque;
use std::future::poll_fn;
// Plain std types: these limits are approximate, and only `Ended` and `is_shut` must be seen in order.
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering};
use numapool_sync::{Deadline, Parking, Watch};

/// A store that has finished no write for so long is left alone by those who work for other files.
pub(crate) const SLOW: Duration = Duration::from_millis(100);

/// Reads and jobs each stay below this, and so together within the threads that an engine has.
const MAX_IN_FLIGHT: usize = 256;
const READS_PER_NODE: usize = 128;
/// The jobs that files compete for. A file's first is not counted against this.
const SHARED_JOBS: usize = 128;
/// Checkpoints and other calls that tasks await. Each keeps a thread, and waits for jobs.
const CALLS_IN_FLIGHT: usize = 64;
/// Reads in flight hold at most this part of the frames.
const POOL_PART: usize = 4;

/// A write may wait in the store's queue behind so many others, each of which takes up to the timeout.
const QUEUE_DEPTH: u32 = 32;

const READS: usize = 0;
const FRAMES: usize = 1;
const JOBS: usize = 2;
const CALLS: usize = 3;
type Amounts = [usize; 4];
type Held = [AtomicUsize; 4];

/// What an I/O thread or the kernel does for a task.
#[derive(Clone, Copy)]
pub(crate) enum Errand {
    /// A read into so many frames, or the search for them.
    Read(usize),
    Call,
}

impl Errand {
    /// What it is counted as, and the most of those that all files have together.
    fn kind(self) -> (usize, usize) {
        match self {
            Self::Read(_) => (READS, MAX_IN_FLIGHT),
            Self::Call => (CALLS, CALLS_IN_FLIGHT),
        }
    }

    fn amounts(self) -> Amounts {
        match self {
            Self::Read(frames) => [1, frames, 0, 0],
            Self::Call => [0, 0, 0, 1],
        }
    }
}

/// How many reads, and how many calls, have ended. Tasks that wait for room watch these words.
#[derive(Default)]
struct Ended([AtomicU64; 2]);

impl Ended {
    fn of(&self, kind: usize) -> &AtomicU64 {
        &self.0[usize::from(kind == CALLS)]
    }
}

/// What all files' transfers may hold together.
pub(super) struct Budget {
    capacity: Held,
    held: Held,
    ended: Ended,
    parking: Parking,
    pub(super) timeout: Duration,
}

impl Budget {
    pub(super) fn new(nodes: usize, frames: usize, timeout: Duration) -> Arc<Self> {
        let reads = (READS_PER_NODE * nodes).min(MAX_IN_FLIGHT);
        let capacity = [reads, frames / POOL_PART, SHARED_JOBS, CALLS_IN_FLIGHT / 2];
        let (held, ended, parking) = Default::default();
        Arc::new(Self { capacity: capacity.map(AtomicUsize::new), held, ended, parking, timeout })
    }

    pub(super) fn set_frames(&self, frames: usize) {
        self.capacity[FRAMES].store(frames / POOL_PART, Relaxed);
    }
}

pub(crate) struct Transfers {
    budget: Arc<Budget>,
    held: Held,
    ended: Ended,
    is_shut: AtomicBool,
    writes: Mutex<Writes>,
}

#[derive(Default)]
struct Writes {
    /// Oldest first, each with a number and the moment from which it hangs however the others fare.
    in_flight: VecDeque<(u64, Deadline)>,
    begun: u64,
    /// When the store counts as slow, and as hung. Both are put off whenever a write ends.
    without_progress: Option<[Deadline; 2]>,
}

/// A transfer's part of the budget, which is given back when this is dropped.
pub(crate) struct Permit(Arc<Transfers>, Amounts);

/// A task's wait for room. Only a few tasks are woken for each errand that ends, so one that leaves
/// the room unused wakes the next when this is dropped.
pub(crate) struct RoomWatch<'t>(&'t Transfers, Errand, Watch);

/// A write in flight, with the log flush before it.
pub(crate) struct WriteInFlight<'t>(&'t Transfers, u64);

impl Transfers {
    pub(super) fn new(budget: &Arc<Budget>) -> Arc<Self> {
        let (held, ended, is_shut, writes) = Default::default();
        Arc::new(Self { budget: budget.clone(), held, ended, is_shut, writes })
    }

    pub(crate) fn has_room_to_read(&self, frames: usize) -> bool {
        self.has_room(READS, 1) && self.has_room(FRAMES, frames)
    }

    pub(crate) fn permit_read(self: &Arc<Self>, frames: usize) -> Option<Permit> {
        self.has_room_to_read(frames).then(|| self.permit_errand(Errand::Read(frames)))
    }

    /// For work that keeps an I/O thread.
    pub(crate) fn permit_job(self: &Arc<Self>) -> Option<Permit> {
        let is_first = self.held[JOBS].load(Relaxed) == 0;
        let has_thread = self.budget.held[JOBS].load(Relaxed) < MAX_IN_FLIGHT;
        (is_first && has_thread || self.has_room(JOBS, 1)).then(|| self.permit([0, 0, 1, 0]))
    }

    /// For a task that has found room. Several may find the same, so the limits are approximate.
    pub(crate) fn permit_errand(self: &Arc<Self>, errand: Errand) -> Permit {
        self.permit(errand.amounts())
    }

    /// `None` if there is room for `errand` now, or the file is closed. Otherwise `waker` is woken
    /// when that may be so.
    ///
    /// A file's first errand needs only a thread. So a task waits for an errand of its own file to
    /// end, unless all the threads are taken.
    pub(crate) fn watch_for_room(&self, errand: Errand, waker: &Waker) -> Option<RoomWatch<'_>> {
        let ((kind, _), budget) = (errand.kind(), &*self.budget);
        loop {
            let words = [self.ended.of(kind), budget.ended.of(kind)];
            let seen = words.map(|word| word.load(Ordering::Acquire));
            // After the words: a `shut` that this misses has yet to change them.
            if self.is_shut.load(Ordering::Acquire) {
                return None;
            }
            let is_first = self.is_first(errand);
            if self.has_room_for(errand, is_first) {
                return None;
            }
            let whose = usize::from(is_first);
            if let Some(watch) = budget.parking.watch(words[whose], seen[whose], waker) {
                return Some(RoomWatch(self, errand, watch));
            }
        }
    }

    pub(crate) async fn room(&self, errand: Errand) {
        let mut watch = None;
        poll_fn(|context| {
            watch = self.watch_for_room(errand, context.waker());
            if watch.is_some() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Ends every wait for room, for a file that is closed. The errands in the way may never end.
    pub(super) fn shut(&self) {
        self.is_shut.store(true, Ordering::Release);
        for word in self.ended.0.iter().chain(&self.budget.ended.0) {
            word.fetch_add(1, Ordering::Release);
            self.budget.parking.wake_tasks(word, usize::MAX);
        }
    }

    /// One of `kind` has ended, of so many that this file and all files had.
    fn announce_room(&self, (kind, most): (usize, usize), own: usize, in_all: usize) {
        let Budget { ended, parking, .. } = &*self.budget;
        // A task that is woken may never be polled, so the last errand wakes them all.
        self.ended.of(kind).fetch_add(1, Ordering::Release);
        parking.wake_tasks(self.ended.of(kind), if own == 1 { usize::MAX } else { 2 });
        if in_all >= most {
            ended.of(kind).fetch_add(1, Ordering::Release);
            parking.wake_tasks(ended.of(kind), usize::MAX);
        }
    }

    fn is_first(&self, errand: Errand) -> bool {
        self.held[errand.kind().0].load(Relaxed) == 0
    }

    fn has_room_for(&self, errand: Errand, is_first: bool) -> bool {
        let ((kind, most), mut wanted) = (errand.kind(), errand.amounts().into_iter().enumerate());
        match is_first {
            true => self.budget.held[kind].load(Relaxed) < most,
            false => wanted.all(|(kind, count)| count == 0 || self.has_room(kind, count)),
        }
    }

    fn has_room(&self, kind: usize, amount: usize) -> bool {
        let in_all = self.budget.held[kind].load(Relaxed);
        self.held[kind].load(Relaxed) + amount
            <= self.budget.capacity[kind].load(Relaxed).saturating_sub(in_all)
    }

    fn permit(self: &Arc<Self>, amounts: Amounts) -> Permit {
        for (kind, amount) in amounts.into_iter().enumerate().filter(|&(_, amount)| amount > 0) {
            self.held[kind].fetch_add(amount, Relaxed);
            self.budget.held[kind].fetch_add(amount, Relaxed);
        }
        Permit(self.clone(), amounts)
    }

    pub(crate) fn begin_write(&self) -> WriteInFlight<'_> {
        let mut writes = self.writes();
        writes.begun += 1;
        let number = writes.begun;
        writes
            .in_flight
            .push_back((number, Deadline::after(self.timeout().saturating_mul(QUEUE_DEPTH))));
        writes.without_progress.get_or_insert_with(|| self.progress_due());
        WriteInFlight(self, number)
    }

    pub(crate) fn is_writing(&self) -> bool {
        !self.writes().in_flight.is_empty()
    }

    /// Whether a write is in flight, or an I/O thread works for the file.
    pub(super) fn is_busy(&self) -> bool {
        self.is_writing() || self.held.iter().any(|count| count.load(Relaxed) > 0)
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.writes().without_progress.is_some_and(|[slow, _]| slow.has_passed())
    }

    pub(crate) fn is_hung(&self) -> bool {
        let writes = self.writes();
        writes.without_progress.is_some_and(|[_, hung]| hung.has_passed())
            || writes.in_flight.front().is_some_and(|(_, hung)| hung.has_passed())
    }

    /// Repeats `wait` until it succeeds, or until the store is found `stalled`.
    pub(crate) fn wait_unless(
        &self,
        stalled: fn(&Self) -> bool,
        mut wait: impl FnMut(Deadline) -> bool,
    ) -> bool {
        loop {
            let gives_up = stalled(self);
            let has_ended = wait(if gives_up { Deadline::NOW } else { Deadline::after(SLOW / 4) });
            if has_ended || gives_up {
                return has_ended;
            }
        }
    }

    /// How long a thread waits for a transfer of another's.
    pub(crate) fn timeout(&self) -> Duration {
        self.budget.timeout
    }

    /// When such a wait that begins now gives up.
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout())
    }

    fn progress_due(&self) -> [Deadline; 2] {
        [Deadline::after(SLOW), self.deadline()]
    }

    fn writes(&self) -> MutexGuard<'_, Writes> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Self(transfers, amounts) = self;
        let release = |held: &Held| -> Amounts {
            std::array::from_fn(|kind| match amounts[kind] {
                0 => 0,
                amount => held[kind].fetch_sub(amount, Relaxed),
            })
        };
        let (own, in_all) = (release(&transfers.held), release(&transfers.budget.held));
        for (kind, most) in [Errand::Read(0), Errand::Call].map(Errand::kind) {
            if amounts[kind] > 0 {
                transfers.announce_room((kind, most), own[kind], in_all[kind]);
            }
        }
    }
}

impl Drop for RoomWatch<'_> {
    fn drop(&mut self) {
        let Self(transfers, errand, ref watch) = *self;
        if transfers.has_room_for(errand, transfers.is_first(errand)) && watch.was_woken() {
            transfers.budget.parking.wake_tasks(transfers.ended.of(errand.kind().0), 1);
        }
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        let mut writes = self.0.writes();
        writes.in_flight.retain(|&(number, _)| number != self.1);
        writes.without_progress = (!writes.in_flight.is_empty()).then(|| self.0.progress_due());
    }
}
