//! The serialised form, which scripts depend on.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::{CpuId, Node, NodeId, Topology};

/// `{"nodes": [...], "allowed": {"cpus": [0, 1], "nodes": [0]}}`
impl Serialize for Topology {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Allowed<'a> {
            cpus: &'a [CpuId],
            nodes: &'a [NodeId],
        }
        #[derive(Serialize)]
        struct Topology<'a> {
            nodes: &'a [Node],
            allowed: Allowed<'a>,
        }
        let allowed = Allowed { cpus: self.allowed_cpus(), nodes: self.allowed_nodes() };
        Topology { nodes: self.nodes(), allowed }.serialize(serializer)
    }
}

/// `{"id": 0, "cpus": [0, 1], "memory_bytes": 8589934592, "distances": {"0": 10},
/// "huge_pages": {"2097152": 512}}`, with null for memory of unknown size.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Node<'a> {
            id: NodeId,
            cpus: &'a [CpuId],
            memory_bytes: Option<u64>,
            distances: BTreeMap<u32, u32>,
            huge_pages: BTreeMap<u64, u64>,
        }
        let node = Node {
            id: self.id,
            cpus: &self.cpus,
            memory_bytes: self.memory,
            distances: self.distances.iter().map(|&(to, distance)| (to.get(), distance)).collect(),
            huge_pages: self.huge_pages.iter().map(|p| (p.page_size, p.total)).collect(),
        };
        node.serialize(serializer)
    }
}
