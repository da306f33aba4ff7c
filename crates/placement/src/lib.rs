#![doc = include_str!("../README.md")]

mod acquire;
mod audit;
mod draft;
mod error;
mod estimate;
mod explicit;
mod grow;
mod local;
mod memory;
mod options;
mod plan;
mod populate;
mod ranks;
mod report;
mod request;
mod room;
#[cfg(feature = "serde")]
mod serialize;
mod size;
mod spill;
mod text;

pub use audit::{Audit, NodeBytes, RegionAudit};
pub use error::{Error, ErrorKind, ParseError};
pub use estimate::Estimate;
pub use memory::Memory;
pub use numapool_arena::{Arena, OutOfRoom};
pub use numapool_ids::{CpuId, NodeId, NodeRank};
pub use numapool_layout::{Error as LayoutError, Layout, NodeShare, Partition};
pub use numapool_topology::Topology;
pub use options::{HugePages, Placement};
pub use plan::{NodePlan, Plan};
pub use ranks::Ranks;
pub use report::{Binding, Notice, RegionReport, Report};
pub use request::Request;
pub use size::Size;
