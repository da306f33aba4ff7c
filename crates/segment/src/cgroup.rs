//! The limits of this process's cgroups and those above them, in both versions.

use std::path::{Component, Path, PathBuf};

use crate::limit::{Headroom, Limit};
use crate::procfs;

/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 62;

pub(crate) fn memory(root: &Path) -> Option<Headroom> {
    let hierarchy = Hierarchy::find(root, "memory")?;
    let (limits, used, droppable): (&[_], _, &[_]) = if hierarchy.unified {
        let droppable = &["active_file", "inactive_file", "slab_reclaimable"];
        (&["memory.max", "memory.high"], "memory.current", droppable)
    } else {
        let droppable = &["total_active_file", "total_inactive_file"];
        (&["memory.limit_in_bytes"], "memory.usage_in_bytes", droppable)
    };
    let rooms = hierarchy.groups().flat_map(|group| {
        let stat = || procfs::read(group.join("memory.stat")).unwrap_or_default();
        let mut found: Vec<_> = limits.iter().map(|f| (group.join(f), number(group, f))).collect();
        if !hierarchy.unified && group == hierarchy.mount {
            // All that a container sees of the groups above its own.
            let inherited = procfs::field(&stat(), "hierarchical_memory_limit");
            found.push((group.join("memory.stat"), inherited));
        }
        found.into_iter().filter_map(move |(file, limit)| {
            room(file, limit, || {
                number(group, used).unwrap_or(0).saturating_sub(procfs::sum(&stat(), droppable))
            })
        })
    });
    rooms.min_by_key(Headroom::bytes)
}

pub(crate) fn hugetlb(root: &Path, size: usize) -> Option<Headroom> {
    let hierarchy = Hierarchy::find(root, "hugetlb")?;
    let size = match size {
        ..0x10_0000 => format!("{}KB", size >> 10),
        0x10_0000..0x4000_0000 => format!("{}MB", size >> 20),
        _ => format!("{}GB", size >> 30),
    };
    let (limit, used) =
        if hierarchy.unified { ("max", "current") } else { ("limit_in_bytes", "usage_in_bytes") };
    let mut rooms = Vec::new();
    for group in hierarchy.groups() {
        // Pages are counted when touched, and apart from that when reserved.
        for counter in [format!("hugetlb.{size}"), format!("hugetlb.{size}.rsvd")] {
            let (limit, used) = (format!("{counter}.{limit}"), format!("{counter}.{used}"));
            let used = || number(group, &used).unwrap_or(0);
            rooms.extend(room(group.join(&limit), number(group, &limit), used));
        }
    }
    if hierarchy.charges_hugetlb_to_memory {
        rooms.extend(memory(root));
    }
    rooms.into_iter().min_by_key(Headroom::bytes)
}

pub(crate) fn reaches_the_root(root: &Path) -> bool {
    // A namespace shows an inner group as the root, but the true root has other files.
    Hierarchy::find(root, "memory").is_some_and(|hierarchy| match hierarchy.unified {
        true => !hierarchy.mount.join("cgroup.type").exists(),
        false => hierarchy.mount.join("release_agent").exists(),
    })
}

fn room(file: PathBuf, limit: Option<u64>, used: impl FnOnce() -> u64) -> Option<Headroom> {
    let bytes = limit.filter(|&bytes| bytes < UNLIMITED)?;
    Some(Headroom { bytes: bytes.saturating_sub(used()), limit: Limit::Cgroup { file, bytes } })
}

fn number(group: &Path, file: &str) -> Option<u64> {
    procfs::read(group.join(file)).ok()?.trim().parse().ok()
}

/// Where one controller's files are.
struct Hierarchy {
    mount: PathBuf,
    own_group: PathBuf,
    unified: bool,
    charges_hugetlb_to_memory: bool,
}

impl Hierarchy {
    fn find(root: &Path, controller: &str) -> Option<Self> {
        let lists = |list: &str, word: &str| list.split(',').any(|item| item == word);
        let memberships = procfs::read(root.join("proc/self/cgroup")).ok()?;
        // A controller is in the unified hierarchy unless one of version 1 has it.
        let (controllers, group) = (memberships.lines())
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
            .filter(|&(controllers, _)| controllers.is_empty() || lists(controllers, controller))
            .max_by_key(|(controllers, _)| controllers.len())?;
        let unified = controllers.is_empty();
        let mounts = procfs::read(root.join("proc/self/mountinfo")).ok()?;
        let candidates = mounts.lines().filter_map(|line| {
            let (place, file_system) = line.split_once(" - ")?;
            let (kind, options) = (file_system.split(' ').next()?, file_system.rsplit(' ').next()?);
            let fits = match kind {
                "cgroup2" => unified,
                "cgroup" => !unified && lists(options, controller),
                _ => false,
            };
            let mut place = fits.then(|| place.split(' ').skip(3).map(unescape))?;
            // A container may be shown a subtree only.
            let below = Path::new(group).strip_prefix(place.next()?).ok()?;
            if below.components().any(|part| part == Component::ParentDir) {
                return None;
            }
            let mount = root.join(place.next()?.trim_start_matches('/'));
            let charges_hugetlb_to_memory = lists(options, "memory_hugetlb_accounting");
            Some(Self { own_group: mount.join(below), mount, unified, charges_hugetlb_to_memory })
        });
        // The mount that shows the most groups shows the most limits.
        candidates
            .filter(|found| found.own_group.is_dir())
            .max_by_key(|found| found.groups().count())
    }

    /// The process's own group, then each visible one above it.
    fn groups(&self) -> impl Iterator<Item = &Path> {
        self.own_group.ancestors().take_while(|group| group.starts_with(&self.mount))
    }
}

/// Undoes the octal escapes of `mountinfo`.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests;
