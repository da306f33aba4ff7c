#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod access;
mod affinity;
mod batch;
mod cache;
mod census;
mod checkpoint;
mod cleaner;
mod closing;
mod cold;
mod counters;
mod dirty;
mod durability;
mod error;
mod evict;
mod file;
mod guard;
mod load;
mod log;
mod pin;
mod read_ahead;
mod registry;
mod resize;
mod ring;
mod roster;
mod seize;
mod settings;
mod staging;
mod stream;
mod worker;
mod write_back;

pub use affinity::Affinity;
pub use cache::Cache;
pub use census::{Census, Shortage};
pub use checkpoint::{Checkpoint, Progress};
pub use cleaner::Cleaner;
pub use counters::{Counter, Counts};
pub use error::{Error, ErrorKind, Result};
pub use file::{File, FileSettings};
pub use guard::{FrameHint, ReadGuard, WriteGuard};
pub use pin::Pin;
pub use ring::{Ring, RingKind};
pub use settings::{Host, Memory, Settings};
pub use stream::Stream;
pub use worker::{Worker, WorkerGroup};
