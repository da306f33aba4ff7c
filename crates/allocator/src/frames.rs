//! What passes between a cache and its allocator.

use numapool_ids::{NodeRank, PageId, PartitionId, Slot};
use numapool_sweep::{Demand, Verdict};

/// A cache's frames, as the allocator sees them. It holds no lock during a call.
pub trait Frames {
    /// Your handle to a frame that now belongs to the allocating thread.
    type Frame;

    /// Claims a frame that was on a free list, and is now the caller's alone.
    fn take_empty(&mut self, partition: PartitionId, slot: Slot) -> Self::Frame;

    /// Applies `demand` to a frame, which may be empty or in use. It may block, and it may panic.
    fn visit(&mut self, partition: PartitionId, slot: Slot, demand: Demand)
    -> Verdict<Self::Frame>;

    /// Whether to treat the page as one that was evicted lately, given whether the ghost list has it.
    /// Give pages that are read together one answer, so that they also stay or leave together.
    fn counts_as_return(&mut self, is_ghost: bool) -> bool {
        is_ghost
    }

    /// Whether `demand` would evict a page that could be [moved](Self::demote) instead. If so,
    /// raise its usage to 1: at 0, a clock would take it before the idle pages that it is to replace.
    fn reprieve(&mut self, _partition: PartitionId, _slot: Slot, _demand: Demand) -> bool {
        false
    }

    /// Moves a page into `target`, and gives the frame that it has left. If it cannot, it
    /// [releases](crate::Allocator::release) the target.
    fn demote(
        &mut self,
        _partition: PartitionId,
        _slot: Slot,
        _target: Grant<Self::Frame>,
    ) -> Option<Self::Frame> {
        None
    }

    /// Called when a quick search met only busy frames. It is the moment to become less choosy, or
    /// to answer false, which spares the search of every frame.
    fn search_thoroughly(&mut self) -> bool {
        true
    }

    /// A hint that the frame will be visited soon, and should be brought into the CPU's cache.
    fn prefetch(&mut self, _partition: PartitionId, _slot: Slot) {}

    /// A hint that the frame will be the next victim. Gives its page, if that is known cheaply.
    fn prefetch_eviction(&mut self, _partition: PartitionId, _slot: Slot) -> Option<PageId> {
        None
    }
}

/// Where a page should go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wish {
    /// Wherever the policy says.
    #[default]
    Balanced,
    /// To this node even if others have empty frames, and to others only if all of it is busy.
    /// A rank that the allocator does not know stands for the cursor's own.
    Node(NodeRank),
    /// Evenly over all nodes.
    Spread,
}

/// A frame for a page.
#[derive(Debug)]
#[non_exhaustive]
pub struct Grant<T> {
    /// What [`Frames`] gave for it.
    pub frame: T,
    /// Its partition.
    pub partition: PartitionId,
    /// The usage that the page starts at.
    pub usage: u8,
    /// Whether this allocation set off the partition's [alarm](crate::Allocator::set_alarm).
    pub wake_writer: bool,
}
