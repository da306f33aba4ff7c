#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod backend;
mod bytes;
mod lock;
mod open;

pub use backend::Backend;
pub use open::Options;

// Both are in this crate's signatures, so a user needs these very versions.
pub use {numapool, redb};
