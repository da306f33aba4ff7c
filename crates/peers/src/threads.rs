//! Timing work on threads that start together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{io, mem, panic, thread};

/// Runs `work` over each sequence on a thread of its own, and gives the nanoseconds for one item
/// on one thread, from the first start to the last end. Each sequence's first eighth is not timed.
pub fn time_each<T: Sync>(sequences: &[Vec<T>], work: impl Fn(&[T]) + Sync) -> f64 {
    let (cpus, late) = (allowed_cpus(), AtomicUsize::new(sequences.len()));
    let lead_in = sequences[0].len() / 8;
    let spans = on_threads(sequences.len(), |index| {
        let arrival = Arrival(&late);
        pin_to(&[cpus[index % cpus.len()]]);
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

/// "1 thread", "2 threads".
pub fn counted(threads: usize) -> String {
    format!("{threads} thread{}", if threads == 1 { "" } else { "s" })
}

pub fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are an empty set, the kernel is told its size, and indices stay within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        let status = libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        assert_eq!(status, 0, "cannot list the CPUs: {}", io::Error::last_os_error());
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

pub fn pin_to(cpus: &[usize]) {
    // SAFETY: zeros are an empty set, the kernel is told its size, and `CPU_SET` checks bounds.
    let status = unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(status, 0, "cannot pin a thread: {}", io::Error::last_os_error());
}
