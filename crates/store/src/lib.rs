#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod aligned;
mod checksum;
mod codec;
mod double_write;
mod fault;
mod fully;
mod memory;
mod panic;
mod probe;
mod slow;
mod sparse;
mod store;
mod transfer;

pub use aligned::AlignedBytes;
pub use checksum::{ChecksumError, Crc32c};
pub use codec::{BoxError, Codec, is_zeros};
pub use double_write::{DoubleWrite, PageCopy, Seals};
pub use fault::{Call, Fault, FaultDisk, FaultStore};
pub use fully::{read_fully, write_fully};
pub use memory::MemoryStore;
pub use numapool_ids::NodeRank;
pub use panic::{call_store, catch_panic};
pub use probe::ChecksummedPage;
pub use slow::SlowStore;
pub use store::{Identity, Metadata, Store};
pub use transfer::{Buffers, Engine, Job, Operation, Transfer, perform};
