//! Errors with a message, and the barrier that keeps panics from unwinding into SQLite.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why the VFS or its pool could not be set up.
#[derive(Clone, Debug, thiserror::Error)]
#[error("numapool: {0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

/// Runs a callback's body, and gives `None` if it panics.
#[inline]
pub(crate) fn catch_panic<T>(body: impl FnOnce() -> T) -> Option<T> {
    // A payload's destructor could panic again.
    catch_unwind(AssertUnwindSafe(body)).map_err(std::mem::forget).ok()
}
