//! Kernel settings that last for one test.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use super::require_guest;

pub(crate) const THP_MODE: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
pub(crate) const NUMA_BALANCING: &str = "/proc/sys/kernel/numa_balancing";

/// Puts a file's earlier value back when it is dropped.
#[must_use]
pub(crate) struct Setting {
    path: PathBuf,
    earlier: String,
}

pub(crate) fn set(path: impl Into<PathBuf>, value: impl Display) -> Setting {
    require_guest();
    let path = path.into();
    let shown = fs::read_to_string(&path).unwrap();
    // A list of choices has the current one in brackets.
    let earlier = shown.split(['[', ']']).nth(1).unwrap_or(&shown).to_owned();
    fs::write(&path, value.to_string()).unwrap();
    Setting { path, earlier }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(&self.path, &self.earlier).unwrap();
    }
}

/// Gives each node so many huge pages of 2 MiB.
#[must_use]
pub(crate) fn huge_pages(counts: impl IntoIterator<Item = (u32, u64)>) -> Vec<Setting> {
    let reserve = |(node, count)| {
        let folder = format!("/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB");
        let setting = set(format!("{folder}/nr_hugepages"), count);
        assert_eq!(super::kernel::free_huge_pages(node), count, "reserved on node {node}");
        setting
    };
    counts.into_iter().map(reserve).collect()
}

/// A cgroup with limits, and one below it for processes: limits must be found on the way up.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn new(limits: &[(&str, &str)]) -> Self {
        require_guest();
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +hugetlb +cpuset").unwrap();
        let group = Self(format!("/sys/fs/cgroup/test-{}", std::process::id()).into());
        fs::create_dir_all(group.0.join("inner")).unwrap();
        limits.iter().for_each(|(file, value)| fs::write(group.0.join(file), value).unwrap());
        group
    }

    /// Runs `work` in a child process in this group.
    pub(crate) fn run(&self, work: impl FnOnce()) {
        super::child::run(|| {
            fs::write(self.0.join("inner/cgroup.procs"), "0").unwrap();
            work();
        });
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(self.0.join("inner")).and_then(|()| fs::remove_dir(&self.0)).unwrap();
    }
}
