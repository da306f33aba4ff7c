#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod balancer;
mod by_requests;
mod geometry;
mod load;
mod market;
mod outlook;
mod policy;
mod shares;
mod spending;
mod weights;

pub use balancer::Balancer;
pub use geometry::{Geometry, GeometryError};
pub use load::Load;
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_ids::{NodeRank, PartitionId};
pub use policy::{Policy, UnknownPolicy};
pub use spending::{Budget, Row};
pub use weights::Weights;
