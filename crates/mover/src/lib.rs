#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Every atomic here is a plain std one: they hold hints, and a lost update costs a vote.
mod mover;
mod pace;
mod sampler;
mod votes;

pub use mover::{Activity, Hit, Mover};
pub use numapool_ids::{FrameId, NodeRank};
pub use sampler::Sampler;
pub use votes::Votes;
