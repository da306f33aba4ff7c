#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod free_list;
mod ghost_list;
mod hand;
mod queue;
mod replacement;
mod sweep;
mod visit;

pub use free_list::FreeList;
pub use ghost_list::GhostList;
pub use hand::{Hand, Ticks};
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_ids::{FileId, PageId, Slot};
pub use replacement::{Replacement, UnknownReplacement};
pub use sweep::{Effort, Place, Sweep};
pub use visit::{Demand, Source, Verdict, Victim};
