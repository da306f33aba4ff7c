//! Shrinking: emptying the last frames of partitions, while the pool is in use.

mod cleaner;
mod refuge;
mod steps;

pub(crate) use steps::Shrink;
