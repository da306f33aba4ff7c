//! Dividing frames among nodes, then among partitions.

use std::collections::BTreeSet;

use numapool_ids::{NodeId, NodeRank, PartitionId};

use crate::deal::{Taker, deal};
use crate::limits::{
    MAX_FRAMES, MAX_NODES, MAX_PAGE_SIZE, MAX_PARTITIONS, MIN_FRAMES, MIN_PAGE_SIZE,
};
use crate::{Error, Layout, NodeShare, Partition};

/// Even one node gets this many partitions, so that its threads do not share one clock hand.
const USUAL_PARTITIONS: usize = 4;

/// A node with more CPUs gets more partitions, for the same reason, while they stay large.
const CPUS_PER_PARTITION: usize = 16;
const LEAST_FRAMES_PER_PARTITION: usize = 4096;

/// Nearly every machine has huge pages of this size.
const USUAL_HUGE_PAGE: u64 = 2 << 20;

/// No machine addresses more, and sums of such sizes cannot overflow.
const MAX_BYTES: u128 = 1 << 57;

/// What a [`Layout`] is made from, apart from its nodes and their sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Spec {
    page_size: usize,
    partitions: Option<usize>,
    cpus_per_node: usize,
    max_size: Option<u64>,
    per_frame: usize,
    per_partition: usize,
}

impl Spec {
    /// Frames of `page_size` bytes, the usual partitions and no metadata.
    pub fn new(page_size: usize) -> Self {
        Self {
            page_size,
            partitions: None,
            cpus_per_node: 1,
            max_size: None,
            per_frame: 0,
            per_partition: 0,
        }
    }

    /// Sets the partitions in the whole pool. Larger nodes get more of them.
    pub fn partitions(self, total: usize) -> Self {
        Self { partitions: Some(total), ..self }
    }

    /// Says how many CPUs a node has. Unless the partitions are set, a node then gets one for each
    /// 16 of them, as long as that leaves each partition 4,096 frames.
    pub fn cpus_per_node(self, cpus_per_node: usize) -> Self {
        Self { cpus_per_node, ..self }
    }

    /// Sets the bytes of frames that the pool can grow to, which by default is its size. The nodes
    /// share them as they share the size.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// Sets the bytes that a node needs beside its frames, for each frame and each partition.
    pub fn metadata(self, per_frame: usize, per_partition: usize) -> Self {
        Self { per_frame, per_partition, ..self }
    }

    /// Spreads `size` bytes of frames evenly over `nodes`, which are ranked in the order given.
    pub fn even(&self, size: u64, nodes: &[NodeId]) -> Result<Layout, Error> {
        let frames = self.frames_in(size)?;
        check_nodes(nodes)?;
        if frames < nodes.len() {
            return Err(Error::FewerFramesThanNodes { frames: frames as u64, nodes: nodes.len() });
        }
        self.assemble(nodes, &split(frames, nodes.len()).collect::<Vec<_>>())
    }

    /// Gives each node its own bytes of frames. The pool's size is their sum.
    pub fn sized(&self, sizes: &[(NodeId, u64)]) -> Result<Layout, Error> {
        let nodes: Vec<_> = sizes.iter().map(|&(node, _)| node).collect();
        check_nodes(&nodes)?;
        self.frames_in(sizes.iter().fold(0, |sum: u64, &(_, bytes)| sum.saturating_add(bytes)))?;
        let page_size = self.page_size;
        // Parts of a page carry over to the next node, so that the total is exact.
        let mut carried = 0;
        let mut frames = Vec::with_capacity(sizes.len());
        for &(node, bytes) in sizes {
            if bytes < page_size as u64 {
                return Err(Error::NodeWithoutFrames { node, bytes, page_size });
            }
            frames.push(((carried + bytes) / page_size as u64) as usize);
            carried = (carried + bytes) % page_size as u64;
        }
        self.assemble(&nodes, &frames)
    }

    fn frames_in(&self, size: u64) -> Result<usize, Error> {
        let page_size = self.page_size;
        if !page_size.is_power_of_two() || !(MIN_PAGE_SIZE..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(Error::PageSize(page_size));
        }
        match size / page_size as u64 {
            frames @ ..MIN_FRAMES => Err(Error::TooFewFrames { frames, page_size }),
            frames @ MIN_FRAMES..=MAX_FRAMES => Ok(frames as usize),
            frames => Err(Error::TooManyFrames { frames, page_size }),
        }
    }

    /// How many partitions each node gets, given its frames.
    fn partition_counts(&self, frames: &[usize]) -> Result<Vec<usize>, Error> {
        let nodes = frames.len();
        let Some(partitions) = self.partitions else {
            let for_cpus =
                self.cpus_per_node.div_ceil(CPUS_PER_PARTITION).min(MAX_PARTITIONS / nodes);
            let count = |&frames: &usize| {
                let usual = frames.min(USUAL_PARTITIONS.div_ceil(nodes));
                usual.max(for_cpus.min(frames / LEAST_FRAMES_PER_PARTITION))
            };
            return Ok(frames.iter().map(count).collect());
        };
        let total: usize = frames.iter().sum();
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            return Err(Error::PartitionCount(partitions));
        } else if partitions > total {
            return Err(Error::FewerFramesThanPartitions { frames: total as u64, partitions });
        } else if partitions < nodes {
            return Err(Error::FewerPartitionsThanNodes { partitions, nodes });
        }
        // Each further partition goes where partitions are largest. They have more than one frame
        // there, since frames are left over, so none becomes empty.
        let mut counts = vec![1; nodes];
        for _ in nodes..partitions {
            let larger = |a: usize, b: usize| {
                frames[a] as u64 * counts[b] as u64 > frames[b] as u64 * counts[a] as u64
            };
            let largest = (1..nodes).fold(0, |best, n| if larger(n, best) { n } else { best });
            counts[largest] += 1;
        }
        Ok(counts)
    }

    /// How many frames each node can grow to, given those that it starts with.
    fn capacities(&self, frames: &[usize]) -> Result<Vec<usize>, Error> {
        let Some(max_size) = self.max_size else { return Ok(frames.to_vec()) };
        let (page_size, total) = (self.page_size, frames.iter().sum::<usize>() as u64);
        let most = max_size / page_size as u64;
        if most < total {
            return Err(Error::MaxSizeTooSmall { max_size, size: total * page_size as u64 });
        } else if most > MAX_FRAMES {
            return Err(Error::MaxSizeTooLarge { frames: most, page_size });
        }
        let taker = |&frames: &usize| Taker { weight: frames, least: frames, most: most as usize };
        Ok(deal(most as usize, &frames.iter().map(taker).collect::<Vec<_>>(), |_, fair| fair))
    }

    fn assemble(&self, nodes: &[NodeId], frames: &[usize]) -> Result<Layout, Error> {
        let (counts, capacities) = (self.partition_counts(frames)?, self.capacities(frames)?);
        let span = |frames: usize, partitions: usize| {
            frames as u128 * (self.page_size as u128 + self.per_frame as u128)
                + partitions as u128 * self.per_partition as u128
        };
        if span(capacities.iter().sum(), counts.iter().sum()) > MAX_BYTES {
            return Err(Error::TooMuchMetadata);
        }
        let (mut shares, mut partitions) = (Vec::new(), Vec::new());
        for (index, &node) in nodes.iter().enumerate() {
            let (rank, capacity, count) =
                (NodeRank::from_index(index), capacities[index], counts[index]);
            shares.push(NodeShare {
                rank,
                node,
                frames: 0,
                capacity,
                weight: frames[index],
                bytes: 0,
                span: span(capacity, count) as u64,
                extents: Vec::new(),
                partitions: partitions.len()..partitions.len() + count,
            });
            for capacity in split(capacity, count) {
                let id = PartitionId::from_index(partitions.len());
                partitions.push(Partition { id, rank, node, first_frame: 0, frames: 1, capacity });
            }
        }
        let least = Layout { page_size: self.page_size, nodes: shares, partitions };
        Ok(least.with_node_frames(frames, |_| USUAL_HUGE_PAGE))
    }
}

fn check_nodes(nodes: &[NodeId]) -> Result<(), Error> {
    if !(1..=MAX_NODES).contains(&nodes.len()) {
        return Err(Error::NodeCount(nodes.len()));
    }
    let mut seen = BTreeSet::new();
    nodes.iter().find(|&&node| !seen.insert(node)).map_or(Ok(()), |&n| Err(Error::RepeatedNode(n)))
}

/// `parts` numbers that sum to `total` and differ by at most one, the larger first.
fn split(total: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts).map(move |part| total / parts + usize::from(part < total % parts))
}
