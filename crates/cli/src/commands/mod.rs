//! One module for each command.

mod verify;

use anyhow::Result;

use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value, once")]
pub(crate) enum Command {
    // The real pool.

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

            // The machine.

            // Models.

            // Files.
            Self::Verify(args) => verify::run(&args, output),
        }
    }
}
