//! What can go wrong.

use std::fmt::Display;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a line whose number the caller knows.
pub(crate) type Fault = String;

/// A failure, with the line of the input that caused it if one did.
#[derive(Debug, thiserror::Error)]
#[error("{}{message}", line.map_or_else(String::new, |line| format!("line {line}: ")))]
pub struct Error {
    kind: ErrorKind,
    line: Option<u64>,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A trace or a scenario could not be read, or is malformed.
    Input,
    /// The machine or the pool that was asked for cannot be modelled.
    Config,
    /// The cache failed, as for want of memory.
    Cache,
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self { kind: ErrorKind::Input, line: None, message: message.to_string() }
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Self { kind: ErrorKind::Config, ..Self::input(message) }
    }

    pub(crate) fn cache(error: numapool_cache::Error) -> Self {
        Self { kind: ErrorKind::Cache, ..Self::input(error) }
    }

    pub(crate) fn at_line(line: u64, message: impl Display) -> Self {
        Self { line: Some(line), ..Self::input(message) }
    }

    /// Its broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}
