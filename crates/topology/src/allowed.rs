//! The limits that a process inherits: its cpuset, its affinity and its memory policy.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path};

use libc::c_int;
use numapool_ids::{CpuId, NodeId};

use crate::ids::{Id, parse_list, parse_mask};
use crate::text::Text;
use crate::{Error, Topology, kernel, seccomp_filters};

// From `linux/mempolicy.h`.
const MPOL_BIND: c_int = 2;
const MPOL_F_RELATIVE_NODES: c_int = 1 << 14;
const MPOL_MODE_FLAGS: c_int = 0b111 << 13;

/// Where cpusets are usually mounted, in cgroup versions 2 and 1.
const CPUSET_MOUNTS: [&str; 5] = [
    "sys/fs/cgroup",
    "sys/fs/cgroup/unified",
    "sys/fs/cgroup/cpuset",
    "cgroup/unified",
    "dev/cpuset",
];

/// Narrows `machine` to what the process in `root`'s `proc/self` may use.
pub(crate) fn apply_cpuset(mut machine: Topology, root: &Path) -> Result<Topology, Error> {
    let status = Text::open(root.join("proc/self/status"))?;
    if let Some(cpus) = allowed(root, status.as_ref(), "Cpus_allowed", "cpus")? {
        machine = machine.restrict_cpus(&cpus);
    }
    if let Some(nodes) = allowed(root, status.as_ref(), "Mems_allowed", "mems")? {
        machine = machine.restrict_nodes(&nodes);
    }
    Ok(machine)
}

/// The CPUs that the process in `root`'s `proc/self` may use, online or not.
pub(crate) fn cpus(root: &Path) -> Result<Option<Vec<CpuId>>, Error> {
    allowed(root, Text::open(root.join("proc/self/status"))?.as_ref(), "Cpus_allowed", "cpus")
}

fn allowed<T: Id>(
    root: &Path,
    status: Option<&Text>,
    status_key: &str,
    cpuset_file: &str,
) -> Result<Option<Vec<T>>, Error> {
    let Some(status) = status else { return cpuset(root, cpuset_file) };
    match status.field(&format!("{status_key}_list"), parse_list)? {
        Some(ids) => Ok(Some(ids)),
        None => status.field(status_key, parse_mask),
    }
}

/// Reads the cpuset's own files, for captures that lack `proc/self/status`.
fn cpuset<T: Id>(root: &Path, name: &str) -> Result<Option<Vec<T>>, Error> {
    let Some(group) = Text::open(root.join("proc/self/cpuset"))? else { return Ok(None) };
    let group = Path::new(group.contents().trim().trim_start_matches('/'));
    // A group outside the process's cgroup namespace starts with `..`, and is not in the capture.
    if group.components().any(|part| part == Component::ParentDir) {
        return Ok(None);
    }
    let files = [
        format!("cpuset.{name}.effective"),
        format!("cpuset.effective_{name}"),
        format!("cpuset.{name}"),
        name.to_owned(),
    ];
    for mount in CPUSET_MOUNTS {
        for file in &files {
            if let Some(list) = Text::open(root.join(mount).join(group).join(file))? {
                return Ok(Some(list.value(parse_list)?).filter(|ids| !ids.is_empty()));
            }
        }
    }
    Ok(None)
}

/// The nodes that the calling thread's memory is bound to, as by `numactl --membind`.
pub(crate) fn inherited_binding(cpuset: &[NodeId]) -> Option<Vec<NodeId>> {
    if cpuset.len() < 2 {
        return None;
    }
    // A filter may refuse the call or kill for it, and leaves the file readable.
    if seccomp_filters() == 0
        && let Ok((mode, nodes)) = kernel::memory_policy()
    {
        return binding(mode, nodes, cpuset);
    }
    // One short read, since the kernel walks the page tables of each mapping it prints.
    let mut head = [0; 128];
    let length = File::open("/proc/thread-self/numa_maps").ok()?.read(&mut head).ok()?;
    binding_in_numa_maps(&String::from_utf8_lossy(&head[..length]))
}

fn binding(mode: c_int, mut nodes: Vec<NodeId>, cpuset: &[NodeId]) -> Option<Vec<NodeId>> {
    if mode & !MPOL_MODE_FLAGS != MPOL_BIND || cpuset.is_empty() {
        return None;
    }
    if mode & MPOL_F_RELATIVE_NODES != 0 {
        nodes = nodes.iter().map(|position| cpuset[position.index() % cpuset.len()]).collect();
    }
    // The kernel falls back to the cpuset when that has moved away from all of a policy's nodes.
    nodes.iter().any(|node| cpuset.contains(node)).then_some(nodes)
}

/// The first mapping is the program itself, which has no policy but the thread's.
fn binding_in_numa_maps(head: &str) -> Option<Vec<NodeId>> {
    let (mode, nodes) = head.split_whitespace().nth(1)?.split_once(':')?;
    if mode.split('=').next() == Some("bind") { parse_list(nodes).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(ids: &[u32]) -> Vec<NodeId> {
        ids.iter().copied().map(NodeId::new).collect()
    }

    #[test]
    fn only_a_bind_policy_narrows() {
        let (cpuset, balancing) = (nodes(&[2, 4, 6]), 1 << 13);
        let bound = |mode, ids| binding(mode, nodes(ids), &cpuset);
        assert_eq!(bound(MPOL_BIND, &[4]), Some(nodes(&[4])));
        assert_eq!(bound(MPOL_BIND | balancing, &[4]), Some(nodes(&[4])));
        assert_eq!(bound(MPOL_BIND | MPOL_F_RELATIVE_NODES, &[0, 4]), Some(nodes(&[2, 4])));
        assert_eq!(bound(MPOL_BIND, &[1]), None);
        for other in [0, 1, 3, 4, 5, 6] {
            assert_eq!(bound(other, &[4]), None);
        }
    }

    #[test]
    fn numa_maps_shows_the_same_policy() {
        let bound = binding_in_numa_maps;
        assert_eq!(bound("55d0 bind:0,2-3 file=/bin/db"), Some(nodes(&[0, 2, 3])));
        assert_eq!(bound("55d0 bind=static:1 file=/bin/db"), Some(nodes(&[1])));
        assert_eq!(bound("55d0 interleave:0-1 file=/bin/db"), None);
        assert_eq!(bound("55d0 default file=/bind:1"), None);
    }
}
