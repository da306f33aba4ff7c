#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod estimator;
mod miniature;

pub use estimator::{Estimate, Estimator};
pub use miniature::Request;
pub use numapool_allocator::{FileId, PageId, Replacement};
