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
    pub(crate) bytes: u64,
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

    /// The bytes of those frames and their metadata.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The huge pages of `size` bytes that hold [`bytes`](Self::bytes).
    ///
    /// # Panics
    /// If `size` is zero.
    pub fn huge_pages(&self, size: u64) -> u64 {
        self.bytes.div_ceil(size)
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
}
