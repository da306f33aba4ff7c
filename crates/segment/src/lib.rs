#![doc = include_str!("../README.md")]

mod audit;
mod cgroup;
mod error;
mod headroom;
mod mapping;
mod page_cache;
mod policy;
mod procfs;
mod segment;

pub use audit::{Region, Residency};
pub use error::Error;
pub use headroom::{Headroom, Limit};
pub use mapping::base_page_size;
pub use policy::Policy;
pub use segment::{Pages, Segment, transparent_page_size};
