//! The sections of a run. A new one is a module and a line in `ALL`.

mod chain;
mod crowd;
mod direct;
mod growth;
mod hits;
pub mod instructions;
pub mod lines;
pub mod memory;
mod misses;
mod pools;
mod redb;
mod resize;
mod scan;
mod sqlite;
mod tasks;
mod write_path;
mod writes;

use anyhow::Result;

use crate::bench::Bench;

pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&mut Bench) -> Result<()>,
}

#[rustfmt::skip]
pub const ALL: &[Section] = &[
    Section { name: "hits", about: "look a page up, read 8 bytes, release it", run: hits::run },
    Section { name: "chain", about: "dependent look-ups with frame hints", run: chain::run },
    Section { name: "pools", about: "hits that alternate among pools", run: pools::run },
    Section { name: "misses", about: "data four times the pool, in the page cache", run: misses::run },
    Section { name: "writes", about: "reads and writes, beside threads that are idle or ended", run: writes::run },
    Section { name: "crowd", about: "64 threads on two cores", run: crowd::run },
    Section { name: "scan", about: "a cached file, against page-sized preads", run: scan::run },
    Section { name: "direct", about: "streamed direct reads, against fio", run: direct::run },
    Section { name: "async-hits", about: "owned guards under tokio", run: tasks::run_hits },
    Section { name: "async-misses", about: "cached and direct reads under tokio", run: tasks::run_misses },
    Section { name: "async-timer", about: "a timer beside tasks on a slow store", run: tasks::run_timer },
    Section { name: "objects", about: "the object-store cache, against foyer", run: tasks::run_objects },
    Section { name: "memory", about: "what a pool takes beyond its frames", run: memory::run },
    Section { name: "growth", about: "a pool against one ten times its size", run: growth::run },
    Section { name: "resize", about: "a pool that is halved and restored under load", run: resize::run },
    Section { name: "write-path", about: "checkpoints and double-write", run: write_path::run },
    Section { name: "instructions", about: "callgrind's counts", run: instructions::run },
    Section { name: "lines", about: "the cache lines that hits and misses write", run: lines::run },
    Section { name: "redb", about: "redb on the pool, against its own file backend", run: redb::run },
    // Last, because its pool lasts as long as the process.
    Section { name: "sqlite", about: "SQLite on the pool, against its stock VFS", run: sqlite::run },
];
