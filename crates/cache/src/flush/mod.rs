//! Write-back: the one path by which eviction, the background writer and checkpoints store pages.
//!
//! No unit of work spans two files, and a thread writes only the file that it was asked about.
//! Others' pages go to I/O threads, so that a store which hangs holds up nobody else.

mod batch;
mod flusher;
mod jobs;
mod write_back;

pub(crate) use batch::{Batch, Origin};
pub(crate) use flusher::Flusher;
pub(crate) use jobs::{Jobs, side_by_side};
pub(crate) use write_back::WriteBack;
