//! What a cache needs in order to move pages between nodes.

use std::sync::atomic::Ordering::Relaxed;

use numapool_balancer::Policy;
use numapool_ids::{NodeRank, PartitionId, Slot};

use crate::Allocator;

impl Allocator {
    /// Whether pages move: the switch is on, and the policy is `adaptive`.
    #[inline]
    pub fn moves(&self) -> bool {
        self.steering.moves.load(Relaxed) && self.policy() == Policy::Adaptive
    }

    /// Lets pages move between nodes under `adaptive`, or keeps each where it is.
    pub fn set_moves(&self, on: bool) {
        self.steering.moves.store(on, Relaxed);
    }

    /// The partitions on `node`.
    pub fn partitions_on(&self, node: NodeRank) -> &[PartitionId] {
        self.geometry.partitions_on(node)
    }

    /// The complete laps of a partition's clock hand.
    pub fn laps(&self, partition: PartitionId) -> u64 {
        let hand = self.partitions[partition.index()].sweep.hand();
        hand.passes_at(hand.tickets())
    }

    /// Call this when a page has moved into a slot, so that it is not put on probation there.
    pub fn admit_moved(&self, partition: PartitionId, slot: Slot) {
        self.partitions[partition.index()].sweep.admit(&mut Default::default(), slot, true);
    }
}
