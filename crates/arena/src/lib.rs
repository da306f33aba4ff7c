#![doc = include_str!("../README.md")]

mod arena;
mod placed;

pub use arena::{Arena, OutOfRoom};
pub use placed::{Placed, RawBytes, Shared};
