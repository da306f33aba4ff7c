//! Mending torn pages from copies that were made durable before the pages were written in place.

mod group;
mod mend;

pub use mend::DoubleWrite;
