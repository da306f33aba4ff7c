//! How much more memory can be had before the kernel kills for it.

use std::path::Path;

use numapool_ids::NodeId;

use crate::{Headroom, Limit, cgroup, procfs, zfs};

impl Headroom {
    /// The tighter of [`machine`](Self::machine) and [`cgroup`](Self::cgroup).
    pub fn memory() -> Option<Self> {
        Self::machine().into_iter().chain(Self::cgroup()).min_by_key(Self::bytes)
    }

    /// The room for ordinary and transparent pages in the whole machine.
    pub fn machine() -> Option<Self> {
        let meminfo = procfs::read("/proc/meminfo").ok()?;
        let bytes = procfs::field(&meminfo, "MemAvailable:")? + zfs::reclaimable(&meminfo);
        Some(Self { bytes, limit: Limit::Machine })
    }

    /// The room for ordinary and transparent pages on one node.
    pub fn node(node: NodeId) -> Option<Self> {
        let meminfo = procfs::read(format!("/sys/devices/system/node/node{node}/meminfo")).ok()?;
        let bytes = node_room(&meminfo)? + zfs::reclaimable(&meminfo);
        Some(Self { bytes, limit: Limit::Node(node) })
    }

    /// The room under the tightest memory limit of this process's cgroups, version 1 or 2.
    /// `memory.high` counts, since a process that stays above it all but stops.
    pub fn cgroup() -> Option<Self> {
        cgroup::memory(Path::new("/"))
    }

    /// The room under the tightest cgroup limit on explicit huge pages of `size` bytes.
    pub fn hugetlb_cgroup(size: usize) -> Option<Self> {
        cgroup::hugetlb(Path::new("/"), size)
    }

    /// Whether this process can see every cgroup above its own. In a container it usually cannot,
    /// and a limit up there binds it all the same.
    pub fn sees_every_cgroup() -> bool {
        cgroup::reaches_the_root(Path::new("/"))
    }
}

/// Nodes have no `MemAvailable`, so this estimates it, leaving some for the kernel's reserves.
fn node_room(meminfo: &str) -> Option<u64> {
    let reserve = (procfs::field(meminfo, "MemTotal:")? / 64).min(256 << 20);
    let droppable = procfs::sum(meminfo, &["MemFree:", "Active(file):", "Inactive(file):"]);
    Some((droppable + procfs::sum(meminfo, &["SReclaimable:"]) / 2).saturating_sub(reserve))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_node_full_of_page_cache_has_room() {
        let meminfo = "Node 8 MemTotal: 6400 kB\nNode 8 MemFree: 150 kB\nNode 8 Active: 6000 kB\n\
                       Node 8 Active(file): 1000 kB\nNode 8 Inactive(file): 2000 kB\n\
                       Node 8 Shmem: 900 kB\nNode 8 SReclaimable: 40 kB\n";
        assert_eq!(super::node_room(meminfo), Some((150 + 3000 + 20 - 100) << 10));
    }
}
