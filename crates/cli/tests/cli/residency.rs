//! `residency` on whatever machine this is.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use serde_json::Value;

use crate::support::{Run, numapool};

/// A multiple of every base page size.
const MIB: u64 = 1 << 20;

fn bytes_on_nodes(report: &Value) -> u64 {
    report["nodes"].as_array().unwrap().iter().map(|node| node["bytes"].as_u64().unwrap()).sum()
}

#[test]
fn pages_that_are_not_cached_stay_so() {
    let folder = tempfile::tempdir().unwrap();
    let file = File::create(folder.path().join("table")).unwrap();
    file.set_len(64 * MIB).unwrap();
    file.write_all_at(&vec![1; 2 * MIB as usize], 8 * MIB).unwrap();
    for _ in 0..2 {
        let report = numapool("residency --json table").current_dir(&folder).exits(0).json();
        assert_eq!(report["files"][0]["size"], 64 * MIB);
        // Writing brought those pages in, and only memory pressure takes them out.
        assert!((1..=2 * MIB).contains(&bytes_on_nodes(&report)), "{report}");
    }
}

#[test]
fn a_folder_counts_each_file_once_and_follows_no_link() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir_all(path("base/deep")).unwrap();
    fs::write(path("base/deep/a"), vec![1; MIB as usize]).unwrap();
    fs::write(path("base/empty"), "").unwrap();
    fs::hard_link(path("base/deep/a"), path("base/b")).unwrap();
    symlink("..", path("base/loop")).unwrap();

    let report = numapool("residency --json base base/b").current_dir(&folder).exits(0).json();
    assert_eq!([&report["files"][0]["size"], &report["files"][1]["size"]], [MIB, MIB]);
    assert!((1..=MIB).contains(&bytes_on_nodes(&report)), "{report}");
}

#[test]
fn a_missing_file_is_a_failure_and_hides_no_other() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a\x1b[2J"), "x").unwrap();
    let printed = numapool("residency gone a\x1b[2J").current_dir(&folder).exits(1);
    assert!(printed.stdout.contains(r"a\u{1b}[2J") && printed.stderr.contains("\"gone\""));
    assert!(numapool("residency /dev/null").exits(1).stderr.contains("not a regular file"));
}

#[test]
fn a_process_has_at_least_what_it_touched() {
    let _touched = std::hint::black_box(vec![1u8; 32 * MIB as usize]);
    let report = numapool(&format!("residency --json --pid {}", std::process::id())).exits(0);
    assert!(bytes_on_nodes(&report.json()) >= 32 * MIB, "{report:?}");
    assert!(numapool("residency --pid 4294967295").exits(1).stderr.contains("no process"));
    numapool("residency").exits(2);
    numapool("residency --pid 1 file").exits(2);
}
