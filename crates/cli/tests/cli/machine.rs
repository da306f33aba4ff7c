//! `topology` and `plan`, on described machines and on this one.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Printed, Run, numapool};

/// Two sockets, one with a third that has no memory beside it, and a device without CPUs.
const PASTE: &str = "available: 4 nodes (0-2,8)
node 0 cpus: 0 1 4 5
node 0 size: 16384 MB
node 0 free: 9000 MB
node 1 cpus: 2 3
node 1 size: 4096 MB
node 1 free: 4000 MB
node 2 cpus: 6
node 2 size: 0 MB
node 2 free: 0 MB
node 8 cpus:
node 8 size: 1024 MB
node 8 free: 1024 MB
node distances:
node   0   1   2   8
  0:  10  21  21  80
  1:  21  10  12  80
  2:  21  12  10  80
  8:  80  80  80  10
";

#[track_caller]
fn on_paste(words: &str, paste: &str, status: i32) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("paste");
    fs::write(&path, paste).unwrap();
    numapool(words).flag("--numactl", "-").stdin(File::open(path).unwrap()).exits(status)
}

/// A capture of two nodes with 100 huge pages each, of which 90 and 5 are free.
fn capture() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (id, free) in [(0, 90), (1, 5)] {
        let node = root.path().join(format!("sys/devices/system/node/node{id}"));
        let pages = Path::new("hugepages/hugepages-2048kB");
        fs::create_dir_all(node.join(pages)).unwrap();
        fs::write(node.join("cpulist"), format!("{id}\n")).unwrap();
        fs::write(node.join("meminfo"), format!("Node {id} MemTotal: 1048576 kB\n")).unwrap();
        fs::write(node.join(pages).join("nr_hugepages"), "100\n").unwrap();
        fs::write(node.join(pages).join("free_hugepages"), format!("{free}\n")).unwrap();
    }
    root
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn topology_shows_a_paste() {
    let report = on_paste("topology --json", PASTE, 0).json();
    let distances = json!({"0": 21, "1": 10, "2": 12, "8": 80});
    let node = json!({
        "id": 1, "cpus": [2, 3], "memory_bytes": 4u64 << 30, "distances": distances, "huge_pages": {}
    });
    assert_eq!((&report["nodes"][1], &report["usable_nodes"]), (&node, &json!([0, 1])));

    let text = on_paste("topology", PASTE, 0).stdout;
    for part in ["0-1,4-5", "16 GiB", "no memory; its CPUs use node 1", "only if named"] {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn a_bad_description_is_named() {
    let damaged = PASTE.replace("4096 MB", "many MB");
    let printed = on_paste("topology --json", &damaged, 1);
    assert!(printed.stdout.is_empty() && printed.stderr.contains("line 6"), "{printed:?}");
    assert!(numapool("plan --sysroot /no/such").exits(1).stderr.contains("/no/such"));
}

#[test]
fn this_machine_is_the_default() {
    let usable = numapool("topology --json").exits(0).json()["usable_nodes"].take();
    assert_eq!(column(&numapool("plan --json").exits(0).json()["nodes"], "id"), usable);
}

#[test]
fn plan_counts_the_huge_page_that_the_descriptors_need() {
    let plan = on_paste("plan --json --pool-size 128MB", PASTE, 0).json();
    assert_eq!(plan["frames"], 16384);
    assert_eq!(column(&plan["partitions"], "node"), json!([0, 0, 1, 1]));
    assert_eq!(column(&plan["partitions"], "first_frame"), json!([0, 4096, 8192, 12288]));
    assert_eq!(column(&plan["nodes"], "huge_pages"), json!([33, 33]));

    let text = on_paste("plan --pool-size 128MB", PASTE, 0).stdout;
    assert!(text.contains("hugepagesz=2M hugepages=0:33,1:33"), "{text}");
    let without = on_paste("plan --json --huge-pages off", PASTE, 0).json();
    assert_eq!(column(&without["nodes"], "huge_pages"), json!([0, 0]));
}

#[test]
fn plan_reserves_only_what_is_missing_and_keeps_what_others_use() {
    let root = capture();
    let plan = numapool("plan --json --pool-size 128MB").flag("--sysroot", root.path()).exits(0);
    let file = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages";
    let command = format!("echo {} | sudo tee {file}", 100 - 5 + 33);
    assert_eq!(column(&plan.json()["nodes"], "reserve_command"), json!([null, command]));
}

#[test]
fn plan_handles_a_node_that_is_too_small() {
    let plan = on_paste("plan --json --pool-size 12GB", PASTE, 0).json();
    assert!(plan["nodes"][1]["bytes"].as_u64().unwrap() < 4 << 30, "{plan}");
    assert_eq!(plan["notices"][0]["kind"], "room");
    let strict = on_paste("plan --pool-size 12GB --placement strict", PASTE, 1);
    assert!(strict.stderr.contains("node 1 has room for 4 GiB"), "{strict:?}");
    assert!(on_paste("plan --nodes 2", PASTE, 2).stderr.contains("node 2 has no memory"));
}

#[test]
fn no_command_reserves_pages_that_the_kernel_lacks() {
    let root = capture();
    for format in ["", "--json"] {
        let mut plan = numapool(&format!("plan --huge-pages 4MiB {format}"));
        let text = plan.flag("--sysroot", root.path()).exits(0).stdout;
        assert!(text.contains("no huge pages of 4 MiB"), "{text}");
        assert!(!text.contains("nr_hugepages") && !text.contains("hugepagesz"), "{text}");
    }
}

#[test]
fn a_name_that_is_not_text_is_shown_as_escapes() {
    let name = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"bad\xff");
    assert!(numapool("topology").flag("--sysroot", name).exits(1).stderr.contains(r"bad\xff"));
}

#[test]
fn plan_and_doctor_take_the_pool_of_the_sqlite_vfs() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("app.db");
    fs::write(&database, b"SQLite format 3\0\0\x01").unwrap();
    let in_4_mib = |words: &str| {
        let mut command = numapool(words);
        command.env("NUMAPOOL_SIZE", "4MiB").env("NUMAPOOL_PARTITIONS", "1");
        command.env_remove("NUMAPOOL_PAGE_SIZE");
        command
    };
    let shape = |plan: Printed| ["frames", "page_size"].map(|key| plan.json()[key].clone());
    assert_eq!(shape(in_4_mib("plan --json --sqlite").exits(0)), [1024, 4096]);
    assert_eq!(shape(in_4_mib("plan --json").flag("--sqlite", &database).exits(0)), [64, 65536]);
    assert_eq!(shape(in_4_mib("plan --json --sqlite --pool-size 8MiB").exits(0)), [2048, 4096]);

    let warned = in_4_mib("plan --sqlite").env("NUMAPOOL_POOL_SIZE", "8MiB").exits(0).stderr;
    assert!(warned.contains("ignores NUMAPOOL_POOL_SIZE;"), "{warned}");
    assert!(!warned.contains("ignores NUMAPOOL_SIZE;"), "{warned}");

    let refused = numapool("doctor --sqlite").env("NUMAPOOL_SIZE", "big").exits(2);
    assert!(refused.stderr.contains("NUMAPOOL_SIZE"), "{refused:?}");
    in_4_mib("plan --sqlite").env("NUMAPOOL_MAPPED_WRITERS", " Off").exits(0);
    let refused = in_4_mib("plan --sqlite").env("NUMAPOOL_MAPPED_WRITERS", "never").exits(2);
    assert!(refused.stderr.contains("NUMAPOOL_MAPPED_WRITERS takes on or off"), "{refused:?}");
    fs::write(&database, "text").unwrap();
    let refused = numapool("plan").flag("--sqlite", &database).exits(1);
    assert!(refused.stderr.contains("not a SQLite database"), "{refused:?}");
}

#[test]
fn plan_points_out_memory_without_cpus_and_says_what_it_is() {
    let far = |words: &str| on_paste(words, PASTE, 0).json()["far_memory"].clone();
    assert_eq!(far("plan --json"), json!([{"nodes": [8], "kind": "unknown", "used": false}]));
    assert_eq!(far("plan --json --nodes 0,8")[0]["used"], true);

    let root = capture();
    for (path, text) in [
        ("sys/devices/system/node/node2/cpulist", ""),
        ("sys/devices/system/node/node3/cpulist", ""),
        ("sys/bus/dax/devices/dax0.0/target_node", "2"),
        ("proc/driver/nvidia/gpus/0009:01:00.0/numa_status", "Node: 3"),
    ] {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let text = numapool("plan --nodes 0,3").flag("--sysroot", root.path()).exits(0).stdout;
    assert!(text.contains("such as CXL, and no CPU on node 2: name it"), "{text}");
    assert!(text.contains("GPU's memory and no CPU on node 3: the pool takes it"), "{text}");
}
