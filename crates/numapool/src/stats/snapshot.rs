//! What a snapshot holds. Field names are also its keys when it is serialised.

/// What the pool has done since it was built, or since its counters were reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Counters {
    /// Pages that were found in the pool.
    pub hits: u64,
    /// About how many of them were in the memory of the thread's own node. On one node that is all of
    /// them. On several it is estimated from a sample of the hits.
    pub local_hits: u64,
    /// About how many were on another node, likewise.
    pub remote_hits: u64,
    /// Pages that had to be given a frame.
    pub misses: u64,
    /// The misses that a scan or a prefetch asked for.
    pub read_ahead: u64,
    /// Frames allocated on the asking thread's own node.
    pub local_allocations: u64,
    /// Frames allocated on another node.
    pub remote_allocations: u64,
    /// Frames that a ring used again.
    pub ring_reuses: u64,
    /// Pages that were moved to the node that uses them, or that made way for those.
    pub moves: u64,
    /// Victims that were moved to idle memory on another node, in place of being evicted.
    pub demotions: u64,
    /// Pages written by a thread that needed their frame.
    pub foreground_writes: u64,
    /// Pages written by a background writer.
    pub writer_writes: u64,
    /// Pages written by a checkpoint, a flush, a close or a shrink.
    pub checkpoint_writes: u64,
    /// Writes to a store, each of one or more adjacent pages.
    pub write_calls: u64,
    /// Syncs of a store.
    pub syncs: u64,
    /// Waits for a latch.
    pub latch_waits: u64,
    /// Waits for the log.
    pub log_waits: u64,
    /// Failures of a store, a codec or the log.
    pub errors: u64,
}

impl Counters {
    /// The part of all requests that were hits; 0 if there were none.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }

    /// The sampled share of hits that were local; `None` if there was no sample.
    pub fn local_hit_ratio(&self) -> Option<f64> {
        share(self.local_hits, self.remote_hits)
    }
}

impl NodeStats {
    /// The sampled share of its threads' hits that were local; `None` if there was no sample.
    pub fn local_hit_ratio(&self) -> Option<f64> {
        share(self.local_hits, self.remote_hits)
    }
}

fn share(part: u64, rest: u64) -> Option<f64> {
    (part + rest > 0).then(|| part as f64 / (part + rest) as f64)
}

/// A pool at about one moment. It prints as tables.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// The number of frames.
    pub frames: u64,
    /// The number that the pool can be resized to.
    pub max_frames: u64,
    /// The bytes in each.
    pub page_size: u64,
    /// The balancing policy in force.
    pub balance: String,
    /// The replacement rule.
    pub replacement: String,
    /// What carries out reads and writes in flight.
    pub io_engine: String,
    /// The totals.
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub counters: Counters,
    /// The miss ratio at a quarter, a half, twice and four times the size, while that is being
    /// [estimated](crate::Pool::set_estimate) and there have been requests. Otherwise it is empty.
    pub estimates: Vec<MissEstimate>,
    /// Each partition.
    pub partitions: Vec<PartitionStats>,
    /// Each node that has partitions.
    pub nodes: Vec<NodeStats>,
    /// Each open file.
    pub files: Vec<FileStats>,
}

/// How a pool of another size would have fared with the same requests.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct MissEstimate {
    /// That size.
    pub frames: u64,
    /// The part of all requests that it would have missed.
    pub miss_ratio: f64,
}

/// One partition.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PartitionStats {
    /// Its position in the pool.
    pub id: usize,
    /// The kernel's number for its node.
    pub node: u32,
    /// How many frames the partitions before it hold.
    pub first_frame: u64,
    /// Its frames.
    pub frames: u64,
    /// The frame that its clock hand points at, counted from its first.
    pub hand: u64,
    /// The hand's complete laps since the pool was built.
    pub passes: u64,
    /// Frames that the threads at home here asked for.
    pub requested: u64,
    /// Frames that it gave. In a partition of 16,384 frames or more, each thread adds to this and to
    /// `requested` 16 at a time.
    pub served: u64,
    /// The percentage of their frames that those threads take from each partition. Under
    /// `adaptive`, that is for pages that come back.
    pub weights: Vec<f64>,
    /// Frames without a page.
    pub empty: u64,
    /// Frames with a page, by its usage from 0 up.
    pub loaded: Vec<u64>,
    /// The dirty ones among them.
    pub dirty: Vec<u64>,
    /// The pinned ones among them.
    pub pinned: Vec<u64>,
}

/// One node, and the threads at home there.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct NodeStats {
    /// The kernel's number for it.
    pub id: u32,
    /// Its threads' hits.
    pub hits: u64,
    /// About how many of those were in its own memory: see [`Counters::local_hits`].
    pub local_hits: u64,
    /// About how many were elsewhere.
    pub remote_hits: u64,
    /// Its threads' misses.
    pub misses: u64,
    /// Frames that they allocated here.
    pub local_allocations: u64,
    /// Frames that they allocated elsewhere.
    pub remote_allocations: u64,
    /// Pages that they moved here, or away to make room for those.
    pub moves: u64,
    /// Victims that they moved to idle memory elsewhere.
    pub demotions: u64,
    /// Threads that have a record here, the pool's own included.
    pub workers: usize,
    /// Those records, and the ones that wait to be reused.
    pub worker_records: usize,
    /// The bytes mapped for its frames and descriptors.
    pub bytes: u64,
    /// How many of them the kernel says are where they should be, if it tells. The nodes of a
    /// large share are sampled. Under a seccomp filter they are as of the last
    /// [audit](crate::Pool::audit), start or growth.
    pub placed_bytes: Option<u64>,
    /// How many of them the kernel says are in huge pages, if it tells. Before Linux 6.7,
    /// transparent ones are as of the last audit, start or growth, and unknown after a shrink.
    pub huge_bytes: Option<u64>,
}

/// One open file.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct FileStats {
    /// The name under which it was opened, with U+FFFD for what is not UTF-8.
    pub name: String,
    /// Its pages.
    pub pages: u64,
    /// Those in the pool.
    pub resident: u64,
    /// Those on each node, in the order of [`Stats::nodes`].
    pub resident_by_node: Vec<u64>,
}
