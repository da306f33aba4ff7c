//! The choice of an I/O engine.

use std::fmt;

/// What carries out the reads and writes that are in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoEngine {
    /// io_uring for reads where the kernel allows it, and otherwise threads.
    #[default]
    Auto,
    /// io_uring for reads and threads for writes, or an error from `build`.
    Uring,
    /// Threads on each node, started as they are needed.
    Threads,
    /// None: whoever wants a transfer does it, one at a time.
    Inline,
}

impl IoEngine {
    pub(crate) const ALL: [Self; 4] = [Self::Auto, Self::Uring, Self::Threads, Self::Inline];
}

impl fmt::Display for IoEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Uring => "io_uring",
            Self::Threads => "threads",
            Self::Inline => "inline",
        })
    }
}
