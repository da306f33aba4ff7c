//! Timing work on threads that start together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{RwLock, mpsc};
use std::time::Instant;
use std::{panic, thread};

use numapool::topology::{affinity, pin_to_cpu};

/// Runs `work` over each sequence on a thread of its own, and gives the nanoseconds for one item
/// on one thread, from the first start to the last end. Each sequence's first eighth is not timed.
pub fn time_each<T: Sync>(sequences: &[Vec<T>], work: impl Fn(&[T]) + Sync) -> f64 {
    let (cpus, late) =
        (affinity().expect("the CPUs are listed"), AtomicUsize::new(sequences.len()));
    let lead_in = sequences[0].len() / 8;
    let spans = on_threads(sequences.len(), |index| {
        let arrival = Arrival(&late);
        pin_to_cpu(cpus[index % cpus.len()]).expect("the thread is pinned");
        work(&sequences[index][..lead_in]);
        drop(arrival);
        // Waking from a sleep would take a good part of the shortest timings.
        while late.load(Ordering::Acquire) > 0 {
            thread::yield_now();
        }
        let start = Instant::now();
        work(&sequences[index][lead_in..]);
        (start, Instant::now())
    });
    let (start, end) = spans.iter().fold(spans[0], |all, one| (all.0.min(one.0), all.1.max(one.1)));
    (end - start).as_nanos() as f64 / (sequences[0].len() - lead_in) as f64
}

/// Counts a thread in even if it panics, so that the others do not wait for ever.
struct Arrival<'a>(&'a AtomicUsize);

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

pub fn on_threads<R: Send>(count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|t| t.join().unwrap_or_else(|e| panic::resume_unwind(e))).collect()
    })
}

/// Runs `work` while `count` more threads, which have each run `before`, are asleep.
pub fn with_idle_threads<R>(count: usize, before: impl Fn() + Sync, work: impl FnOnce() -> R) -> R {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _shut = gate.write();
        let (unready, all_ready) = mpsc::channel::<()>();
        for _ in 0..count {
            let (unready, gate, before) = (unready.clone(), &gate, &before);
            scope.spawn(move || {
                before();
                drop(unready);
                drop(gate.read());
            });
        }
        drop(unready);
        all_ready.recv().expect_err("the channel only closes");
        work()
    })
}
