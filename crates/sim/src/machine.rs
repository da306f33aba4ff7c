//! The modelled machine: nodes, and the time to reach each one's memory.

use numapool_ids::{NodeRank, counted};
use numapool_topology::Topology;

use crate::error::{Error, Result};

const LOCAL_NS: f64 = 90.0;
const LOCAL_DISTANCE: u32 = 10;
/// Three times the local distance, as 270 ns is to 90 ns on a published four-socket machine.
const REMOTE_DISTANCE: u32 = 30;

/// Nodes with equal memory, numbered from 0. A node reaches its own memory in 90 ns, and another's
/// in as much more as their distance exceeds its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    distances: Vec<Vec<u32>>,
}

impl Machine {
    /// The most nodes.
    pub const MAX_NODES: usize = 1024;

    /// `nodes` nodes, each 270 ns from every other.
    pub fn uniform(nodes: usize) -> Result<Self> {
        check_count(nodes)?;
        Ok(Self::by(nodes, usual_distance))
    }

    /// The nodes that a pool would use on `topology`, in the order of their ids. Distances that it
    /// does not tell are those of [`uniform`](Self::uniform).
    pub fn from_topology(topology: &Topology) -> Result<Self> {
        let nodes = topology.usable_nodes();
        check_count(nodes.len())?;
        Ok(Self::by(nodes.len(), |from, to| {
            let told = topology.distance(nodes[from], nodes[to]).filter(|&distance| distance > 0);
            told.unwrap_or(usual_distance(from, to))
        }))
    }

    /// A machine with these `distances[from][to]`.
    pub(crate) fn with_distances(distances: Vec<Vec<u32>>) -> Result<Self> {
        let nodes = distances.len();
        check_count(nodes)?;
        if distances.iter().any(|row| row.len() != nodes || row.contains(&0)) {
            return Err(Error::config(format!(
                "each row needs {} above 0",
                counted(nodes, "distance")
            )));
        }
        Ok(Self { distances })
    }

    pub(crate) fn by(nodes: usize, distance: impl Fn(usize, usize) -> u32) -> Self {
        let row = |from| (0..nodes).map(|to| distance(from, to)).collect();
        Self { distances: (0..nodes).map(row).collect() }
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.distances.len()
    }

    /// The distances, as `[from][to]`.
    pub fn distances(&self) -> &[Vec<u32>] {
        &self.distances
    }

    /// The nanoseconds from `node` to each node's memory.
    pub(crate) fn latencies(&self, node: NodeRank) -> Vec<f64> {
        let row = &self.distances[node.index()];
        row.iter().map(|&to| LOCAL_NS * f64::from(to) / f64::from(row[node.index()])).collect()
    }
}

pub(crate) fn usual_distance(from: usize, to: usize) -> u32 {
    if from == to { LOCAL_DISTANCE } else { REMOTE_DISTANCE }
}

fn check_count(nodes: usize) -> Result<()> {
    match nodes {
        1..=Machine::MAX_NODES => Ok(()),
        _ => {
            Err(Error::config(format!("{nodes} nodes: a machine has 1 to {}", Machine::MAX_NODES)))
        }
    }
}
