#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod numbers;
mod page;

pub use numbers::{CpuId, FileId, FrameId, NodeId, NodeRank, PartitionId, Slot};
pub use page::PageId;

/// `1 node`, or `2 nodes`, for the messages of the crates above.
#[doc(hidden)]
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
