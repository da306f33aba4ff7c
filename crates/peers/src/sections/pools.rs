//! Hits that alternate among several pools, as in an engine with a pool for each page size.

use anyhow::Result;

use crate::bench::Bench;
use crate::contenders::pool::{Resident, builder};
use crate::data::{fill, word_at};
use crate::sequence::Pattern;
use crate::threads::time_each;

const POOLS: usize = 8;
/// So few pages of each that all stay in the CPU's cache, and only the switch can cost time.
const HOT_PAGES: u64 = 2;

pub fn run(bench: &mut Bench) -> Result<()> {
    let pool = |nth| Resident::new(builder(256), bench.scratch(&format!("pool-{nth}")), fill);
    let pools = (0..POOLS).map(pool).collect::<Result<Vec<_>>>()?;
    let (names, used) = (["one pool", "two pools", "eight pools"], [1, 2, POOLS]);
    let prepare = |round| Pattern::Uniform(HOT_PAGES).sequences(round, 1, 2 * bench.options.ops());
    let mut case = bench.interleave("1 thread", "ns/op", &names, prepare, |work, who| {
        let files: [_; POOLS] = std::array::from_fn(|turn| &pools[turn % used[who]].file);
        Ok(time_each(work, |accesses| {
            for (turn, access) in accesses.iter().enumerate() {
                let page = files[turn % POOLS].read(access.page()).expect("the pool reads a page");
                access.check(word_at(&page, access.offset()));
            }
        }))
    })?;
    names[1..].iter().for_each(|several| case.cost_target(several, 1.2));
    bench.record(case);
    Ok(())
}
