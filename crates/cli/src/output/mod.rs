//! Everything that the program prints or saves. Results go to standard output, and all else to
//! standard error.

mod file;
mod progress;
pub(crate) mod scratch;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;

pub(crate) use {
    file::NewFile,
    progress::{progress, spinner},
    table::Table,
    text::{csv_row, grouped, plain},
};

/// The form in which the user wants the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json }
    }

    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    /// Prints a command's one result: `object` under `--json`, and otherwise `text`.
    ///
    /// A reader that has gone is no error, so the command goes on to its own exit status.
    pub(crate) fn result<T: Display>(
        self,
        object: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        let text = if self.json { json(object)? } else { text().to_string() };
        print(text).or_else(|error| if error.is::<ClosedPipe>() { Ok(()) } else { Err(error) })
    }
}

pub(crate) fn json(object: &impl Serialize) -> Result<String> {
    Ok(text::harden_json(&serde_json::to_string_pretty(object)?))
}

/// Nobody reads standard output any more. The program ends quietly.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct ClosedPipe;

/// Prints text that ends in one newline on standard output.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let (text, mut stdout) = (text.to_string(), io::stdout().lock());
    let text = format!("{}\n", text.trim_end_matches('\n'));
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints a line that is no part of the result on standard error.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
