#![doc = include_str!("../README.md")]

mod audit;
mod cgroup;
mod error;
mod extent;
mod headroom;
mod mapping;
mod page_cache;
mod pagemap;
mod policy;
mod procfs;
mod segment;
mod zfs;

pub use audit::{Presence, Region, Residency};
pub use error::Error;
pub use headroom::{Headroom, Limit};
pub use mapping::base_page_size;
pub use policy::Policy;
pub use segment::{Pages, Segment, transparent_page_size};
