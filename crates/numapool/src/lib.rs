#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

// Each module uses only those that come before it here.
mod events;

mod config;

mod background;

mod stats;

mod inner;
mod place;

#[allow(unsafe_code)]
mod thread;

mod checkpoint;

mod file;

mod pool;

pub use checkpoint::Checkpoint;
pub use config::{Builder, IoEngine, Setting};
pub use file::{Affinity, FileOptions, FillableFile, FormatCheck, PageFile, PagePin, Ring, Scan};
pub use numapool_allocator::{Policy, Replacement, UnknownPolicy, UnknownReplacement};
pub use numapool_cache::{
    Error, ErrorKind, Fill, FrameHint, FrameShortage, Log, Lookup, OwnedReadGuard, Progress,
    ReadGuard, Result, RingKind, WriteGuard,
};
pub use numapool_ids::{CpuId, NodeId};
pub use numapool_placement::{HugePages, Placement};
pub use numapool_store::{BoxError, Codec, Store};
pub use pool::Pool;
pub use stats::{Counters, FileStats, MissEstimate, NodeStats, PartitionStats, Stats};

/// Nodes, CPUs and distances.
pub use numapool_topology as topology;

/// Stores in memory, stores that fail on purpose, and page checksums.
pub mod store {
    pub use numapool_store::{
        Call, ChecksumError, Crc32c, DoubleWrite, Fault, FaultDisk, FaultStore, Identity,
        MemoryStore, Metadata, SlowStore, Store, read_fully, write_fully,
    };
}

/// A locked file as a [`Store`], to wrap in a store of your own or to keep a log in.
///
/// ```
/// use numapool::{Pool, fs::OpenOptions};
///
/// # let dir = tempfile::tempdir()?;
/// let store = OpenOptions::new().create(dir.path().join("table.db"))?;
/// let file = Pool::builder().size(1 << 20).build()?.attach("table", store)?;
/// assert_eq!(file.pages(), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub mod fs {
    pub use crate::file::double_write_path;
    pub use numapool_fs::{Alignment, FileIdentity, FileStore, OpenError, OpenOptions};
}

/// Where a pool's memory would go, where it went, and where the kernel says that it is.
pub mod placement {
    pub use numapool_ids::{NodeRank, PartitionId};
    pub use numapool_placement::{
        Audit, Binding, Error, ErrorKind, Layout, NodeBytes, NodePlan, NodeShare, Notice,
        ParseError, Partition, Plan, Ranks, RegionAudit, RegionReport, Report, Size,
    };
}
