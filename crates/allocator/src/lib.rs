#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod allocate;
mod allocator;
mod cursor;
mod error;
mod frames;
mod partition;
mod returns;
mod settings;
mod steering;

pub use allocator::Allocator;
pub use cursor::Cursor;
pub use error::Error;
pub use frames::{Frames, Grant, Wish};
pub use numapool_balancer::{GeometryError, Policy, UnknownPolicy, Weights};
pub use numapool_sweep::{Demand, Replacement, UnknownReplacement, Verdict};
pub use partition::Counters;
pub use settings::Settings;
