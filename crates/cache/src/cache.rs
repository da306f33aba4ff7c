//! The cache itself: its parts, and putting them together.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use numapool_allocator::Allocator;
use numapool_arena::{OutOfRoom, Placed};
use numapool_descriptor::{Frame, Frames};
use numapool_ids::{FrameId, NodeRank, PageId, PartitionId};
use numapool_store::Engine;
use numapool_sync::Deadline;
use numapool_table::{Entries, Link, Table};

use crate::cold::{Cold, Partition};
use crate::log::Flush;
use crate::registry::Registry;
use crate::worker::Workers;
use crate::{Error, ErrorKind, Host, Memory, Result, Settings};

/// Page frames in front of any number of stores.
// The order keeps what every hit reads away from what anybody writes.
#[repr(C)]
pub struct Cache {
    pub(crate) table: Table,
    pub(crate) frames: Frames,
    pub(crate) partitions: Box<[Placed<Partition>]>,
    pub(crate) frame_count: usize,
    pub(crate) wait_timeout: Duration,
    pub(crate) full_timeout: Duration,
    pub(crate) engine: Option<Arc<dyn Engine>>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) allocator: Allocator,
    pub(crate) log: Option<Arc<Flush>>,
    pub(crate) workers: Workers,
    pub(crate) files: Registry,
    /// Scans that are reading ahead, and so share the room for it.
    pub(crate) scans: AtomicUsize,
    errors: AtomicU64,
}

impl Cache {
    /// An empty cache.
    pub fn new(settings: Settings, memory: Memory) -> Result<Arc<Self>> {
        let Memory { partitions, distances, nodes, shared } = memory;
        let invalid = || Error::new(ErrorKind::Config, "cannot lay out the cache");
        if partitions.iter().any(|(node, _)| node.index() >= nodes.len()) {
            return Err(invalid().caused_by("a partition's node has no row of distances"));
        }
        let arena_of = |node: NodeRank| nodes[node.index()].clone();
        let frame_count = partitions.iter().map(|&(_, frames)| frames as usize).sum();

        // Pages come first in an arena, as they are what needs alignment.
        let shares: Vec<_> =
            partitions.iter().map(|&(node, frames)| (arena_of(node), frames)).collect();
        let frames =
            Frames::new(settings.frames, &shares).map_err(|error| invalid().caused_by(error))?;
        let allocator =
            Allocator::new(&settings.allocator, &partitions, &distances, &arena_of, &shared)
                .map_err(|error| invalid().caused_by(error))?;
        let place =
            |&(node, frames): &(NodeRank, u32)| Partition::place(node, frames, &arena_of(node));

        Ok(Arc::new(Self {
            table: Table::new(frame_count, &shared).map_err(out_of_room)?,
            frames: frames.with_usage_cap(settings.usage_cap.unwrap_or(allocator.usage_cap())),
            partitions: partitions
                .iter()
                .map(place)
                .collect::<Result<_, _>>()
                .map_err(out_of_room)?,
            frame_count,
            wait_timeout: settings.wait_timeout,
            full_timeout: settings.full_timeout,
            engine: settings.engine,
            host: settings.host,
            allocator,
            log: settings.log,
            workers: Workers::new(nodes.len()),
            files: Registry::default(),
            scans: AtomicUsize::new(0),
            errors: AtomicU64::new(0),
        }))
    }

    /// The size of a page in bytes.
    pub fn page_size(&self) -> usize {
        self.frames.page_size()
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.frame_count
    }

    /// What chooses frames: for its counters, and to change its policy or weights.
    pub fn allocator(&self) -> &Allocator {
        &self.allocator
    }

    /// One round of balancing. Call it on a steady period.
    pub fn balance(&self) {
        self.allocator.balance();
        self.review_affinities();
    }

    /// How many reads, writes, syncs, codecs and log flushes have failed.
    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    pub(crate) fn count_error(&self, error: Error) -> Error {
        self.errors.fetch_add(1, Relaxed);
        error
    }

    pub(crate) fn partition_ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.partitions.len()).map(PartitionId::from_index)
    }

    #[inline]
    pub(crate) fn partition_of(&self, frame: Frame<'_>) -> &Partition {
        &self.partitions[frame.place().0.index()]
    }

    #[inline]
    pub(crate) fn cold(&self, frame: FrameId) -> &Cold {
        let (partition, slot) = self.frames.locate(frame);
        &self.partitions[partition.index()].cold[slot.index()]
    }

    /// The frame that held `page` a moment ago. It can overlook one.
    #[inline]
    pub(crate) fn find(&self, page: PageId) -> Option<Frame<'_>> {
        self.frames.get(self.table.find(page, self)?)
    }

    /// The frame that `page` is mapped to. `None` is proof that there was none.
    pub(crate) fn find_surely(&self, page: PageId) -> Option<Frame<'_>> {
        self.find(page).or_else(|| self.frames.get(self.table.lock(page, self).find()?))
    }

    /// When a wait for others' guards that begins now gives up.
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.wait_timeout)
    }
}

impl Entries for Cache {
    #[inline]
    fn has(&self, frame: FrameId, page: PageId) -> bool {
        self.frames.get(frame).is_some_and(|frame| frame.has(page))
    }

    #[inline]
    fn link(&self, frame: FrameId) -> &Link {
        &self.cold(frame).link
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.frames).finish()
    }
}

pub(crate) fn out_of_room(error: OutOfRoom) -> Error {
    Error::new(ErrorKind::Memory, "cannot place the cache's bookkeeping").caused_by(error)
}
