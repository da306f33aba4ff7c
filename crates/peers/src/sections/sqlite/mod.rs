//! SQLite through the pool, against its stock VFS with and without `mmap_size`.

mod reads;
mod table;
mod writes;

use anyhow::Result;

use crate::bench::Bench;
use crate::case::Case;

pub fn run(bench: &mut Bench) -> Result<()> {
    numapool_sqlite::register()?;
    bench.notice(format!("SQLite {}, with 4 KiB pages and its default cache", rusqlite::version()));
    reads::run(bench)?;
    writes::run(bench)
}

/// The pool should be `times` as fast as the better of the two stock contenders.
fn record(bench: &mut Bench, mut case: Case, times: f64) {
    table::NAMES[1..].iter().for_each(|peer| case.speed_target(peer, times));
    bench.record(case);
}
