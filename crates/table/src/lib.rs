#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod bucket;
mod table;

pub use bucket::{Bucket, Entries, Link};
pub use table::Table;
