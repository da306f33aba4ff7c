//! Failures that are told in words, and the barrier that keeps panics from SQLite.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why the VFS or its pool could not be set up.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "numapool: {}", self.0)
    }
}

impl std::error::Error for Error {}

/// Runs a callback's body, and gives `None` if it panics.
#[inline]
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    // A payload's destructor could panic again.
    catch_unwind(AssertUnwindSafe(body)).map_err(std::mem::forget).ok()
}
