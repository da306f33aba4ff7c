//! The `numapool` program.

#![deny(unsafe_code)]
// These panic on a closed pipe. Everything goes through `output`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod commands;
mod failure;
mod flags;
mod interrupt;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::output::Output;

/// A NUMA-aware database buffer pool: measure it, plan it and check its files.
#[derive(Debug, Parser)]
#[command(name = "numapool", bin_name = "numapool", version, propagate_version = true)]
#[command(after_help = "Exit status: 0 on success, 1 on a failure, 2 on wrong usage.")]
struct Program {
    /// Print one JSON object, and nothing else, on standard output
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let program = match Program::try_parse() {
        Ok(program) => program,
        Err(error) => return failure::report_usage(&error),
    };
    let outcome = interrupt::watch().and_then(|()| program.command.run(Output::new(program.json)));
    outcome.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_collide() {
        <super::Program as clap::CommandFactory>::command().debug_assert();
    }
}
