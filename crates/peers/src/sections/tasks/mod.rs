//! The async calls under tokio, with two workers and 64 tasks.

mod objects;
mod reads;
mod runtime;
mod timer;

use anyhow::Result;

use crate::bench::Bench;

pub fn run_hits(bench: &mut Bench) -> Result<()> {
    reads::hits(bench, &runtime::Tasks::new()?)
}

pub fn run_misses(bench: &mut Bench) -> Result<()> {
    let runtime = runtime::Tasks::new()?;
    reads::misses(bench, &runtime)?;
    reads::direct(bench, &runtime)
}

pub fn run_timer(bench: &mut Bench) -> Result<()> {
    timer::run(bench, &runtime::Tasks::new()?)
}

pub fn run_objects(bench: &mut Bench) -> Result<()> {
    objects::run(bench, &runtime::Tasks::new()?)
}
