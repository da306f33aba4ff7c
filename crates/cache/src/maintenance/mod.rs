//! Work on many pages at once: checkpoints, background writing, truncating and closing.

mod bgwriter;
mod checkpoint;
mod cleaning;
mod close;
mod invalidate;
mod maintainer;
mod redo;
mod resize;
mod shrink;

pub use bgwriter::BackgroundWriter;
pub use checkpoint::{Checkpoint, Progress};
pub(crate) use maintainer::Maintainer;
pub(crate) use shrink::Shrink;
