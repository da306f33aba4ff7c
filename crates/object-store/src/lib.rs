#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Each module uses only those that come before it here.
mod versions;

mod writes;

mod pages;

mod store;

pub use store::CachedStore;

// Both are in this crate's signatures, so a user needs these very versions.
pub use {numapool, object_store};
