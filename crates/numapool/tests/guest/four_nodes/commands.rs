//! What the program says of a machine that really has several nodes.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use numapool::{HugePages, Placement};
use serde_json::{Value, json};

use super::NODES;
use crate::support::program::{self, check, command, json_of};
use crate::support::settings::{self, Cgroup};
use crate::support::{MIB, Pages, Survey, assert_mentions, child, kernel, refusal, workload};

const DOCTOR: &str = "doctor --json --pool-size 18MiB --page-size 64k";

fn column(rows: &Value, key: &str) -> Vec<u64> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).collect()
}

#[test]
#[ignore = "needs a guest"]
fn topology_agrees_with_numactl() {
    let nodes = program::json("topology --json")["nodes"].take();
    assert_eq!(column(&nodes, "id"), [0, 1, 2, 3]);
    assert_eq!(nodes[2]["cpus"], json!([2]));
    assert_eq!(nodes[2]["distances"], json!({"0": 21, "1": 21, "2": 10, "3": 12}));

    let mut pipe = Command::new("sh");
    pipe.args(["-c", "numactl --hardware | numapool topology --json --numactl -"]);
    let pasted = json_of(&mut pipe, 0)["nodes"].take();
    for index in 0..4 {
        ["cpus", "distances"]
            .iter()
            .for_each(|key| assert_eq!(pasted[index][key], nodes[index][key]));
    }
    let mebibytes = |nodes| Vec::from_iter(column(nodes, "memory_bytes").iter().map(|b| b / MIB));
    assert_eq!(mebibytes(&pasted), mebibytes(&nodes));
}

#[test]
#[ignore = "needs a guest"]
fn the_planned_huge_pages_are_enough_and_none_is_spare() {
    // The first fills whole huge pages with frames alone, and the second divides by nothing.
    for size in [16 * MIB, 25_000_003] {
        let _restored = settings::huge_pages(NODES.map(|node| (node, u64::from(node == 1))));
        let flags = format!("--pool-size {size} --page-size 32k --huge-pages 2MiB");
        let plan = program::json(&format!("plan --json {flags}"));
        for node in plan["nodes"].as_array().unwrap() {
            program::shell(node["reserve_command"].as_str().unwrap());
        }
        let planned = column(&plan["nodes"], "huge_pages");
        assert_eq!(NODES.map(kernel::free_huge_pages)[..], planned);

        let builder = workload::builder().size(size).page_size(32 << 10);
        let builder = builder.huge_pages(HugePages::Explicit(2 * MIB)).placement(Placement::Strict);
        let pool = builder.build().unwrap();
        assert_eq!(NODES.map(kernel::free_huge_pages), [0; 4]);
        let frames = Survey::of(&pool).assert_bound().assert_pages(|_| Pages::Explicit).frames();
        assert!(frames.values().map(|&n| n as u64).eq(column(&plan["partitions"], "frames")));
        drop(pool);

        let _one_fewer = settings::huge_pages([(3, planned[3] - 1)]);
        refusal(&builder, &["node 3"]);
    }
}

#[test]
#[ignore = "needs a guest"]
fn doctor_finds_a_sound_machine_sound_for_any_user() {
    let _reserved = settings::huge_pages(NODES.map(|node| (node, 3)));
    let _still = settings::set(settings::NUMA_BALANCING, 0);
    let report = json_of(command(DOCTOR).args(["--placement", "strict"]).uid(65534).gid(65534), 0);
    for name in ["pool", "placement", "huge-pages", "cgroup", "system-calls", "numa-balancing"] {
        assert_eq!(check(&report, name).0, "ok");
    }
    let matrix = &report["matrix"];
    assert_eq!((&matrix["from"], &matrix["to"]), (&json!(NODES), &json!(NODES)));
    for table in ["latency_ns", "bandwidth_bytes_per_second"] {
        let cells = matrix[table].as_array().unwrap().iter().flat_map(|r| r.as_array().unwrap());
        assert_eq!(cells.filter(|cell| cell.as_f64().unwrap() > 0.0).count(), 16);
    }
}

#[test]
#[ignore = "needs a guest"]
fn doctor_fails_on_a_short_node_and_its_advice_mends_that() {
    let _reserved = settings::huge_pages([(0, 3), (1, 3), (2, 1), (3, 3)]);
    let _moving = settings::set(settings::NUMA_BALANCING, 1);
    let _off = settings::set(settings::THP_MODE, "never");
    // `auto` builds a pool here, but not the one that was asked for.
    let doctor = format!("{DOCTOR} --no-matrix --huge-pages 2MiB");
    let report = json_of(&mut command(&doctor), 1);
    let (status, detail) = check(&report, "huge-pages");
    assert_eq!(status, "fail");
    assert_mentions(detail, &["node 2 has 1", "needs 3"]);
    assert_eq!(check(&report, "transparent-huge-pages").0, "warn");
    assert_eq!(check(&report, "numa-balancing").0, "warn");

    let checks = report["checks"].as_array().unwrap();
    let fixes = checks.iter().flat_map(|check| check["commands"].as_array().unwrap());
    fixes.for_each(|fix| program::shell(fix.as_str().unwrap()));
    let report = program::json(&doctor);
    for name in ["pool", "huge-pages", "transparent-huge-pages", "numa-balancing"] {
        assert_eq!(check(&report, name).0, "ok");
    }
}

#[test]
#[ignore = "needs a guest"]
fn doctor_explains_a_container() {
    child::without_numa_calls(libc::EPERM, || {
        let report = program::json(DOCTOR);
        let (status, detail) = check(&report, "system-calls");
        assert_eq!(status, "warn");
        assert_mentions(detail, &["mbind", "move_pages", "SYS_NICE"]);
        assert_eq!(check(&report, "io_uring").0, "warn");
        assert_eq!(report["matrix"]["to"], json!(NODES));
        let strict = json_of(command(DOCTOR).args(["--placement", "strict", "--no-matrix"]), 1);
        assert_eq!(check(&strict, "pool").0, "fail");
    });
    // Its own measurements must keep within the limit too.
    Cgroup::new(&[("memory.max", "16M")]).run(|| {
        let report = json_of(&mut command(DOCTOR), 1);
        let (status, detail) = check(&report, "cgroup");
        assert_eq!(status, "fail");
        assert_mentions(detail, &["memory.max"]);
    });
}

#[test]
#[ignore = "needs a guest"]
fn residency_finds_a_files_cache_and_adds_none() {
    let file = File::create_new("/tmp/cached").unwrap();
    file.set_len(64 * MIB).unwrap();
    for (node, pages) in [(1, 100), (3, 30)] {
        let bytes = vec![1; pages * kernel::BASE_PAGE];
        workload::on_node(node, || file.write_all_at(&bytes, u64::from(node) * 8 * MIB).unwrap());
    }
    let blocks = file.metadata().unwrap().blocks();
    let nodes = program::json("residency --json /tmp/cached")["nodes"].take();
    assert_eq!(column(&nodes, "id"), [0, 1, 2, 3]);
    assert_eq!(column(&nodes, "bytes"), [0, 100 * 4096, 0, 30 * 4096]);
    // In a file system that lives in memory, reading a hole through a mapping fills it.
    assert_eq!(file.metadata().unwrap().blocks(), blocks);
    fs::remove_file("/tmp/cached").unwrap();
}

#[test]
#[ignore = "needs a guest"]
fn residency_finds_a_processs_pool() {
    // Otherwise a thread's stack or heap may take a huge page on whichever node it runs.
    let _mode = settings::set(settings::THP_MODE, "madvise");
    let _reserved = settings::huge_pages([(3, 9)]);
    let ask = || {
        let report = program::json(&format!("residency --json --pid {}", process::id()));
        column(&report["nodes"], "bytes")
    };
    let before = ask();
    let sizes = workload::ids([1, 3]).zip([32 * MIB, 16 * MIB]);
    let _pool = workload::builder().page_size(256 << 10).node_sizes(sizes).build().unwrap();
    for ((after, before), pool) in ask().into_iter().zip(before).zip([0, 32, 0, 18]) {
        // The program's own code and heap grow a little.
        assert!(after.abs_diff(before + pool * MIB) < 4 * MIB, "{before} to {after}, for {pool}");
    }
}

#[test]
#[ignore = "needs a guest"]
fn residency_refuses_a_file_of_huge_pages() {
    program::shell("mkdir /tmp/huge && mount -t hugetlbfs none /tmp/huge");
    File::create_new("/tmp/huge/file").unwrap().set_len(2 * MIB).unwrap();
    let output = command("residency /tmp/huge/file").output().unwrap();
    program::shell("umount /tmp/huge && rmdir /tmp/huge");
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["hugetlbfs"]);
}
