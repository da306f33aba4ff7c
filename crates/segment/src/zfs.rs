//! ZFS's cache, the ARC. It shrinks on demand, but the kernel does not count it as available.

use crate::procfs;

/// What the ARC would give back out of the memory that `meminfo` describes, a node's or all.
pub(crate) fn reclaimable(meminfo: &str) -> u64 {
    let Ok(arcstats) = procfs::read("/proc/spl/kstat/zfs/arcstats") else { return 0 };
    let machine = procfs::read("/proc/meminfo").unwrap_or_default();
    let huge_page_size = procfs::field(&machine, "Hugepagesize:").unwrap_or(0);
    evictable(&arcstats).unwrap_or(0).min(unaccounted(meminfo, huge_page_size))
}

/// As ZFS's shrinker reckons: the clean part, down to the ARC's least size.
fn evictable(arcstats: &str) -> Option<u64> {
    // A line has a name, a type and a value.
    let value = |name: &str| -> Option<u64> {
        let line = arcstats.lines().find(|line| line.split(' ').next() == Some(name))?;
        line.split_ascii_whitespace().nth(2)?.parse().ok()
    };
    let lists = ["mru", "mfu"].into_iter().flat_map(|list| {
        ["data", "metadata"].map(|kind| value(&format!("{list}_evictable_{kind}")))
    });
    let clean = lists.flatten().reduce(u64::saturating_add).unwrap_or(u64::MAX);
    Some(value("size")?.saturating_sub(value("c_min")?).min(clean))
}

/// The ARC is on none of the kernel's lists, so only so much of it can be here. That tells nodes
/// apart, and keeps the host's ARC out of a container whose `meminfo` shows its own limit.
fn unaccounted(meminfo: &str, huge_page_size: u64) -> u64 {
    let listed = ["MemFree:", "Active:", "Inactive:", "Unevictable:", "SReclaimable:"];
    let huge = procfs::sum(meminfo, &["HugePages_Total:"]).saturating_mul(huge_page_size);
    let huge = procfs::field(meminfo, "Hugetlb:").unwrap_or(huge);
    let total = procfs::sum(meminfo, &["MemTotal:"]);
    total.saturating_sub(procfs::sum(meminfo, &listed)).saturating_sub(huge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arc_keeps_its_least_size_and_what_is_dirty() {
        let sizes =
            "9 1 0x01 4 192 1 1\nname type data\nc_min   4   100\nhdr_size 4 7\nsize  4  900\n";
        assert_eq!(evictable(sizes), Some(800));
        let clean = "mru_evictable_data 4 200\nmfu_evictable_metadata 4 50\n\
                     mru_ghost_evictable_data 4 9000\n";
        assert_eq!(evictable(&format!("{sizes}{clean}")), Some(250));
        assert_eq!(evictable("size 4 50\nc_min 4 100\n"), Some(0));
        assert_eq!(evictable(""), None);
    }

    #[test]
    fn it_is_only_where_memory_is_unaccounted_for() {
        let node = "Node 1 MemTotal: 900 kB\nNode 1 MemFree: 100 kB\nNode 1 Active: 50 kB\n\
                    Node 1 Active(file): 50 kB\nNode 1 HugePages_Total: 2\n";
        assert_eq!(unaccounted(node, 64 << 10), (900 - 150 - 128) << 10);
        let container = "MemTotal: 512 kB\nMemFree: 400 kB\nActive: 100 kB\nInactive: 12 kB\n";
        assert_eq!(unaccounted(container, 2 << 20), 0);
    }
}
