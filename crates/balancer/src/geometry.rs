//! Partitions, nodes and the distances between them.

use numapool_ids::{NodeRank, PartitionId};

use crate::Weights;

/// Which node each partition is on, how large it is, and how far apart the nodes are.
#[derive(Clone, Debug)]
pub struct Geometry {
    partitions: Vec<(NodeRank, u32)>,
    nodes: Vec<Node>,
    frames: u64,
}

#[derive(Clone, Debug)]
struct Node {
    frames: u64,
    partitions: Vec<PartitionId>,
    distances: Vec<u32>,
    nearest: Vec<NodeRank>,
}

/// Why partitions and distances describe no machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GeometryError {
    /// There are no partitions, or too many.
    #[error("{0} partitions: a pool has 1 to {max}", max = Geometry::MAX_PARTITIONS)]
    PartitionCount(usize),
    /// A partition has no frames.
    #[error("partition {0} has no frames")]
    EmptyPartition(PartitionId),
    /// A partition is on a node that has no distances.
    #[error("partition {0} is on a node that the distances do not cover")]
    UnknownNode(PartitionId),
    /// A node does not have one distance for each node.
    #[error("the node of rank {0} does not have one distance for each node")]
    RaggedDistances(NodeRank),
}

impl Geometry {
    /// The most partitions.
    pub const MAX_PARTITIONS: usize = 4096;

    /// Takes each partition's node and frames, and `distances[from][to]` by rank. A node may have
    /// no partition.
    pub fn new(
        partitions: &[(NodeRank, u32)],
        distances: &[Vec<u32>],
    ) -> Result<Self, GeometryError> {
        let count = distances.len();
        if !(1..=Self::MAX_PARTITIONS).contains(&partitions.len()) {
            return Err(GeometryError::PartitionCount(partitions.len()));
        }
        if let Some(rank) = distances.iter().position(|row| row.len() != count) {
            return Err(GeometryError::RaggedDistances(NodeRank::from_index(rank)));
        }
        let node = |row: &Vec<u32>| Node {
            frames: 0,
            partitions: Vec::new(),
            distances: row.clone(),
            nearest: Vec::new(),
        };
        let mut nodes: Vec<Node> = distances.iter().map(node).collect();
        for (index, &(rank, frames)) in partitions.iter().enumerate() {
            let id = PartitionId::from_index(index);
            let node = nodes.get_mut(rank.index()).ok_or(GeometryError::UnknownNode(id))?;
            if frames == 0 {
                return Err(GeometryError::EmptyPartition(id));
            }
            node.frames += u64::from(frames);
            node.partitions.push(id);
        }
        for from in 0..count {
            // Ties go to the next rank up, so that equal neighbours are not all asked in one order.
            let around = (from..count).chain(0..from).filter(|&to| nodes[to].frames > 0);
            let mut nearest: Vec<NodeRank> = around.map(NodeRank::from_index).collect();
            nearest.sort_by_key(|to| (to.index() != from, distances[from][to.index()]));
            nodes[from].nearest = nearest;
        }
        let frames = nodes.iter().map(|node| node.frames).sum();
        Ok(Self { partitions: partitions.to_vec(), nodes, frames })
    }

    /// The same partitions with so many `frames` each.
    ///
    /// # Panics
    /// Unless there is a number above 0 for each.
    pub fn resized(&self, frames: &[u32]) -> Self {
        assert!(frames.len() == self.partitions.len() && !frames.contains(&0), "each has a frame");
        let mut next = Self { frames: frames.iter().copied().map(u64::from).sum(), ..self.clone() };
        next.nodes.iter_mut().for_each(|node| node.frames = 0);
        for ((node, size), &frames) in next.partitions.iter_mut().zip(frames) {
            *size = frames;
            next.nodes[node.index()].frames += u64::from(frames);
        }
        next
    }

    /// Each partition's node and frames.
    #[inline]
    pub fn partitions(&self) -> &[(NodeRank, u32)] {
        &self.partitions
    }

    /// Every node.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeRank> + Clone + use<> {
        (0..self.nodes.len()).map(NodeRank::from_index)
    }

    /// The frames of all partitions.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// The frames on `node`.
    pub(crate) fn frames_on(&self, node: NodeRank) -> u64 {
        self.nodes[node.index()].frames
    }

    /// The partitions on `node`.
    #[inline]
    pub fn partitions_on(&self, node: NodeRank) -> &[PartitionId] {
        &self.nodes[node.index()].partitions
    }

    /// The nodes that have frames, from `node` itself to the farthest. Never empty.
    #[inline]
    pub fn nearest(&self, node: NodeRank) -> &[NodeRank] {
        &self.nodes[node.index()].nearest
    }

    /// Weights that spread pages over the whole pool, by partition size.
    pub fn spread(&self) -> Weights {
        self.weights(|node| self.frames_on(node) as f64)
    }

    /// Weights that keep pages on `node`, or on the nearest node that has frames.
    pub fn local(&self, node: NodeRank) -> Weights {
        let home = self.nearest(node)[0];
        self.weights(|node| f64::from(node == home))
    }

    pub(crate) fn distance(&self, from: NodeRank, to: NodeRank) -> u32 {
        self.nodes[from.index()].distances[to.index()]
    }

    /// Divides each node's share among its partitions, by size.
    pub(crate) fn weights(&self, share: impl Fn(NodeRank) -> f64) -> Weights {
        Weights::apportion(
            self.partitions.iter().map(|&(node, frames)| {
                share(node) * f64::from(frames) / self.frames_on(node) as f64
            }),
        )
    }
}
