//! What a cache is given from above.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use numapool_allocator::Allocator;
use numapool_arena::Arena;
use numapool_descriptor::Frames;
use numapool_ids::NodeRank;
use numapool_store::{BoxError, Engine};
use numapool_table::Table;

use crate::Error;
use crate::cold::Partition;
use crate::log::Flush;

/// What a cache asks of whoever runs it. None of these may panic.
pub trait Host: Send + Sync + 'static {
    /// Memory on `node` for more workers' records.
    fn arena(&self, node: NodeRank, bytes: usize) -> Arena {
        let _ = (node, bytes);
        Arena::heap()
    }

    /// The [`Cleaner`](crate::Cleaner) of `node` should run before its time.
    fn wake_cleaner(&self, node: NodeRank) {
        let _ = node;
    }

    /// Something failed where no caller could be told.
    fn report(&self, error: &Error) {
        let _ = error;
    }
}

impl Host for () {}

/// How a cache behaves.
#[derive(Clone)]
pub struct Settings {
    pub(crate) page_size: usize,
    pub(crate) allocator: numapool_allocator::Settings,
    pub(crate) frames: numapool_descriptor::Settings,
    pub(crate) usage_cap: Option<u8>,
    pub(crate) wait_timeout: Duration,
    pub(crate) full_timeout: Duration,
    pub(crate) log: Option<Arc<Flush>>,
    pub(crate) engine: Option<Arc<dyn Engine>>,
    pub(crate) host: Arc<dyn Host>,
}

impl Settings {
    /// The defaults, for pages of this many bytes.
    pub fn new(page_size: usize) -> Self {
        Self {
            page_size,
            allocator: numapool_allocator::Settings::default(),
            frames: numapool_descriptor::Settings::new(page_size),
            usage_cap: None,
            wait_timeout: Duration::from_secs(10),
            full_timeout: Duration::from_millis(100),
            log: None,
            engine: None,
            host: Arc::new(()),
        }
    }

    /// Replacement and balancing.
    #[must_use]
    pub fn allocator(self, allocator: numapool_allocator::Settings) -> Self {
        Self { allocator, ..self }
    }

    /// Whether hot, read-mostly frames become reader-biased. Default: yes.
    #[must_use]
    pub fn reader_bias(self, on: bool) -> Self {
        let frames = numapool_descriptor::Settings::new(self.page_size);
        Self { frames: if on { frames } else { frames.bias_after(None) }, ..self }
    }

    /// A usage cap and a bias threshold that a model can reach in a step or two.
    #[cfg(loom)]
    #[must_use]
    pub fn toy_scale(self, usage_cap: u8, bias_after: Option<u8>) -> Self {
        Self { usage_cap: Some(usage_cap), frames: self.frames.bias_after(bias_after), ..self }
    }

    /// How long a checkpoint, a truncation or a close waits for others' guards. Default: 10 s.
    #[must_use]
    pub fn wait_timeout(self, wait_timeout: Duration) -> Self {
        Self { wait_timeout, ..self }
    }

    /// How long a miss waits for somebody to let go when every frame is pinned. Default: 100 ms.
    #[must_use]
    pub fn full_timeout(self, full_timeout: Duration) -> Self {
        Self { full_timeout, ..self }
    }

    /// What makes the log durable up to a position.
    #[must_use]
    pub fn log(self, flush: impl Fn(u64) -> Result<(), BoxError> + Send + Sync + 'static) -> Self {
        Self { log: Some(Arc::new(flush)), ..self }
    }

    /// What carries out reads and writes in flight. Without one, callers do them in turn.
    #[must_use]
    pub fn engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// Who runs the cache.
    #[must_use]
    pub fn host(self, host: Arc<dyn Host>) -> Self {
        Self { host, ..self }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        fields
            .field("frames", &self.frames)
            .field("allocator", &self.allocator)
            .finish_non_exhaustive()
    }
}

/// Where a cache lives.
#[derive(Clone, Debug)]
pub struct Memory {
    pub(crate) partitions: Vec<(NodeRank, u32)>,
    pub(crate) distances: Vec<Vec<u32>>,
    pub(crate) nodes: Vec<Arena>,
    pub(crate) shared: Arena,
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
        Table::bytes_for(frames).saturating_add(Allocator::shared_bytes(frames))
    }

    /// Partitions, each a node and a number of frames, on the heap. `distances[from][to]` has a
    /// row for each node.
    pub fn heap(partitions: &[(NodeRank, u32)], distances: Vec<Vec<u32>>) -> Self {
        let nodes = vec![Arena::heap(); distances.len()];
        Self { partitions: partitions.to_vec(), distances, nodes, shared: Arena::heap() }
    }

    /// Takes each node's frames and descriptors from its own arena, and the page table and the
    /// eviction history from `shared`.
    #[must_use]
    pub fn in_arenas(self, arena_of: impl Fn(NodeRank) -> Arena, shared: Arena) -> Self {
        let nodes =
            (0..self.nodes.len()).map(|rank| arena_of(NodeRank::from_index(rank))).collect();
        Self { nodes, shared, ..self }
    }
}
