//! From a page's number to a hold on its frame: the look-up, the victim and the read.

mod errand;
mod loader;
mod mode;
mod read_ahead;
mod ring;
mod strategy;
mod task_fix;
mod victim;
mod window;

pub(crate) use loader::{Loader, Request};
pub(crate) use mode::{Exclusive, Mode, Overwrite, Pinned, Shared};
pub(crate) use read_ahead::RUN_PAGES;
pub(crate) use ring::RingFrames;
pub use ring::RingKind;
pub(crate) use strategy::AccessStrategy;
pub(crate) use task_fix::{Fixed, TaskFix};
