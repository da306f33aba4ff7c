#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod allowed;
mod courtesy;
mod device;
mod error;
mod home;
mod housekeeping;
mod ids;
#[allow(unsafe_code)]
mod kernel;
mod machine;
mod node;
mod numactl;
mod online;
mod seccomp;
#[cfg(feature = "serde")]
mod serialize;
mod synthetic;
mod sysfs;
mod text;
mod thread;

pub use courtesy::Courtesy;
pub use error::{Error, ErrorKind};
pub use ids::{MAX_CPUS, MAX_NODES, describe_nodes, format_id_list, parse_node_list};
pub use machine::{ThpMode, Topology};
pub use node::{DeviceMemory, HugePagePool, Node};
pub use numapool_ids::{CpuId, NodeId};
pub use seccomp::seccomp_filters;
pub use synthetic::Synthetic;
pub use thread::{affinity, current_cpu, pin_to_cpu, pin_to_cpus};
