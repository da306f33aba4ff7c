#![doc = include_str!("../README.md")]

mod deadline;
mod prefetch;
#[cfg_attr(loom, path = "modelled.rs")]
#[cfg_attr(not(loom), path = "real.rs")]
mod primitives;
mod signals;
mod wakers;
mod watch;

pub use deadline::Deadline;
pub use prefetch::prefetch;
pub use primitives::{AccessCheck, Mutex, Parking, RwLock, Spin, atomic, seq_cst_pair};
pub use signals::without_signals;
pub use watch::Watch;
