#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod input;
mod machine;
mod outcome;
mod pages;
mod replay;
mod rig;
mod scenario;
mod simulation;
mod text;
mod trace;

pub use error::{Error, ErrorKind};
pub use machine::Machine;
pub use numapool_allocator::{Policy, Replacement};
pub use numapool_topology::Topology;
pub use outcome::Outcome;
pub use replay::{Replay, Replayed, Trial};
pub use scenario::Scenario;
pub use simulation::{Contender, Simulation};
pub use trace::{Columns, Format, Reading, Run, Trace};
