//! Building an allocator, and looking into it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, Placed};
use numapool_balancer::{Budget, Geometry, Row};
use numapool_ids::{NodeRank, PartitionId, Slot};
use numapool_sweep::{FreeList, Place, Replacement, Sweep};
use numapool_sync::atomic::AtomicUsize;

use crate::ghosts::Ghosts;
use crate::partition::Partition;
use crate::steering::Steering;
use crate::{Counters, Cursor, Error, Settings};

/// Chooses frames for misses. Methods that take a partition panic if there is no such partition.
#[derive(Debug)]
pub struct Allocator {
    /// Its sizes are those that the partitions have room for.
    pub(crate) geometry: Geometry,
    pub(crate) replacement: Replacement,
    tick_batch: u32,
    pub(crate) partitions: Box<[Placed<Partition>]>,
    /// By node: its partitions, by size.
    pub(crate) local: Box<[Row]>,
    pub(crate) spread: Row,
    pub(crate) ghosts: Ghosts,
    pub(crate) steering: Steering,
    /// How many free lists hold a frame. In a full pool every miss reads it and none writes it.
    pub(crate) nonempty_free_lists: CachePadded<AtomicUsize>,
    /// By node: the cursors made so far.
    cursors: Box<[AtomicU32]>,
}

static_assertions::assert_impl_all!(Allocator: Send, Sync);

impl Allocator {
    /// The most that a frame takes from its node's arena.
    pub const BYTES_PER_FRAME: usize = FreeList::BYTES_PER_FRAME + Sweep::BYTES_PER_FRAME;

    /// The most that a partition takes from its node's arena besides, in a pool of `partitions`.
    pub const fn bytes_per_partition(partitions: usize) -> usize {
        const ALIGNMENT_OF_SLICES: usize = 80;
        Arena::room_for::<Partition>(1) + 2 * Row::bytes_for(partitions) + ALIGNMENT_OF_SLICES
    }

    /// The most that a pool of `frames` frames takes from the shared arena.
    pub const fn shared_bytes(frames: usize) -> usize {
        Ghosts::bytes(frames)
    }

    /// An allocator whose frames are all empty.
    ///
    /// `partitions` gives each partition's node and number of frames. `distances[from][to]` is
    /// indexed by the nodes' ranks. A partition's state is put in its node's arena, and the ghost
    /// list of evicted pages in `shared`.
    pub fn new(
        settings: &Settings,
        partitions: &[(NodeRank, u32)],
        distances: &[Vec<u32>],
        arena_of: &dyn Fn(NodeRank) -> Arena,
        shared: &Arena,
    ) -> Result<Self, Error> {
        let geometry = Geometry::new(partitions, distances)?;
        let local: Vec<_> = geometry.nodes().map(|node| geometry.local(node)).collect();
        let place = |&(node, frames): &(NodeRank, u32)| {
            Partition::place((node, frames), settings, &local[node.index()], &arena_of(node))
        };
        let heap = Arena::heap();
        Ok(Self {
            replacement: settings.replacement,
            tick_batch: settings.tick_batch.max(1),
            partitions: partitions.iter().map(place).collect::<Result<_, _>>()?,
            local: local.iter().map(|row| Row::new(row, &heap)).collect::<Result<_, _>>()?,
            spread: Row::new(&geometry.spread(), &heap)?,
            ghosts: Ghosts::new(&geometry, shared)?,
            steering: Steering::new(settings, &geometry),
            nonempty_free_lists: AtomicUsize::new(partitions.len()).into(),
            cursors: geometry.nodes().map(|_| AtomicU32::new(0)).collect(),
            geometry,
        })
    }

    /// Makes the state for one thread on `node`. Each cursor gets one of the node's partitions, in
    /// turn, as its *home*. A node without partitions uses those of the nearest node.
    ///
    /// # Panics
    /// If the distances did not cover `node`.
    pub fn cursor(&self, node: NodeRank) -> Cursor {
        let turn = self.cursors[node.index()].fetch_add(1, Relaxed);
        let home_on = |node| {
            let homes = self.geometry.partitions_on(self.geometry.nearest(node)[0]);
            homes[turn as usize % homes.len()]
        };
        let home = home_on(node);
        let cycle = self.partitions[home.index()].cycle();
        let budget = Budget::new(home, cycle, turn);
        let wished = |node| Budget::new(home_on(node), cycle, turn);
        Cursor {
            node,
            home,
            version: 0,
            new_pages: budget,
            returns: budget,
            spread: budget,
            wished: self.geometry.nodes().map(wished).collect(),
            places: vec![Place::default(); self.partitions.len()].into(),
            tallies: vec![Default::default(); self.partitions.len()].into(),
            credit: Default::default(),
        }
    }

    /// The replacement rule.
    pub fn replacement(&self) -> Replacement {
        self.replacement
    }

    /// The most steps of a clock hand that a thread claims at once.
    pub fn tick_batch(&self) -> u32 {
        self.tick_batch
    }

    /// The highest usage count that the cache should let a page reach. It is at most 7.
    pub fn usage_cap(&self) -> u8 {
        self.replacement.usage_cap()
    }

    /// The number of partitions.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// A partition's counters.
    pub fn partition(&self, partition: PartitionId) -> Counters {
        self.partitions[partition.index()].counters()
    }

    /// Asks to wake the background writer when the partition has [`served`](Counters::served)
    /// `after_served` frames. The first allocation to get there has
    /// [`wake_writer`](crate::Grant::wake_writer) set. This replaces any earlier alarm.
    pub fn set_alarm(&self, partition: PartitionId, after_served: u64) {
        self.partitions[partition.index()].set_alarm(after_served);
    }

    /// Whether the slot is in the probation queue, so that the hand passes over it.
    pub fn is_queued(&self, partition: PartitionId, slot: Slot) -> bool {
        self.partitions[partition.index()].sweep.is_queued(slot)
    }

    /// Shows up to `limit` slots of the probation queue, from its oldest end, each with the highest
    /// usage at which it would be taken. No lock is held meanwhile. Under `clock` there are none.
    pub fn upcoming(&self, partition: PartitionId, limit: usize, mut show: impl FnMut(Slot, u8)) {
        let queued = self.partitions[partition.index()].sweep.upcoming();
        queued.take(limit).for_each(|(slot, usage)| show(slot, usage));
    }
}
