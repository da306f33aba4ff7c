#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod deal;
mod error;
mod layout;
pub mod limits;
mod resize;
mod spec;

pub use error::Error;
pub use layout::{Layout, NodeShare, Partition};
pub use numapool_ids::{NodeId, NodeRank, PartitionId};
pub use spec::Spec;
