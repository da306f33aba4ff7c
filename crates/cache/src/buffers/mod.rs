//! The frames, and which page is in which. Only [`Buffers`] maps and unmaps pages.

mod dirty;
mod file_frames;
mod mapping;
mod memory;
mod meta;
mod owned;
mod partition;
mod relocate;
mod sampling;
mod sizes;
mod stats;

pub(crate) use mapping::{Buffers, DetachedLoads, Mapping, PendingLoad, Victim};
pub use memory::Memory;
pub(crate) use meta::FrameMeta;
pub(crate) use owned::{OwnedPin, OwnedVictim};
pub(crate) use partition::Partition;
pub use stats::FrameStats;
