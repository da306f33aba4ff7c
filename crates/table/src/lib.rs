#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod bucket;
mod table;

pub use bucket::{Bucket, Entries, Link};
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_ids::{FileId, FrameId, PageId};
pub use table::Table;
