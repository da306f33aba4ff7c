//! Mending torn pages from copies that were made durable before the pages were written in place.

mod group;
mod mend;
mod seal;

pub use mend::DoubleWrite;
pub use seal::{PageCopy, Seals};
