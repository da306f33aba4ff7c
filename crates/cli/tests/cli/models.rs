//! `numapool simulate` and `numapool replay`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, numapool};

const SCAN: &str =
    "nodes = 4\nframes = 256\naccesses = 4096\n[[client]]\nnode = 0\npattern = 'loop'\nsize = 16\n";

fn saved(name: &str, text: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    (folder, path)
}

fn column(report: &Value, key: &str) -> Vec<Value> {
    report["results"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn simulate_prices_each_policy_and_says_that_it_models() {
    let (_folder, scenario) = saved("scan.toml", SCAN);
    let mut command = numapool("simulate --replacement clock --read-ns 80000");
    assert!(command.arg(&scenario).exits(0).stdout.contains("modelled"));
    let report = command.arg("--json").exits(0).json();
    assert_eq!(
        column(&report, "policy"),
        ["global", "local", "proportional", "threshold", "adaptive-no-moves", "adaptive"]
    );
    assert_eq!(column(&report, "cost_ns")[..2], [93_300.0, 90_600.0]);
    assert_eq!(column(&report, "remote_ratio")[0], 0.75);
    assert_eq!(column(&command.args(["--nodes", "2"]).exits(0).json(), "remote_ratio")[0], 0.5);
}

#[test]
fn replay_compares_sizes_and_policies() {
    let (_folder, trace) = saved("loop.lis", "0 40 0 0\n".repeat(5));
    let report = numapool("replay --json --frames 16 --pool-size 320k").arg(&trace).exits(0).json();
    assert_eq!(report["requests"], 200);
    assert_eq!(column(&report, "frames"), [16, 16, 40, 40]);
    assert_eq!(column(&report, "replacement")[..2], ["probation", "clock"]);
    assert_eq!(column(&report, "misses")[1..], [200, 40, 40]);
    assert_eq!(report["misses"], column(&report, "misses")[0]);
}

#[test]
fn replay_takes_a_pools_own_settings_and_another_machine() {
    let (_folder, trace) = saved("loop.lis", "0 40 0 0\n".repeat(5));
    let (_other, config) =
        saved("pool.toml", "pool_size = '256KiB'\npage-size = 4096\nreplacement = 'clock'");
    let mut command = numapool("replay --json --nodes 4 --balance adaptive,local");
    let report = command.flag("--config", config).arg(trace).exits(0).json();
    assert_eq!(column(&report, "frames"), [64, 64]);
    assert_eq!(column(&report, "misses"), [40, 200]);
    assert_eq!(column(&report, "remote_ratio"), [0.6, 0.0]);
}

#[test]
fn replay_adds_up_the_sizes_of_nodes() {
    let (_folder, trace) = saved("loop.lis", "0 40 0 0\n");
    let (_other, config) = saved("pool.toml", "node-sizes = { 0 = '1MB', 1 = '3 MiB' }");
    let mut command = numapool("replay --json --replacement clock");
    let report = command.flag("--config", config).arg(trace).exits(0).json();
    assert_eq!(column(&report, "frames"), [512]);
}

#[test]
fn a_chart_that_cannot_be_saved_as_named_is_refused_before_the_work() {
    let folder = tempfile::tempdir().unwrap();
    for (name, status, cause) in [("curve.PNG", 2, "SVG"), ("new/", 1, "names a folder")] {
        let mut command = numapool("replay missing.lis");
        let printed = command.flag("--chart", folder.path().join(name)).exits(status);
        assert!(printed.stderr.contains(cause), "{printed:?}");
    }
}

#[test]
fn replay_reads_settings_in_utf16_as_a_pool_does() {
    let (folder, trace) = saved("loop.lis", "0 40 0 0\n");
    let (config, text) = (folder.path().join("pool.toml"), "\u{feff}size = '256KiB'\r\n");
    fs::write(&config, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let mut command = numapool("replay --json --replacement clock");
    let report = command.flag("--config", config).arg(trace).exits(0).json();
    assert_eq!(column(&report, "frames"), [32]);
}

#[test]
fn charts_keep_names_as_text_and_overwrite_nothing() {
    for (words, text) in [("simulate", SCAN), ("replay --frames 16,64", "1\n2\n1\n")] {
        let (folder, input) = saved("<a>&\u{1}.in", text);
        let (mut command, chart) = (numapool(words), folder.path().join("chart.svg"));
        command.arg(input).flag("--chart", &chart).exits(0);
        let svg = fs::read_to_string(&chart).unwrap();
        assert!(svg.starts_with("<svg") && svg.contains(r"&lt;a&gt;&amp;\u{1}"), "{svg}");
        assert!(command.exits(1).stderr.contains("exists"));
    }
}

#[test]
fn bad_input_is_a_failure_with_its_line_and_bad_flags_are_wrong_usage() {
    let (_folder, file) = saved("input", "# fine\n1\nwrong\n");
    assert!(numapool("replay --frames 16").arg(&file).exits(1).stderr.contains("line 3"));
    assert!(numapool("simulate").arg(&file).exits(1).stderr.contains("line 2"));
    for words in ["--frames 15", "--frames 100,000", "--frames 16 --partitions 17", "--nodes 0"] {
        numapool(&format!("replay {words}")).arg(&file).exits(2);
    }
    numapool("simulate --nodes 8 --partitions 2").exits(2);
}

#[test]
fn replay_reads_every_zstd_frame_and_refuses_a_damaged_one() {
    let frame = |text: &str| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.include_checksum(true).unwrap();
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let replay = |bytes: &[u8], status| {
        let (_folder, trace) = saved("trace", bytes);
        numapool("replay --json --frames 16").arg(trace).exits(status)
    };
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
    let report = replay(&[skippable, frame("7\n1"), frame("2\n12\n")].concat(), 0).json();
    assert_eq!([&report["requests"], &report["misses"]], [3, 2]);

    let mut whole = frame("7\n8\n3\n");
    for len in 1..whole.len() {
        assert!(replay(&whole[..len], 1).stderr.contains("zstd") || len < 4, "{len} bytes");
    }
    *whole.last_mut().unwrap() ^= 1;
    assert!(replay(&whole, 1).stderr.contains("checksum"));
}

#[test]
fn replay_says_how_it_read_a_trace_and_takes_the_users_word() {
    let (_folder, trace) = saved("t.csv", "Monday\nop,own\x1ber,page\nR,a,1\nR,b,1\n");
    let printed = numapool("replay --frames 16").arg(&trace).exits(0);
    let said = "format: csv, with its header in line 2\ncolumns used: page=page\n\
        columns ignored: op, own\\u{1b}er\nskipped: 1 line of";
    assert!(printed.stdout.contains(said), "{printed:?}");
    assert!(printed.stderr.contains(r#"ignored "own\u{1b}er""#), "{printed:?}");

    let printed = numapool("replay --frames 16 --json --columns file=2").arg(&trace).exits(0);
    let report = printed.json();
    assert_eq!(report["misses"], 2);
    assert_eq!(report["format"], "csv");
    assert_eq!(report["ignored_columns"], serde_json::json!(["op"]));
    assert_eq!(printed.stderr, "");
    for words in
        ["--columns owner", "--columns page=1 --columns key=2", "--format lis --columns page=1"]
    {
        numapool(&format!("replay {words}")).arg(&trace).exits(2);
    }
}

#[test]
fn replay_needs_no_memory_for_the_pages_that_it_has_seen() {
    let (_folder, trace) =
        saved("t.csv", "file,page,count\na,0,1\nb,0,600000\nb,9999999999999,600000\n");
    let script =
        r#"ulimit -d 32768 && exec "$0" replay "$1" --frames 16 --replacement clock --json"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_numapool")]).arg(trace);
    assert_eq!(command.exits(0).json()["misses"], 1_200_001);
}
