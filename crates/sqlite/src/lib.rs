#![doc = include_str!("../README.md")]
// The models in `tests/loom` compile the modules that they check, over a stand-in for the pool.
#![cfg(not(loom))]

mod backfill;
mod coherence;
mod database;
mod databases;
mod detector;
mod error;
mod extension;
mod ffi;
mod handle;
mod host;
mod hot;
mod inode;
mod inotify;
mod methods;
mod mmap_size;
mod pages;
mod pragmas;
mod prefetch;
mod process;
mod read_ahead;
mod recheck;
mod reports;
mod session;
mod settings;
mod stock;
mod store;
mod tables;
mod version;
mod vfs;
mod wal;
mod wal_frames;
mod wal_index;

pub use error::Error;
pub use extension::{register, register_as_default};
pub use numapool;
pub use process::{pool, use_pool};

/// The name under which the VFS is registered.
pub const VFS_NAME: &str = "numapool";
