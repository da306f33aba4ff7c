#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod allocate;
mod allocator;
mod balancing;
mod credit;
mod cursor;
mod error;
mod frames;
mod ghosts;
mod idle;
mod moving;
mod partition;
mod resize;
mod settings;
mod steering;
mod tally;

pub use allocator::Allocator;
pub use cursor::Cursor;
pub use error::Error;
pub use frames::{Frames, Grant, Wish};
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_balancer::{GeometryError, Policy, UnknownPolicy, Weights};
pub use numapool_ids::{FileId, NodeRank, PageId, PartitionId, Slot};
pub use numapool_sweep::{Demand, Replacement, UnknownReplacement, Verdict};
pub use partition::Counters;
pub use settings::Settings;
