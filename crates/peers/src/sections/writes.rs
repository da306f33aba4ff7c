//! What reader bias costs writers, who must look at other threads' slots.

use anyhow::Result;

use crate::bench::Bench;
use crate::contenders::POOL;
use crate::contenders::pool::builder;
use crate::mixed::{Mixed, steps};
use crate::sequence::Pattern;
use crate::threads::{time_each, with_idle_threads};

const THREADS: usize = 2;
const OTHERS: usize = 256;
const NAMES: [&str; 4] = [POOL, "256 idle", "256 ended", "bias off"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let (pages, ops) = (bench.options.pages(), 3 * bench.options.ops());
    let pattern = Pattern::zipf(pages);
    let pool = |name| Mixed::new(builder(pages).reader_bias(name != NAMES[3]), bench.scratch(name));
    let pools = NAMES.into_iter().map(pool).collect::<Result<Vec<_>>>()?;
    let reads = steps(&pattern, 0, 0, 1000);
    let visit = |pool: &Mixed| pool.count(pool.run(&reads));
    // They all live at one time, or each would take over the record of the one before.
    with_idle_threads(OTHERS, || visit(&pools[2]), || ());
    let race = || -> Result<()> {
        for percent in [1, 5, 50] {
            let prepare = |round: u64| -> Vec<_> {
                let seeds = (round << 8..).take(THREADS);
                seeds.map(|seed| steps(&pattern, percent, seed, ops)).collect()
            };
            let title = format!("{percent}% writes, {THREADS} threads");
            let mut case = bench.interleave(title, "ns/op", &NAMES, prepare, |work, who| {
                Ok(time_each(work, |steps| pools[who].count(pools[who].run(steps))))
            })?;
            NAMES[1..3].iter().for_each(|crowded| case.cost_target(crowded, 1.05));
            case.speed_target(NAMES[3], 0.95);
            bench.record(case);
        }
        Ok(())
    };
    with_idle_threads(OTHERS, || visit(&pools[1]), race)?;
    pools.iter().try_for_each(Mixed::verify)
}
