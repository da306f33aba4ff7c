#![doc = include_str!("../README.md")]

mod arena;
mod circular;
mod placed;

pub use arena::{Arena, OutOfRoom};
pub use circular::Circular;
pub use placed::{Placed, RawBytes, Shared};
