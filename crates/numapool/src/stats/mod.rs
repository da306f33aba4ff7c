//! Seeing inside a pool.

mod collect;
#[cfg(feature = "metrics")]
mod metrics;
mod snapshot;
mod table;

pub(crate) use collect::Baseline;
pub use snapshot::{Counters, FileStats, MissEstimate, NodeStats, PartitionStats, Stats};
