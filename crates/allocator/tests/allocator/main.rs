//! The allocator under a plain map of pages.
#![cfg(not(loom))]

mod placement;
mod pool;
mod replacement;
mod resize;
mod steering;
