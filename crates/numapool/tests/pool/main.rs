//! The pool through its public API, as a storage engine would use it.

mod bulk;
mod capacity;
mod closing;
mod dropping;
mod files;
mod formats;
mod latches;
mod log;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod outside;
mod settings;
mod stats;
mod support;
mod threads;
