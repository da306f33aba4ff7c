use std::fs;

use tempfile::TempDir;

use super::*;

const UNIFIED: &str = "30 1 0:1 / /my\\040cg rw shared:4 - cgroup2 none rw,nsdelegate\n";

fn root(membership: &str, mounts: &str, files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let own = [("proc/self/cgroup", membership), ("proc/self/mountinfo", mounts)];
    for (name, text) in own.iter().chain(files) {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

#[track_caller]
fn assert_room(room: Option<Headroom>, bytes: u64, limited_by: &str) {
    let room = room.unwrap();
    assert_eq!(room.bytes(), bytes);
    assert!(matches!(room.limit(), Limit::Cgroup { file, .. } if file.ends_with(limited_by)));
}

#[test]
fn a_busy_ancestor_is_tighter_than_a_lower_limit_and_its_cache_is_room() {
    let files = [
        ("my cg/a/memory.max", "1000\n"),
        ("my cg/a/memory.current", "990\n"),
        ("my cg/a/memory.stat", "file 900\nshmem 700\ninactive_file 150\nactive_file 50\n"),
        ("my cg/a/b:c/memory.max", "max\n"),
        ("my cg/a/b:c/memory.high", "500\n"),
        ("my cg/a/b:c/memory.current", "100\n"),
    ];
    let root = root("0::/a/b:c\n", UNIFIED, &files);
    assert_room(memory(root.path()), 210, "a/memory.max");
    fs::write(root.path().join("my cg/a/b:c/memory.current"), "600\n").unwrap();
    assert_room(memory(root.path()), 0, "b:c/memory.high");
    assert_eq!(hugetlb(root.path(), 2 << 20), None);
}

#[test]
fn a_version_1_container_sees_a_subtree_and_the_limit_above_it() {
    let mounts = format!("{UNIFIED}31 1 0:2 /docker/x /v1 ro - cgroup cgroup rw,hugetlb,memory\n");
    let files = [
        ("v1/memory.limit_in_bytes", "9223372036854771712\n"),
        ("v1/memory.usage_in_bytes", "300\n"),
        ("v1/memory.stat", "hierarchical_memory_limit 800\nactive_file 1\ntotal_active_file 20\n"),
        ("v1/hugetlb.1GB.limit_in_bytes", "70\n"),
        ("v1/hugetlb.1GB.usage_in_bytes", "30\n"),
    ];
    let root = root("4:hugetlb,memory:/docker/x\n0::/\n", &mounts, &files);
    assert_room(memory(root.path()), 520, "v1/memory.stat");
    assert_room(hugetlb(root.path(), 1 << 30), 40, "hugetlb.1GB.limit_in_bytes");
}

#[test]
fn huge_pages_are_limited_by_use_by_reservation_and_where_charged_by_memory() {
    let files = [
        ("my cg/hugetlb.2MB.max", "90\n"),
        ("my cg/hugetlb.2MB.rsvd.max", "100\n"),
        ("my cg/hugetlb.2MB.rsvd.current", "40\n"),
        ("my cg/hugetlb.64KB.max", "5\n"),
        ("my cg/memory.max", "7\n"),
    ];
    let apart = root("0::/\n", UNIFIED, &files);
    assert_room(hugetlb(apart.path(), 2 << 20), 60, "hugetlb.2MB.rsvd.max");
    assert_room(hugetlb(apart.path(), 64 << 10), 5, "hugetlb.64KB.max");
    let charged =
        root("0::/\n", &UNIFIED.replace("nsdelegate", "memory_hugetlb_accounting"), &files);
    assert_room(hugetlb(charged.path(), 2 << 20), 7, "memory.max");
}

#[test]
fn a_group_outside_the_mount_has_no_known_limit() {
    let root = root("0::/../proc\n", UNIFIED, &[("my cg/memory.max", "7\n")]);
    assert_eq!(memory(root.path()), None);
    assert!(!reaches_the_root(root.path()));
}

#[test]
fn the_root_of_a_namespace_is_not_the_true_root() {
    let version_1 = "31 1 0:2 / /v1 ro - cgroup cgroup rw,memory\n";
    for (membership, mounts, file, is_root) in [
        ("0::/\n", UNIFIED, "my cg/cgroup.procs", true),
        ("0::/\n", UNIFIED, "my cg/cgroup.type", false),
        ("4:memory:/\n", version_1, "v1/release_agent", true),
        ("4:memory:/\n", version_1, "v1/tasks", false),
    ] {
        assert_eq!(
            reaches_the_root(root(membership, mounts, &[(file, "")]).path()),
            is_root,
            "{file}"
        );
    }
}
