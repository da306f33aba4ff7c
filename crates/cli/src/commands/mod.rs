//! One module for each command.

mod bench;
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

            // Files.
            Self::Verify(args) => verify::run(&args, output),
        }
    }
}
