//! A finished layout.

use std::ops::Range;

use numapool_ids::{NodeId, NodeRank, PartitionId};

/// Which frames belong to which partition and node. A [`Spec`](crate::Spec) makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) page_size: usize,
    pub(crate) nodes: Vec<NodeShare>,
    pub(crate) partitions: Vec<Partition>,
}

impl Layout {
    /// The bytes in one frame.
    pub fn page_size(&self) -> usize {
        self.page_size
    }

    /// The frames in the pool.
    pub fn frames(&self) -> usize {
        self.nodes.iter().map(NodeShare::frames).sum()
    }

    /// The frames that the pool can grow to.
    pub fn capacity(&self) -> usize {
        self.nodes.iter().map(NodeShare::capacity).sum()
    }

    /// The bytes of all frames and their metadata.
    pub fn bytes(&self) -> u64 {
        self.nodes.iter().map(NodeShare::bytes).sum()
    }

    /// Each node's share, indexed by [`NodeRank`].
    pub fn nodes(&self) -> &[NodeShare] {
        &self.nodes
    }

    /// Every partition, indexed by [`PartitionId`]. Those of one node are neighbours.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// The partitions of one node.
    ///
    /// # Panics
    /// If the layout has no such rank.
    pub fn partitions_of(&self, rank: NodeRank) -> &[Partition] {
        &self.partitions[self.nodes[rank.index()].partitions.clone()]
    }
}

/// The part of a pool that lies on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeShare {
    pub(crate) rank: NodeRank,
    pub(crate) node: NodeId,
    pub(crate) frames: usize,
    pub(crate) capacity: usize,
    /// The frames that it began with, and so its weight when the pool is resized.
    pub(crate) weight: usize,
    pub(crate) bytes: u64,
    pub(crate) span: u64,
    pub(crate) extents: Vec<Range<u64>>,
    pub(crate) partitions: Range<usize>,
}

impl NodeShare {
    /// The node's position in the pool.
    pub fn rank(&self) -> NodeRank {
        self.rank
    }

    /// The kernel's number for the node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The frames on the node; at least one.
    pub fn frames(&self) -> usize {
        self.frames
    }

    /// The frames that it can grow to.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes of its frames, and of the metadata for its whole capacity.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The bytes of addresses that it takes: each partition's capacity in turn, then the metadata.
    pub fn span(&self) -> u64 {
        self.span
    }

    /// The offsets within the [span](Self::span) that need memory, ascending. They reach a little
    /// past each partition's last frame, for programs that read beyond a page's end, as SQLite does.
    pub fn extents(&self) -> &[Range<u64>] {
        &self.extents
    }

    /// The huge pages of `size` bytes that hold its [extents](Self::extents).
    ///
    /// # Panics
    /// If `size` is zero.
    pub fn huge_pages(&self, size: u64) -> u64 {
        let mut counted_to = 0;
        let new_pages = |extent: &Range<u64>| {
            let first = (extent.start / size).max(counted_to);
            counted_to = extent.end.div_ceil(size);
            counted_to - first
        };
        self.extents.iter().map(new_pages).sum()
    }
}

/// Consecutive frames on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    pub(crate) id: PartitionId,
    pub(crate) rank: NodeRank,
    pub(crate) node: NodeId,
    pub(crate) first_frame: usize,
    pub(crate) frames: usize,
    pub(crate) capacity: usize,
}

impl Partition {
    /// The partition's position in the pool.
    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Its node's position in the pool.
    pub fn rank(&self) -> NodeRank {
        self.rank
    }

    /// The kernel's number for its node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// How many frames the partitions before it hold.
    pub fn first_frame(&self) -> usize {
        self.first_frame
    }

    /// Its frames; at least one.
    pub fn frames(&self) -> usize {
        self.frames
    }

    /// The frames that it can grow to.
    pub fn capacity(&self) -> usize {
        self.capacity
    }
}
