#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod free_list;
mod hand;
mod history;
mod queue;
mod replacement;
mod sweep;
mod visit;

pub use free_list::FreeList;
pub use hand::{Hand, Ticks};
pub use history::History;
pub use replacement::{Replacement, UnknownReplacement};
pub use sweep::{Effort, Place, Sweep};
pub use visit::{Demand, Source, Verdict, Victim};
