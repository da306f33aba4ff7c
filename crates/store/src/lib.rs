#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod checksum;
mod codec;
mod fully;
mod memory;
mod sparse;
mod store;
mod transfer;

pub use checksum::{ChecksumError, Crc32c};
pub use codec::{BoxError, Codec};
pub use fully::{read_fully, write_fully};
pub use memory::MemoryStore;
pub use store::Store;
pub use transfer::{Buffers, Engine, Operation, Transfer, perform};
