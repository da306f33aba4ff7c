//! Models of the whole protocol, on a cache of one or two frames whose pages are one byte.
#![cfg(loom)]

mod checkpoint;
mod closing;
mod disk;
mod double_write;
#[path = "../executor/mod.rs"]
mod executor;
mod lanes;
mod log;
mod misses;
mod moves;
mod rig;
mod shrink;
mod tasks;
mod truncate;
mod write_back;
