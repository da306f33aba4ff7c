//! Which nodes to use by default, and which of them is home to a CPU.

use numapool_ids::{CpuId, NodeId};

use crate::ids::holds;
use crate::{Node, Topology};

impl Topology {
    /// The nodes to spread memory over when the user names none, ascending.
    ///
    /// These are the [allowed nodes](Self::allowed_nodes) that have CPUs, whatever the CPU
    /// affinity. A node without CPUs (a GPU, CXL memory) joins them only as the nearest allowed
    /// memory of CPUs that have none of their own. The list is empty only if no node is allowed.
    pub fn usable_nodes(&self) -> Vec<NodeId> {
        let allowed = self.allowed_nodes();
        let with_cpus = || self.nodes().iter().filter(|node| !node.cpus.is_empty());
        let home = |node: &Node| self.nearest(node.id, allowed);
        // A socket that is wholly outside the cpuset must not draw in the GPU beside it.
        let shut_out = |node: &Node| {
            node.has_memory()
                && !holds(allowed, node.id)
                && !node.cpus.iter().any(|&cpu| holds(self.allowed_cpus(), cpu))
        };
        let mut usable: Vec<_> = with_cpus().filter(|n| !shut_out(n)).filter_map(home).collect();
        if usable.is_empty() {
            return allowed.to_vec();
        }
        usable.sort_unstable();
        usable.dedup();
        usable
    }

    /// The node of `among` whose memory `cpu` should use: its own, or else the
    /// [nearest](Self::nearest). `None` if the CPU is not online or `among` has no known node.
    pub fn home_of(&self, cpu: CpuId, among: &[NodeId]) -> Option<NodeId> {
        self.nearest(self.node_of(cpu)?, among)
    }

    /// The node of `among` that is nearest to `from`, which is `from` itself if it is listed.
    ///
    /// Of equally near nodes, those with CPUs come first. Unlisted nodes take the remaining ties
    /// in turn, so that two memory-less sockets do not crowd one neighbour.
    pub fn nearest(&self, from: NodeId, among: &[NodeId]) -> Option<NodeId> {
        let origin = self.node(from)?;
        let mut among = among.to_vec();
        among.sort_unstable();
        if holds(&among, from) {
            return Some(from);
        }
        let remoteness =
            |node: &Node| (origin.distance_to(node.id).unwrap_or(u32::MAX), node.cpus.is_empty());
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            self.nodes().iter().partition(|node| holds(&among, node.id));
        let least = listed.iter().map(|node| remoteness(node)).min()?;
        let ties: Vec<_> = listed.into_iter().filter(|node| remoteness(node) == least).collect();
        let turn = unlisted.iter().filter(|node| node.id < from && !node.cpus.is_empty()).count();
        Some(ties[turn % ties.len()].id)
    }
}
