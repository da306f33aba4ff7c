#![doc = include_str!("../README.md")]

mod coherence;
mod database;
mod detector;
mod error;
mod extension;
mod ffi;
mod handle;
mod host;
mod inode;
mod inotify;
mod methods;
mod pages;
mod process;
mod recheck;
mod reports;
mod settings;
mod stock;
mod tables;
mod version;
mod vfs;

pub use error::Error;
pub use extension::register;
pub use numapool;
pub use process::{pool, use_pool};

/// The name under which the VFS is registered.
pub const VFS_NAME: &str = "numapool";
