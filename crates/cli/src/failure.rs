//! From an error to a message and an exit status.
//!
//! A command whose finding is a failure prints its report first and then returns an error.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::output::{ClosedPipe, plain};

const WRONG_USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongUsage(String);

/// An error that the user mends by giving other arguments. Its exit status is 2.
pub(crate) fn usage(message: impl fmt::Display) -> anyhow::Error {
    WrongUsage(message.to_string()).into()
}

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {}", message(error));
    let is_usage = |cause: &(dyn std::error::Error + 'static)| {
        let kind = cause.downcast_ref().map(numapool::Error::kind);
        cause.is::<WrongUsage>() || kind == Some(numapool::ErrorKind::Config)
    };
    if error.chain().any(is_usage) { WRONG_USAGE.into() } else { ExitCode::FAILURE }
}

/// Prints help, the version, or what is wrong with the arguments.
pub(crate) fn report_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    // It repeats the arguments as they were given.
    for line in error.render().to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", plain(line));
    }
    WRONG_USAGE.into()
}

/// The error and its causes, each once: some errors already end with their cause.
fn message(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text.lines().map(plain).collect::<Vec<_>>().join("\n  ")
}
