//! Models of how connections share pages. They run the shipped modules below over a stand-in for
//! the kernel, the stock VFS and the pool.
#![cfg(loom)]
#![allow(dead_code, reason = "the rest of the crate, which uses the rest of these, is absent")]

extern crate self as numapool;

#[path = "../../src/backfill.rs"]
mod backfill;
#[path = "../../src/coherence.rs"]
mod coherence;
#[path = "../../src/database.rs"]
mod database;
#[path = "../../src/detector.rs"]
mod detector;
#[path = "../../src/error.rs"]
#[allow(unreachable_pub)]
mod error;
#[path = "../../src/ffi.rs"]
mod ffi;
#[path = "../../src/session.rs"]
mod session;
#[path = "../../src/version.rs"]
mod version;
#[path = "../../src/wal.rs"]
mod wal;
#[path = "../../src/wal_frames.rs"]
mod wal_frames;

mod database_pages;
mod wal_pages;
mod world;

use world::{
    self as inode, self as inotify, self as pages, self as stock, self as wal_index, Pool, Result,
};
