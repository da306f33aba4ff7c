//! The pool through its public API, as a storage engine would use it.

mod bulk;
mod capacity;
mod closing;
mod files;
mod latches;
mod log;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod settings;
mod stats;
mod support;
mod threads;
