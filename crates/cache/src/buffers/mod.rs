//! The frames, and which page is in which. Only [`Buffers`] maps and unmaps pages.

mod dirty;
mod file_frames;
mod mapping;
mod memory;
mod meta;
mod partition;
mod relocate;
mod stats;

pub(crate) use mapping::{Buffers, DetachedLoads, Mapping, PendingLoad, Victim};
pub use memory::Memory;
pub(crate) use meta::FrameMeta;
pub use stats::FrameStats;
