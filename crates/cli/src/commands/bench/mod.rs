//! `numapool bench`: workloads through a real pool on real files, with every read checked.

mod args;
mod client;
mod configuration;
mod data;
mod figures;
mod matrix;
mod pinning;
mod report;
mod single;
mod trial;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result};
use numapool::topology::Topology;

pub(crate) use args::Args;

use crate::output::{self, Output};
use data::Access;

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let machine = Topology::detect().context("cannot read this machine's topology")?;
    let run = if args.matrix.wanted { matrix::run } else { single::run };
    run(args, &machine, output)?;
    if cfg!(debug_assertions) && !output.is_json() {
        output::note("note: this build is not optimised; use --release for figures that count");
    }
    Ok(())
}

impl Args {
    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    fn access(&self) -> Access {
        match self.load.store_latency {
            Some(latency) => Access::Slow { latency, depth: self.load.store_depth },
            None if self.direct => Access::Direct,
            None => Access::Buffered,
        }
    }
}
