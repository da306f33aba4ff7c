//! Where the calling thread runs.

use numapool_ids::{CpuId, NodeId, counted};

use crate::ids::{MAX_CPUS, holds};
use crate::{Error, Topology, kernel};

/// The CPU that the calling thread is on; unless it is pinned, it may move at any moment.
///
/// This makes no system call where the C library has restartable sequences or the vDSO.
/// `None` if the kernel will not tell.
#[inline]
pub fn current_cpu() -> Option<CpuId> {
    kernel::current_cpu()
}

/// The CPUs that the calling thread may run on, ascending. [`pin_to_cpus`] restores them.
pub fn affinity() -> Result<Vec<CpuId>, Error> {
    kernel::affinity(0)
        .map_err(|cause| Error::affinity("cannot read the thread's CPU affinity", Some(cause)))
}

/// Moves the calling thread to `cpu` and keeps it there.
pub fn pin_to_cpu(cpu: CpuId) -> Result<(), Error> {
    pin(&[cpu], || format!("CPU {cpu}"))
}

/// Keeps the calling thread on those of `cpus` that are online and in its cpuset.
/// It is an error if none is.
pub fn pin_to_cpus(cpus: &[CpuId]) -> Result<(), Error> {
    pin(cpus, || counted(cpus.len(), "CPU"))
}

impl Topology {
    /// The node that the calling thread is on. It has meaning only for a detected machine.
    ///
    /// On a CPU that came online after that, this makes a system call.
    #[inline]
    pub fn current_node(&self) -> Option<NodeId> {
        let asked = || kernel::current_node().filter(|&node| self.node(node).is_some());
        self.node_of(current_cpu()?).or_else(asked)
    }

    /// Moves the calling thread to the CPUs of `node` and keeps it there.
    ///
    /// It stays within the [allowed CPUs](Self::allowed_cpus) if the node has any, and otherwise
    /// leaves the inherited affinity. It never leaves the cpuset: that is an error.
    pub fn pin_to_node(&self, node: NodeId) -> Result<(), Error> {
        let Some(cpus) = self.node(node).map(|node| node.cpus()) else {
            return Err(Error::affinity(format!("cannot pin to node {node}: no such node"), None));
        };
        let allowed: Vec<_> =
            cpus.iter().copied().filter(|&cpu| holds(self.allowed_cpus(), cpu)).collect();
        pin(if allowed.is_empty() { cpus } else { &allowed }, || format!("node {node}"))
    }
}

fn pin(cpus: &[CpuId], target: impl Fn() -> String) -> Result<(), Error> {
    let refuse =
        |why: &str, cause| Error::affinity(format!("cannot pin to {}: {why}", target()), cause);
    if cpus.is_empty() {
        return Err(refuse("there is no online CPU to run on", None));
    }
    if cpus.iter().any(|cpu| cpu.index() >= MAX_CPUS) {
        return Err(refuse(&format!("CPU ids are below {MAX_CPUS}"), None));
    }
    kernel::set_affinity(cpus).map_err(|cause| match cause.raw_os_error() {
        Some(libc::EINVAL) => refuse("offline, or outside the process's cpuset", Some(cause)),
        _ => refuse("sched_setaffinity failed", Some(cause)),
    })
}
