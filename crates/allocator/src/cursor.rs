//! What a thread keeps between allocations.

use std::time::Duration;

use numapool_balancer::Budget;
use numapool_ids::{NodeRank, PartitionId};
use numapool_sweep::Place;

use crate::credit::Credit;
use crate::tally::Tally;

/// One thread's private state: its home partition, the steps of the clock hands that it has
/// claimed, and its progress through the weights. Use it only with the allocator that made it. A
/// thread that moves to another node should take a new one.
#[derive(Debug)]
pub struct Cursor {
    pub(crate) node: NodeRank,
    pub(crate) home: PartitionId,
    /// The allocator's count of changes by hand and of resizes, as of the last allocation.
    pub(crate) version: u32,
    pub(crate) new_pages: Budget,
    pub(crate) returns: Budget,
    pub(crate) spread: Budget,
    /// By node, for wishes that name one.
    pub(crate) wished: Box<[Budget]>,
    /// By partition.
    pub(crate) places: Box<[Place]>,
    pub(crate) tallies: Box<[Tally]>,
    pub(crate) credit: Credit,
}

static_assertions::assert_impl_all!(Cursor: Send);

impl Cursor {
    /// Tells how long the read for a miss took, for each 8 KiB. One in a dozen or two is enough. Until it is told,
    /// reads count as fast, and no victim is [demoted](crate::Frames::demote).
    pub fn note_read(&mut self, took: Duration) {
        self.credit.note_read(took);
    }

    /// The node that it was made for.
    pub fn node(&self) -> NodeRank {
        self.node
    }

    /// Obeys the weights and the sizes as of `version` at once.
    #[cold]
    pub(crate) fn refresh(&mut self, version: u32, cycle: u32) {
        self.version = version;
        let budgets = [&mut self.new_pages, &mut self.returns, &mut self.spread];
        budgets.into_iter().chain(&mut self.wished).for_each(|budget| budget.set_cycle(cycle));
    }
}
