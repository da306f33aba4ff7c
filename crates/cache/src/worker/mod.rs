//! What each thread has for itself: its reader slots, its counters and its place in the sweeps.

mod counters;
mod record;

pub use counters::{Counter, Counts};
pub(crate) use record::{Tally, Workers};
pub use record::{Worker, WorkerGroup, WorkerRef};
