//! One client thread.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;
use numapool::ErrorKind;

use super::workload::{Seat, Work};

/// What the clients are told.
#[derive(Debug, Default)]
pub(super) struct Orders {
    /// When the warm-up ended.
    pub(super) measuring: OnceLock<Instant>,
    /// Whoever sets it also unparks the clients.
    pub(super) stop: AtomicBool,
}

/// A client's part of a steady rate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub(super) offset: Duration,
    pub(super) interval: Duration,
}

/// What a client saw while it was measured.
#[derive(Debug)]
pub(super) struct Tally {
    /// In nanoseconds, to 1%.
    pub(super) latencies: Histogram<u64>,
    /// Operations that were given up because every frame was in use.
    pub(super) pool_full: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self { latencies: Histogram::new(2).expect("2 digits are allowed"), pool_full: 0 }
    }
}

pub(super) struct Client<'a> {
    pub(super) work: &'a Work<'a>,
    pub(super) orders: &'a Orders,
    pub(super) steps: &'a CachePadded<AtomicU64>,
    pub(super) schedule: Option<Schedule>,
    /// As during the warm-up.
    pub(super) seat: Seat,
    pub(super) seed: u64,
}

impl Client<'_> {
    pub(super) fn run(&self) -> Result<Tally> {
        let (mut rng, mut tally) = (fastrand::Rng::with_seed(self.seed), Tally::default());
        let offset = self.schedule.map_or(Duration::ZERO, |schedule| schedule.offset);
        // At a steady rate, latency counts from when an operation was due, so a stall shows in all
        // those that it held up.
        let (mut due, mut measured, mut steps) = (Instant::now() + offset, false, 0);
        while self.wait_until(due) {
            if !measured && let Some(&start) = self.orders.measuring.get() {
                // A backlog from the warm-up is not carried over.
                (measured, due) = (true, due.max(start + offset));
                continue;
            }
            let start = self.orders.measuring.get().filter(|_| measured);
            let seat = Seat { measured: start.map(|&start| due - start), ..self.seat };
            let outcome = self.work.operate(seat, &mut rng, || {
                steps += 1;
                self.steps.store(steps, Relaxed);
                !self.is_stopped()
            });
            let now = Instant::now();
            match outcome {
                Ok(()) if measured && !self.is_stopped() => {
                    tally.latencies.record((now - due).as_nanos() as u64)?;
                }
                Ok(()) => {}
                Err(error) if is_pool_full(&error) => tally.pool_full += u64::from(measured),
                Err(error) => return Err(error),
            }
            due = self.schedule.map_or(now, |schedule| due + schedule.interval);
        }
        Ok(tally)
    }

    /// False if it is time to stop.
    fn wait_until(&self, due: Instant) -> bool {
        while self.schedule.is_some()
            && !self.is_stopped()
            && let Some(left) = due.checked_duration_since(Instant::now())
        {
            thread::park_timeout(left);
        }
        !self.is_stopped()
    }

    fn is_stopped(&self) -> bool {
        self.orders.stop.load(Relaxed)
    }
}

fn is_pool_full(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(numapool::Error::kind) == Some(ErrorKind::PoolFull)
}
