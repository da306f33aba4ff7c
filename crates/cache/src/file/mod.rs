//! Open files: their stores, their sizes, what they owe the disk and what they have lost.
//!
//! Nothing here knows of frames.

mod affinity;
mod extent;
mod ids;
mod monitor;
mod recovery;
mod state;
mod storage;
mod sync;
mod table;

pub use affinity::Affinity;
pub(crate) use state::FileState;
pub(crate) use storage::{Storage, read_failed};
pub(crate) use table::FileTable;
