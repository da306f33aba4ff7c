#![doc = include_str!("../README.md")]

mod chunks;
mod frame;
mod frames;
mod group;
mod latch;
mod pin;
mod reader;
mod registry;
mod state;
mod tenancy;
mod wait;
mod writing;

pub use frame::{Frame, Status};
pub use frames::{Frames, FramesError, Settings};
pub use group::ReadGroup;
pub use latch::{ReadLatch, WriteLatch};
pub use pin::Pin;
pub use reader::{HitCount, Reader, ReaderRef};
pub use state::Touch;
pub use tenancy::{Detached, Loading, SweepOutcome, Vacant};
pub use wait::{LatchError, PinPolicy};
pub use writing::Writing;
