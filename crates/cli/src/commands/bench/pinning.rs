//! Where the client threads run.

use numapool::topology::Topology;
use numapool::{CpuId, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Pinning {
    /// Wherever the kernel puts them
    None,
    /// On the nodes in turn
    Nodes,
    /// Each on one CPU, taken from the nodes in turn
    Cpus,
    /// All on the first node
    OneNode,
}

impl Pinning {
    /// The CPUs for each thread in turn, starting again after the last. Empty if threads are free.
    ///
    /// They come from the machine, not from the pool, so that every configuration gets the same.
    pub(super) fn places(self, machine: &Topology) -> Vec<Vec<CpuId>> {
        let mut nodes = cpus_by_node(machine);
        match self {
            Self::None => Vec::new(),
            Self::Nodes => nodes,
            Self::OneNode => nodes.drain(..).take(1).collect(),
            Self::Cpus => {
                let longest = nodes.iter().map(Vec::len).max().unwrap_or(0);
                let rank = |index| nodes.iter().filter_map(move |cpus| cpus.get(index).copied());
                (0..longest).flat_map(rank).map(|cpu: CpuId| vec![cpu]).collect()
            }
        }
    }
}

/// The allowed CPUs of each node that has any.
pub(super) fn cpus_by_node(machine: &Topology) -> Vec<Vec<CpuId>> {
    let on = |node: NodeId| -> Vec<_> {
        let allowed = machine.allowed_cpus().iter().copied();
        allowed.filter(|&cpu| machine.node_of(cpu) == Some(node)).collect()
    };
    machine.nodes().iter().map(|node| on(node.id())).filter(|cpus| !cpus.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_dealt_over_the_allowed_cpus() {
        let machine = Topology::synthetic(3).cpus_per_node(2).build().unwrap();
        let machine = machine.restrict_cpus(&[2, 3, 5].map(CpuId::new));
        let places = |pinning: Pinning| -> Vec<Vec<u32>> {
            let numbers = |cpus: Vec<CpuId>| cpus.into_iter().map(CpuId::get).collect();
            pinning.places(&machine).into_iter().map(numbers).collect()
        };
        assert!(places(Pinning::None).is_empty());
        assert_eq!(places(Pinning::Nodes), [vec![2, 3], vec![5]]);
        assert_eq!(places(Pinning::Cpus), [[2], [5], [3]]);
        assert_eq!(places(Pinning::OneNode), [[2, 3]]);
    }
}
