#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod numbers;
mod page;

pub use numbers::{CpuId, FileId, FrameId, NodeId, NodeRank, PartitionId, Slot};
pub use page::PageId;
