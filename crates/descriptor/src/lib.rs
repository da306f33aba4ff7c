#![doc = include_str!("../README.md")]

mod bias;
mod chunks;
mod common;
mod directory;
mod frame;
mod frames;
mod hot;
mod latch;
mod lifecycle;
mod listed;
mod moving;
mod pin;
mod reader;
mod readers;
mod registry;
mod slots;
mod state;
mod wait;
mod writing;

pub use directory::FileRun;
pub use frame::{Frame, Status};
pub use frames::{Frames, FramesError, Settings};
pub use latch::{ReadLatch, WriteLatch};
pub use lifecycle::{Detached, Loading, SweepOutcome, Vacant};
pub use listed::{ListedPin, ReadGroup};
pub use moving::Moving;
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_ids::{FileId, FrameId, PageId, PartitionId, Slot};
pub use numapool_sync::Deadline;
pub use pin::Pin;
pub use reader::{HitCount, Reader, ReaderRef};
pub use state::Touch;
pub use wait::{LatchError, PinPolicy};
pub use writing::Writing;
