//! A file's transfers in flight: how much of the pool they may hold, and when they are overdue.
//!
//! A store can hang for good, as a lost NFS mount does, and its transfers then keep their threads
//! and frames. So a file never holds more than it leaves free: the first gets up to half, the
//! second a quarter, and so on.

use std::collections::VecDeque;
// Plain std types: these limits are approximate, and no protocol rests on them.
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use numapool_sync::Deadline;

/// A store that has finished no write for so long is left alone by those who work for other files.
pub(crate) const SLOW: Duration = Duration::from_millis(100);

/// Reads and jobs each stay below this, and so together within the threads that an engine has.
const MAX_IN_FLIGHT: usize = 256;
const READS_PER_NODE: usize = 128;
/// The jobs that files compete for. A file's first is not counted against this.
const SHARED_JOBS: usize = 128;
/// Reads in flight hold at most this part of the frames.
const POOL_PART: usize = 4;

/// A write may wait in the store's queue behind so many others, each of which takes up to the timeout.
const QUEUE_DEPTH: u32 = 32;

const READS: usize = 0;
const FRAMES: usize = 1;
const JOBS: usize = 2;
type Held = [AtomicUsize; 3];

/// What all files' transfers may hold together.
pub(super) struct Budget {
    capacity: [usize; 3],
    held: Held,
    pub(super) timeout: Duration,
}

impl Budget {
    pub(super) fn new(nodes: usize, frames: usize, timeout: Duration) -> Arc<Self> {
        let capacity =
            [(READS_PER_NODE * nodes).min(MAX_IN_FLIGHT), frames / POOL_PART, SHARED_JOBS];
        Arc::new(Self { capacity, held: Held::default(), timeout })
    }
}

pub(crate) struct Transfers {
    budget: Arc<Budget>,
    held: Held,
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
pub(crate) struct Permit(Arc<Transfers>, [usize; 3]);

/// A write in flight, with the log flush before it.
pub(crate) struct WriteInFlight<'t>(&'t Transfers, u64);

impl Transfers {
    pub(super) fn new(budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget: budget.clone(), held: Held::default(), writes: Mutex::default() })
    }

    pub(crate) fn has_room_to_read(&self, frames: usize) -> bool {
        self.has_room(READS, 1) && self.has_room(FRAMES, frames)
    }

    pub(crate) fn permit_read(self: &Arc<Self>, frames: usize) -> Option<Permit> {
        self.has_room_to_read(frames).then(|| self.permit([1, frames, 0]))
    }

    /// For work that keeps an I/O thread.
    pub(crate) fn permit_job(self: &Arc<Self>) -> Option<Permit> {
        let is_first = self.held[JOBS].load(Relaxed) == 0;
        let has_thread = self.budget.held[JOBS].load(Relaxed) < MAX_IN_FLIGHT;
        (is_first && has_thread || self.has_room(JOBS, 1)).then(|| self.permit([0, 0, 1]))
    }

    fn has_room(&self, kind: usize, amount: usize) -> bool {
        let in_all = self.budget.held[kind].load(Relaxed);
        self.held[kind].load(Relaxed) + amount <= self.budget.capacity[kind].saturating_sub(in_all)
    }

    fn permit(self: &Arc<Self>, amounts: [usize; 3]) -> Permit {
        self.counts(amounts).for_each(|(count, amount)| _ = count.fetch_add(amount, Relaxed));
        Permit(self.clone(), amounts)
    }

    fn counts(&self, amounts: [usize; 3]) -> impl Iterator<Item = (&AtomicUsize, usize)> {
        self.held.iter().zip(amounts).chain(self.budget.held.iter().zip(amounts))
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
        self.0.counts(self.1).for_each(|(count, amount)| _ = count.fetch_sub(amount, Relaxed));
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        let mut writes = self.0.writes();
        writes.in_flight.retain(|&(number, _)| number != self.1);
        writes.without_progress = (!writes.in_flight.is_empty()).then(|| self.0.progress_due());
    }
}
