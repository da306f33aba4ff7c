//! The pool through its public API, as a storage engine would use it.

mod bulk;
mod bytes;
mod cancelling;
mod capacity;
mod closing;
mod double_write;
mod dropping;
mod estimates;
mod executor;
mod files;
mod fills;
mod formats;
mod hung;
mod latches;
mod log;
mod log_costs;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod outside;
mod resize;
mod settings;
mod space;
mod stats;
mod support;
mod tasks;
mod threads;
