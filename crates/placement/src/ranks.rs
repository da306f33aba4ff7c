//! A pool's nodes as its threads see them.

use numapool_ids::{CpuId, NodeId, NodeRank};
use numapool_layout::{Layout, NodeShare};
use numapool_topology::Topology;

/// The firmware's usual distances, for a machine that gives none.
const LOCAL: u32 = 10;
const REMOTE: u32 = 20;

/// The nodes of a pool, by rank: how far apart they are, and which CPUs use each one's memory.
///
/// Methods that take a [`NodeRank`] panic if the pool has no such rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks {
    nodes: Vec<NodeId>,
    distances: Vec<Vec<u32>>,
    cpus: Vec<Vec<CpuId>>,
    homes: Vec<NodeRank>,
}

impl Ranks {
    pub(crate) fn new(layout: &Layout, machine: &Topology) -> Self {
        let nodes: Vec<_> = layout.nodes().iter().map(NodeShare::node).collect();
        let distance = |from: NodeId, to: NodeId| {
            machine.distance(from, to).unwrap_or(if from == to { LOCAL } else { REMOTE })
        };
        let row = |&from: &NodeId| nodes.iter().map(|&to| distance(from, to)).collect();
        let distances = nodes.iter().map(row).collect();

        let mut cpus = vec![Vec::new(); nodes.len()];
        let mut homes = vec![NodeRank::new(0); machine.cpus().last().map_or(0, |c| c.index() + 1)];
        // Finding the nearest node is a search, and neighbouring CPUs mostly share its result.
        for run in machine.cpus().chunk_by(|&a, &b| machine.node_of(a) == machine.node_of(b)) {
            let home = machine.home_of(run[0], &nodes);
            let rank = home.and_then(|home| nodes.binary_search(&home).ok()).unwrap_or(0);
            cpus[rank].extend(run);
            run.iter().for_each(|cpu| homes[cpu.index()] = NodeRank::from_index(rank));
        }
        Self { nodes, distances, cpus, homes }
    }

    /// The kernel's number for each rank's node, ascending. One logical node that stands for
    /// several has the number of the first.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// The rank of a node, if the pool has one for it.
    pub fn rank_of(&self, node: NodeId) -> Option<NodeRank> {
        self.nodes.binary_search(&node).ok().map(NodeRank::from_index)
    }

    /// The distance from each rank to each rank; 10 means local.
    pub fn distances(&self) -> &[Vec<u32>] {
        &self.distances
    }

    /// The online CPUs for which `rank` is the nearest of the pool's nodes, ascending. There may be
    /// none.
    pub fn cpus(&self, rank: NodeRank) -> &[CpuId] {
        &self.cpus[rank.index()]
    }

    /// The rank of the CPU's own node, or else of the nearest. An unknown CPU gets rank 0.
    #[inline]
    pub fn home_of(&self, cpu: CpuId) -> NodeRank {
        self.homes.get(cpu.index()).copied().unwrap_or(NodeRank::new(0))
    }
}
