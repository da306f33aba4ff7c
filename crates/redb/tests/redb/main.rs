//! The backend against its contract, against a model, against power cuts and against stock redb.

mod contract;
mod files;
mod model;
mod power_cuts;
mod workload;

use numapool::{Builder, Pool};

/// A pool that does the same for the same seed.
fn small_pool(frames: u64, page_size: usize) -> Pool {
    sized(frames, page_size).background(false).build().unwrap()
}

fn sized(frames: u64, page_size: usize) -> Builder {
    Pool::builder().size(frames * page_size as u64).page_size(page_size)
}
