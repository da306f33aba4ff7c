//! SQLite through the pool, against its stock VFS with and without `mmap_size`.

mod reads;
mod table;
mod writes;

use anyhow::Result;

use crate::bench::Bench;

pub fn run(bench: &mut Bench) -> Result<()> {
    numapool_sqlite::register()?;
    bench.notice(format!("SQLite {}, with 4 KiB pages and its default cache", rusqlite::version()));
    reads::run(bench)?;
    writes::run(bench)
}
