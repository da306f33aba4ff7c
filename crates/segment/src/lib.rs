#![doc = include_str!("../README.md")]

mod audit;
mod cgroup;
mod error;
mod extent;
mod headroom;
mod limit;
mod mapping;
mod page_cache;
mod pagemap;
mod pages;
mod parts;
mod policy;
mod procfs;
mod resize;
mod segment;
mod zfs;

pub use audit::{Presence, Region, Residency};
pub use error::Error;
pub use limit::{Headroom, Limit};
pub use mapping::base_page_size;
pub use numapool_arena::{Arena, OutOfRoom, Placed};
pub use numapool_ids::NodeId;
pub use pages::{Pages, transparent_page_size};
pub use policy::Policy;
pub use resize::Extension;
pub use segment::Segment;
