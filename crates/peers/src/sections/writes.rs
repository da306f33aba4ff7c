//! What reader bias costs writers, who must look at every registered thread's slots.

use std::sync::{RwLock, mpsc};
use std::thread;

use anyhow::Result;

use crate::bench::Bench;
use crate::case::Spread;
use crate::contenders::POOL;
use crate::contenders::pool::builder;
use crate::mixed::{Mixed, steps};
use crate::sequence::Pattern;
use crate::threads::time_each;

const THREADS: usize = 2;
/// A busy machine must not excuse a real loss.
const MOST_NOISE: f64 = 0.05;
/// The third is the same as the second, so what separates them is noise.
const NAMES: [&str; 3] = [POOL, "bias off", "bias off again"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let (pages, ops) = (bench.options.pages(), 3 * bench.options.ops());
    let pattern = Pattern::zipf(pages);
    let pool = |name| Mixed::new(builder(pages).reader_bias(name == POOL), bench.scratch(name));
    let pools = NAMES.into_iter().map(pool).collect::<Result<Vec<_>>>()?;
    for registered in [THREADS, 256] {
        with_idle_threads(&pools, &pattern, registered - THREADS, || -> Result<()> {
            for percent in [5, 50] {
                let title =
                    format!("{percent}% writes, {THREADS} of {registered} registered threads");
                let prepare = |round: u64| -> Vec<_> {
                    let seeds = (round << 8..).take(THREADS);
                    seeds.map(|seed| steps(&pattern, percent, seed, ops)).collect()
                };
                let mut case = bench.interleave(title, "ns/op", &NAMES, prepare, |work, who| {
                    Ok(time_each(work, |steps| pools[who].count(pools[who].run(steps))))
                })?;
                let twins = case.rows[1].samples.iter().zip(&case.rows[2].samples);
                let noise = Spread::of(twins.map(|(a, b)| (a - b).abs() / a.max(*b))).median;
                let nodes = pools[0].resident.pool.stats().nodes;
                let records: usize = nodes.iter().map(|node| node.worker_records).sum();
                case.notes.push(format!(
                    "noise, the median gap between the unbiased pools: {:.1}%; {records} thread \
                     records, with the pool's own",
                    100.0 * noise
                ));
                case.speed_target(NAMES[1], 1.0 - noise.min(MOST_NOISE));
                bench.record(case);
            }
            Ok(())
        })?;
    }
    pools.iter().try_for_each(Mixed::verify)
}

/// Runs `work` while `count` threads that have read from each pool are asleep.
fn with_idle_threads<R>(
    pools: &[Mixed],
    pattern: &Pattern,
    count: usize,
    work: impl FnOnce() -> R,
) -> R {
    let (gate, reads) = (RwLock::new(()), steps(pattern, 0, 0, 1000));
    thread::scope(|scope| {
        let _shut = gate.write();
        let (unready, all_ready) = mpsc::channel::<()>();
        for _ in 0..count {
            let (unready, gate, reads) = (unready.clone(), &gate, &reads);
            scope.spawn(move || {
                pools.iter().for_each(|pool| pool.count(pool.run(reads)));
                drop(unready);
                drop(gate.read());
            });
        }
        drop(unready);
        all_ready.recv().expect_err("the channel only closes");
        work()
    })
}
