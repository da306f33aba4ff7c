#![doc = include_str!("../README.md")]
#![cfg_attr(not(feature = "io-uring"), forbid(unsafe_code))]

mod engine;
mod file;

#[cfg(all(loom, feature = "io-uring"))]
pub use engine::refuse_rings_after;
pub use engine::{EngineChoice, EngineKind, FileEngine};
pub use file::{
    Alignment, FileIdentity, FileStore, OpenError, OpenOptions, first_data, read_label, write_label,
};
pub use numapool_store::{Engine, NodeRank, Operation, Store, Transfer, read_fully, write_fully};
