//! What `plan` and `doctor` say of nodes that have memory and no CPUs.

use std::fmt;

use numapool::NodeId;
use numapool::placement::Plan;
use numapool::topology::{DeviceMemory, Topology};
use numapool_topology::describe_nodes;
use serde::Serialize;

/// Nodes without CPUs that are alike, and that the pool treats alike.
#[derive(Debug, Serialize)]
pub(super) struct FarMemory {
    nodes: Vec<NodeId>,
    kind: &'static str,
    /// Whether the pool has frames there.
    used: bool,
    #[serde(skip)]
    memory: DeviceMemory,
}

impl FarMemory {
    /// Those that the process may use, but for any that are the home of CPUs without memory.
    pub(super) fn of(machine: &Topology, plan: Option<&Plan>) -> Vec<Self> {
        let (mut groups, usable) = (Vec::<Self>::new(), machine.usable_nodes());
        for &id in machine.allowed_nodes().iter().filter(|id| !usable.contains(id)) {
            let Some(memory) = machine.node(id).and_then(|node| node.device_memory()) else {
                continue;
            };
            let used = plan.is_some_and(|plan| plan.nodes().iter().any(|node| node.id == id));
            let kind = match memory {
                DeviceMemory::Slow => "slow",
                DeviceMemory::Gpu => "gpu",
                _ => "unknown",
            };
            match groups.iter_mut().find(|group| (group.memory, group.used) == (memory, used)) {
                Some(group) => group.nodes.push(id),
                None => groups.push(Self { nodes: vec![id], kind, used, memory }),
            }
        }
        groups
    }

    /// Whether the pool takes memory that a GPU's own programs expect to have.
    pub(super) fn takes_from_gpu(&self) -> bool {
        self.used && self.memory == DeviceMemory::Gpu
    }
}

impl fmt::Display for FarMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.memory {
            DeviceMemory::Slow => "slow memory, such as CXL,",
            DeviceMemory::Gpu => "a GPU's memory",
            _ => "memory of a kind that the kernel does not tell,",
        };
        let advice = match (self.memory, self.used) {
            (DeviceMemory::Gpu, false) => "the pool leaves it alone",
            (DeviceMemory::Gpu, true) => {
                "the pool takes it from the GPU's programs; leave it out of nodes and node-sizes"
            }
            (_, true) => "the pool keeps cold pages there",
            (DeviceMemory::Slow, false) => {
                "name it in nodes or node-sizes to keep cold pages there"
            }
            (_, false) => {
                "unless it is a GPU's, name it in nodes or node-sizes to keep cold pages there"
            }
        };
        write!(f, "there is {what} and no CPU on {}: {advice}", describe_nodes(&self.nodes))
    }
}
