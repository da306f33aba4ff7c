#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod checksum;
mod codec;
mod fault;
mod fully;
mod memory;
mod panic;
mod slow;
mod sparse;
mod store;
mod transfer;

pub use checksum::{ChecksumError, Crc32c};
pub use codec::{BoxError, Codec};
pub use fault::{Call, Fault, FaultDisk, FaultStore};
pub use fully::{read_fully, write_fully};
pub use memory::MemoryStore;
pub use panic::catch_panic;
pub use slow::SlowStore;
pub use store::Store;
pub use transfer::{Buffers, Engine, Operation, Transfer, perform};
