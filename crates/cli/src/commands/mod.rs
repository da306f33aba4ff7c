//! One module for each command.

mod bench;
mod doctor;
mod far;
mod models;
mod plan;
mod residency;
mod topology;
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
    /// Show a machine's nodes, and which of them a pool would use
    Topology(topology::Args),
    /// Show the layout that a pool would get on a machine, and the huge pages that it needs
    Plan(plan::Args),
    /// Build the pool here, audit and time it, and say what to fix
    Doctor(doctor::Args),
    /// Show which nodes hold files' page cache, or a process's memory
    Residency(residency::Args),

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
            Self::Topology(args) => topology::run(&args, output),
            Self::Plan(args) => plan::run(&args, output),
            Self::Doctor(args) => doctor::run(&args, output),
            Self::Residency(args) => residency::run(&args, output),

            // Models.
            Self::Replay(args) => models::replay::run(&args, output),
            Self::Simulate(args) => models::simulate::run(&args, output),

            // Files.
            Self::Verify(args) => verify::run(&args, output),
        }
    }
}
