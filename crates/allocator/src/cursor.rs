//! What a thread keeps between allocations.

use numapool_balancer::Budget;
use numapool_ids::{NodeRank, PartitionId};
use numapool_sweep::Place;

/// One worker's private state: its home, its claimed ticks and what is left of its weights.
/// It belongs to the allocator that made it. A worker that moves to another node takes a new one.
#[derive(Debug)]
pub struct Cursor {
    pub(crate) node: NodeRank,
    pub(crate) home: PartitionId,
    /// The allocator's count of changes by hand, as of the last allocation.
    pub(crate) edition: u32,
    pub(crate) new_pages: Budget,
    pub(crate) returns: Budget,
    pub(crate) spread: Budget,
    /// By node, for wishes that name one.
    pub(crate) wished: Box<[Budget]>,
    /// By partition.
    pub(crate) places: Box<[Place]>,
}

static_assertions::assert_impl_all!(Cursor: Send);

impl Cursor {
    /// The node that it was made for.
    pub fn node(&self) -> NodeRank {
        self.node
    }

    /// The partition that counts its requests, and whose weights it spends.
    pub fn home(&self) -> PartitionId {
        self.home
    }
}
