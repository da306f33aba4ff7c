//! One module for each command.

mod bench;
mod models;
mod verify;

use anyhow::Result;

use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value, once")]
pub(crate) enum Command {
    // The real pool.
    /// Run a workload through a real pool on real files, and check the bytes that it reads
    Bench(bench::Args),

    // The machine.

    // Models.
    /// Run a trace through the real cache, and compare policies and pool sizes
    Replay(models::replay::Args),
    /// Price each balancing policy on a modelled machine
    Simulate(models::simulate::Args),

    // Files.
    /// Check every page of a checksummed file
    Verify(verify::Args),
}

impl Command {
    pub(crate) fn run(self, output: Output) -> Result<()> {
        match self {
            // The real pool.
            Self::Bench(args) => bench::run(&args, output),

            // The machine.

            // Models.
            Self::Replay(args) => models::replay::run(&args, output),
            Self::Simulate(args) => models::simulate::run(&args, output),

            // Files.
            Self::Verify(args) => verify::run(&args, output),
        }
    }
}
