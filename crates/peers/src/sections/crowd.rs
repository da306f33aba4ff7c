//! Far more threads than cores, so that latches are held by threads that are not running.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use numapool::topology::{affinity, pin_to_cpus};

use crate::bench::Bench;
use crate::case::{Bound, Spread};
use crate::contenders::pool::builder;
use crate::mixed::{Mixed, Step, steps};
use crate::sequence::Pattern;
use crate::threads::on_threads;

const CROWD: usize = 64;
const STEPS_PER_LOOK_AT_THE_CLOCK: usize = 256;
/// A thread counts as starved below this percentage of an even share.
const STARVED: f64 = 25.0;

pub fn run(bench: &mut Bench) -> Result<()> {
    let (pages, ops) = (bench.options.pages(), bench.options.ops());
    // Long enough for the scheduler to come round to each thread several times.
    let time = Duration::from_nanos(2500 * ops as u64).max(Duration::from_millis(250));
    let pattern = Pattern::zipf(pages);
    let pool = Mixed::new(builder(pages), bench.scratch("crowd"))?;
    for percent in [5, 50] {
        let title = format!("{percent}% writes on zipf pages, two cores together");
        let names = ["64 threads", "2 threads"];
        let (mut least, mut most) = (Vec::new(), Vec::new());
        let prepare = |round| (round, steps(&pattern, percent, round, 4 * ops));
        let mut case =
            bench.interleave(title, "ns/op", &names, prepare, |(round, steps), who| {
                let (done, elapsed) = work_for(time, &pool, steps, [CROWD, 2][who]);
                let total: f64 = done.iter().sum();
                if who == 0 && *round > 0 {
                    let shares =
                        Spread::of(done.iter().map(|done| 100.0 * done * CROWD as f64 / total));
                    least.push(shares.min);
                    most.push(shares.max);
                }
                Ok(elapsed.as_nanos() as f64 / total)
            })?;
        let worst = case.add("least work", "% of an even share", least).min;
        case.add("most work", "% of an even share", most);
        case.speed_target(names[1], 0.7);
        let what = "the least share of any thread in any round, in %,";
        case.target(what, Spread::of([worst]), Bound::AtLeast(STARVED));
        bench.record(case);
    }
    pool.verify()
}

/// Each thread goes round `steps` from a place of its own. Gives how many each did.
fn work_for(time: Duration, pool: &Mixed, steps: &[Step], threads: usize) -> (Vec<f64>, Duration) {
    let cpus = affinity().expect("the CPUs are listed");
    let (arrived, start) = (AtomicUsize::new(0), OnceLock::new());
    let done = on_threads(threads, |index| {
        if arrived.fetch_add(1, Ordering::Relaxed) + 1 == threads {
            start.get_or_init(Instant::now);
        }
        pin_to_cpus(&cpus[..cpus.len().min(2)]).expect("the thread is pinned");
        // A barrier would wake them one after another, and the last would look starved.
        let end = loop {
            match start.get() {
                Some(start) => break *start + time,
                None => thread::yield_now(),
            }
        };
        let chunks = steps.chunks(STEPS_PER_LOOK_AT_THE_CLOCK);
        let own = chunks.clone().cycle().skip(index * chunks.len() / threads);
        let (mut done, mut writes) = (0, 0);
        for chunk in own.take_while(|_| Instant::now() < end) {
            writes += pool.run(chunk);
            done += chunk.len();
        }
        pool.count(writes);
        done as f64
    });
    (done, start.get().expect("all have arrived").elapsed())
}
