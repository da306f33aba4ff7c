//! A limit on memory, and the room that is left under it.

use std::fmt;
use std::path::PathBuf;

use numapool_ids::NodeId;

/// What bounds a [`Headroom`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The machine's memory.
    Machine,
    /// One node's memory.
    Node(NodeId),
    /// A setting of this process's cgroup, or of one above it.
    #[non_exhaustive]
    Cgroup {
        /// The file that holds the setting.
        file: PathBuf,
        /// Its value.
        bytes: u64,
    },
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine => f.write_str("the machine"),
            Self::Node(node) => write!(f, "node {node}"),
            Self::Cgroup { file, .. } => write!(f, "the cgroup limit {file:?}"),
        }
    }
}

/// The bytes left under a limit at this moment. Page cache that the kernel can drop counts as room,
/// and so does what ZFS's cache would give back; swap does not. Each way to get one gives `None`
/// where the kernel shows no limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Headroom {
    pub(crate) bytes: u64,
    pub(crate) limit: Limit,
}

impl Headroom {
    /// The bytes left.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What bounds them.
    pub fn limit(&self) -> &Limit {
        &self.limit
    }
}
