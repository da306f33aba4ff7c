//! The memory that a cache is given, and how much it takes.

use numapool_allocator::Allocator;
use numapool_arena::Arena;
use numapool_descriptor::Frames;
use numapool_ids::NodeRank;
use numapool_table::Table;

use super::partition::Partition;

/// Where a cache lives.
#[derive(Clone, Debug)]
pub struct Memory {
    pub(super) partitions: Vec<(NodeRank, u32)>,
    pub(super) sizes: Option<Vec<u32>>,
    pub(super) distances: Vec<Vec<u32>>,
    pub(super) nodes: Vec<Arena>,
    /// By node: where all but its pages go.
    pub(super) metadata: Vec<Arena>,
    pub(super) shared: Arena,
}

impl Memory {
    /// The most that a frame takes from its node's arena beyond its page.
    pub const BYTES_PER_FRAME: usize =
        Frames::BYTES_PER_FRAME + Partition::BYTES_PER_FRAME + Allocator::BYTES_PER_FRAME;

    /// The most that a partition takes from its node's arena besides, in a pool of `partitions`.
    pub const fn bytes_per_partition(partitions: usize) -> usize {
        Partition::FIXED_BYTES + Allocator::bytes_per_partition(partitions)
    }

    /// The most that a pool of so many frames takes from the shared arena.
    pub const fn shared_bytes(frames: usize) -> usize {
        Table::bytes_for(frames)
            .saturating_add(Frames::directory_bytes(frames))
            .saturating_add(Allocator::shared_bytes(frames))
    }

    /// Partitions, each a node and a number of frames, on the heap. `distances[from][to]` has a
    /// row for each node.
    pub fn heap(partitions: &[(NodeRank, u32)], distances: Vec<Vec<u32>>) -> Self {
        let nodes = vec![Arena::heap(); distances.len()];
        let (partitions, metadata) = (partitions.to_vec(), nodes.clone());
        Self { partitions, sizes: None, distances, nodes, metadata, shared: Arena::heap() }
    }

    pub(crate) fn distances(&self) -> &[Vec<u32>] {
        &self.distances
    }

    /// Starts each partition with only its first so many frames, and leaves the rest to a
    /// [`Resizer`](crate::Resizer).
    #[must_use]
    pub fn using(self, frames: Vec<u32>) -> Self {
        Self { sizes: Some(frames), ..self }
    }

    pub(crate) fn nodes(&self) -> usize {
        self.nodes.len()
    }

    /// Takes each node's frames and descriptors from its own arena, and the page table, the
    /// directory and the eviction history from `shared`.
    #[must_use]
    pub fn in_arenas(self, arena_of: impl Fn(NodeRank) -> Arena, shared: Arena) -> Self {
        let nodes = self.by_node(arena_of);
        Self { metadata: nodes.clone(), nodes, shared, ..self }
    }

    /// After [`in_arenas`](Self::in_arenas): leaves only each node's pages in its own arena, and
    /// takes its descriptors and its other metadata from this one. That suits slow memory.
    #[must_use]
    pub fn metadata_in(self, arena_of: impl Fn(NodeRank) -> Arena) -> Self {
        Self { metadata: self.by_node(arena_of), ..self }
    }

    fn by_node(&self, arena_of: impl Fn(NodeRank) -> Arena) -> Vec<Arena> {
        (0..self.nodes.len()).map(NodeRank::from_index).map(arena_of).collect()
    }
}
