#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Each module uses only those that come before it here.
mod error;

mod host;

mod summary;

mod worker;

mod wal;

mod file;

mod buffers;

mod flush;

mod follow;

mod task;

mod miss;

mod maintenance;

mod api;

pub use api::{
    Cache, File, FileSettings, Fill, FillableFile, FrameHint, Lookup, OwnedReadGuard, PagePin,
    ReadGuard, Resizer, Ring, Scan, Settings, WriteGuard,
};
pub use buffers::{FrameStats, Memory};
pub use error::{Error, ErrorKind, FrameShortage, Result};
pub use file::Affinity;
pub use host::Host;
pub use maintenance::{BackgroundWriter, Checkpoint, Progress};
pub use miss::RingKind;
pub use numapool_estimator::Estimate;
pub use numapool_ids::{NodeRank, PartitionId};
pub use numapool_store::{BoxError, Codec, MemoryStore, Store};
pub use wal::Log;
#[doc(hidden)]
pub use worker::WorkerRef;
pub use worker::{Counter, Counts, Worker, WorkerGroup};
