//! Write-back: the one path by which eviction, the background writer and checkpoints store pages.

mod batch;

pub(crate) use batch::{Batch, Flusher, Origin};
