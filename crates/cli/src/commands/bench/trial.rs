//! One timed run: start the clients, warm up, measure, stop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_utils::CachePadded;
use numapool::topology::pin_to_cpus;
use numapool::{Counters, CpuId, Pool, Stats};
use serde::Serialize;

use super::client::{Client, Orders, Schedule, Tally};
use super::workload::{Seat, Work};

const TICK: Duration = Duration::from_millis(100);
/// After the pool has filled, the balancer and the writer get up to this long to settle.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) threads: u32,
    /// See [`Pinning::places`](super::pinning::Pinning::places).
    pub(super) places: Vec<Vec<CpuId>>,
    pub(super) duration: Duration,
    pub(super) warmup: Option<Duration>,
    pub(super) rate: Option<u32>,
    pub(super) seed: u32,
}

/// What one whole second of a run did.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Second {
    pub(super) ops_per_second: f64,
    pub(super) misses: u64,
    pub(super) foreground_writes: u64,
    pub(super) writer_writes: u64,
}

#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) warmup: Duration,
    pub(super) elapsed: Duration,
    /// With a fraction for the scans that were under way.
    pub(super) operations: f64,
    pub(super) seconds: Vec<Second>,
    pub(super) stats: Stats,
    pub(super) tally: Tally,
    /// Every step, measured or not.
    pub(super) all_steps: u64,
}

impl Outcome {
    pub(super) fn ops_per_second(&self) -> f64 {
        self.operations / self.elapsed.as_secs_f64()
    }
}

/// Hears several times a second how long a run has been measured; `None` during the warm-up.
pub(super) type Observer<'a> = &'a mut dyn FnMut(Option<Duration>);

impl Trial {
    pub(super) fn run(
        &self,
        pool: &Pool,
        work: &Work<'_>,
        observe: Observer<'_>,
    ) -> Result<Outcome> {
        let orders = Orders::default();
        let steps: Vec<_> = (0..self.threads).map(|_| CachePadded::default()).collect();
        thread::scope(|scope| {
            let mut run = Run { pool, work, orders: &orders, steps: &steps, clients: Vec::new() };
            for (index, steps) in (0..self.threads).zip(&steps) {
                let seed = u64::from(self.seed) << 32 | u64::from(index);
                let seat = Seat { thread: index, threads: self.threads, measured: None };
                let client = Client {
                    work,
                    orders: &orders,
                    steps,
                    schedule: self.schedule(index),
                    seat,
                    seed,
                };
                let place = self.places.iter().cycle().nth(index as usize);
                let serve = move || {
                    place.map_or(Ok(()), |cpus| pin_to_cpus(cpus))?;
                    client.run()
                };
                let thread = thread::Builder::new().name(format!("client-{index}"));
                let started = thread.spawn_scoped(scope, serve);
                run.clients.push(started.context("cannot start so many threads; lower --threads")?);
            }
            let warmup = run.warm_up(self, observe);
            let outcome = run.measure(self.duration, warmup, observe);
            let tally = run.finish()?;
            Ok(Outcome { tally, all_steps: run.steps(), ..outcome })
        })
    }

    fn schedule(&self, index: u32) -> Option<Schedule> {
        let rate = self.rate?;
        let after = |operations: u32| Duration::from_secs(operations.into()) / rate;
        Some(Schedule { offset: after(index), interval: after(self.threads) })
    }
}

/// Dropping it stops the clients.
struct Run<'a> {
    pool: &'a Pool,
    work: &'a Work<'a>,
    orders: &'a Orders,
    steps: &'a [CachePadded<AtomicU64>],
    clients: Vec<ScopedJoinHandle<'a, Result<Tally>>>,
}

#[derive(Clone, Copy)]
struct Mark {
    time: Instant,
    steps: u64,
    counters: Counters,
}

impl Run<'_> {
    fn warm_up(&self, trial: &Trial, observe: Observer<'_>) -> Duration {
        let start = Instant::now();
        if trial.warmup.is_none() {
            let pages: u64 = self.work.files.iter().map(numapool::PageFile::pages).sum();
            // Random reads take long to find the last few pages of data that fits.
            let full = (self.pool.frames() as u64).min(pages - pages / 20);
            let give_up = start + trial.duration * 4;
            while self.pool.counters().misses < full && self.tick_towards(give_up) {
                observe(None);
            }
        }
        let end = Instant::now() + trial.warmup.unwrap_or(SETTLING.min(trial.duration / 4));
        while self.tick_towards(end) {
            observe(None);
        }
        start.elapsed()
    }

    fn measure(&self, duration: Duration, warmup: Duration, observe: Observer<'_>) -> Outcome {
        self.pool.reset_counters();
        let first = self.mark();
        self.orders.measuring.get_or_init(|| first.time);
        let (mut last, mut seconds) = (first, Vec::new());
        for second in (1..=duration.as_secs() + 1).map(Duration::from_secs) {
            while self.tick_towards(first.time + second.min(duration)) {
                observe(Some(first.time.elapsed()));
            }
            if self.has_failed() {
                break;
            }
            let now = self.mark();
            // After a stall of this thread, the second that was slept through has nothing to tell.
            if second <= duration && now.time - last.time > Duration::from_millis(500) {
                seconds.push(self.second(&last, &now));
            }
            last = now;
        }
        Outcome {
            warmup,
            elapsed: last.time - first.time,
            operations: self.operations(&first, &last),
            seconds,
            stats: {
                // It brings up to date what the kernel tells in no cheaper way.
                let _ = self.pool.audit();
                let mut stats = self.pool.stats();
                stats.counters = last.counters;
                stats
            },
            tally: Tally::default(),
            all_steps: 0,
        }
    }

    /// Sleeps a little, and tells whether there is more to wait for.
    fn tick_towards(&self, end: Instant) -> bool {
        thread::sleep(TICK.min(end.saturating_duration_since(Instant::now())));
        Instant::now() < end && !self.has_failed()
    }

    fn has_failed(&self) -> bool {
        self.clients.iter().any(ScopedJoinHandle::is_finished)
    }

    fn steps(&self) -> u64 {
        self.steps.iter().map(|steps| steps.load(Relaxed)).sum()
    }

    fn mark(&self) -> Mark {
        Mark { counters: self.pool.counters(), time: Instant::now(), steps: self.steps() }
    }

    fn operations(&self, from: &Mark, to: &Mark) -> f64 {
        (to.steps - from.steps) as f64 / self.work.steps_per_operation() as f64
    }

    fn second(&self, from: &Mark, to: &Mark) -> Second {
        Second {
            ops_per_second: self.operations(from, to) / (to.time - from.time).as_secs_f64(),
            misses: to.counters.misses - from.counters.misses,
            foreground_writes: to.counters.foreground_writes - from.counters.foreground_writes,
            writer_writes: to.counters.writer_writes - from.counters.writer_writes,
        }
    }

    fn stop(&self) {
        self.orders.stop.store(true, Relaxed);
        self.clients.iter().for_each(|client| client.thread().unpark());
    }

    fn finish(&mut self) -> Result<Tally> {
        self.stop();
        self.clients.drain(..).try_fold(Tally::default(), |mut sum, client| {
            let tally = client.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            sum.latencies.add(tally.latencies)?;
            Ok(Tally { pool_full: sum.pool_full + tally.pool_full, ..sum })
        })
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
