//! Why a pool cannot be laid out.

use numapool_ids::{NodeId, counted};

use crate::limits::{MAX_FRAMES, MAX_NODES, MAX_PARTITIONS, MIN_FRAMES};

/// Why a pool cannot be laid out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum Error {
    #[error("the page size must be a power of two from 512 bytes to 2 MiB, not {}", counted(.0, "byte"))]
    PageSize(usize),
    #[error(
        "the pool size gives {} of {page_size} bytes, and at least {MIN_FRAMES} are needed: \
         make it {} bytes or more", counted(frames, "frame"), MIN_FRAMES * *page_size as u64
    )]
    #[non_exhaustive]
    TooFewFrames { frames: u64, page_size: usize },
    #[error(
        "the pool size gives {frames} frames of {page_size} bytes, and the limit is {MAX_FRAMES}: \
         use a smaller pool or larger pages"
    )]
    #[non_exhaustive]
    TooManyFrames { frames: u64, page_size: usize },
    #[error("a pool takes from 1 to {MAX_NODES} nodes, not {0}")]
    NodeCount(usize),
    #[error("node {0} is named twice")]
    RepeatedNode(NodeId),
    #[error(
        "node {node} is given {}, less than one page of {page_size} bytes",
        counted(bytes, "byte")
    )]
    #[non_exhaustive]
    NodeWithoutFrames { node: NodeId, bytes: u64, page_size: usize },
    #[error(
        "{} cannot be spread over {nodes} nodes: use a larger pool or fewer nodes",
        counted(frames, "frame")
    )]
    #[non_exhaustive]
    FewerFramesThanNodes { frames: u64, nodes: usize },
    #[error("a pool takes from 1 to {MAX_PARTITIONS} partitions, not {0}")]
    PartitionCount(usize),
    #[error(
        "each of {nodes} nodes needs a partition, and the pool has only {partitions}: \
         use more partitions or fewer nodes"
    )]
    #[non_exhaustive]
    FewerPartitionsThanNodes { partitions: usize, nodes: usize },
    #[error(
        "each of {partitions} partitions needs a frame, and the pool has only {frames}: \
         use a larger pool or fewer partitions"
    )]
    #[non_exhaustive]
    FewerFramesThanPartitions { frames: u64, partitions: usize },
    #[error("max-size is {max_size} bytes, less than the pool's size of {size}")]
    #[non_exhaustive]
    MaxSizeTooSmall { max_size: u64, size: u64 },
    #[error(
        "max-size gives {frames} frames of {page_size} bytes, and the limit is {MAX_FRAMES}: \
         use a smaller max-size or larger pages"
    )]
    #[non_exhaustive]
    MaxSizeTooLarge { frames: u64, page_size: usize },
    #[error("{size} bytes is more than the max-size of {max_size} that the pool was built with")]
    #[non_exhaustive]
    AboveMaxSize { size: u64, max_size: u64 },
    #[error("the least size of this pool is {least} bytes, not {size}")]
    #[non_exhaustive]
    BelowLeastSize { size: u64, least: u64 },
    #[error(
        "node {node} takes from {least} bytes, a page for each of its partitions, \
         to {most}, its share of max-size, and not {size}"
    )]
    #[non_exhaustive]
    NodeSize { node: NodeId, size: u64, least: u64, most: u64 },
    #[error("the pool has no partition on node {0}")]
    UnknownNode(NodeId),
    #[error("the frames and their metadata exceed any address space")]
    TooMuchMetadata,
}
