//! The pool through its public API, as a storage engine would use it.

mod bulk;
mod capacity;
mod closing;
mod double_write;
mod dropping;
mod files;
mod formats;
mod hung;
mod latches;
mod log;
mod log_costs;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod outside;
mod settings;
mod space;
mod stats;
mod support;
mod threads;
