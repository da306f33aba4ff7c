//! `numapool bench`. Nothing here depends on how fast the machine is.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Printed, Run, numapool};

/// Runs in a folder of its own, which must be empty afterwards.
fn bench(flags: &str, status: i32) -> Printed {
    let folder = tempdir().unwrap();
    let printed = numapool(&format!("bench {flags}")).env("TMPDIR", folder.path()).exits(status);
    assert!(is_empty(folder.path()), "{flags}");
    printed
}

/// The report of a run that was long enough to do `enough`, however busy the machine is.
fn report_with(flags: &str, enough: impl Fn(&Value) -> bool) -> Value {
    let run = |time| bench(&format!("--json --duration {time} {flags}"), 0).json();
    ["100ms", "1s", "10s"].into_iter().map(run).find(enough).expect(flags)
}

fn report(flags: &str) -> Value {
    report_with(flags, |report| number(report, "hits") + number(report, "misses") > 10.0)
}

fn number(object: &Value, key: &str) -> f64 {
    object[key].as_f64().unwrap_or_else(|| panic!("no number {key} in {object}"))
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn every_workload_runs_under_every_pinning() {
    let workloads = ["point", "update", "range", "scans", "shared-scan"];
    for (workload, pin) in workloads.into_iter().zip(["none", "nodes", "cpus", "one-node", "cpus"])
    {
        let flags = format!("--workload {workload} --pin {pin} --threads 2 --pool-size 1M");
        let report = report_with(&flags, |report| number(report, "misses") > 100.0);
        assert_eq!((&report["workload"], &report["pin"]), (&workload.into(), &pin.into()));
        let partitions = report["partitions"].as_array().unwrap();
        assert_eq!(partitions.iter().map(|row| number(row, "frames")).sum::<f64>(), 128.0);
        for key in ["id", "node", "first_frame", "hand", "passes", "requested", "served"] {
            number(&partitions[0], key);
        }
        assert_eq!(partitions[0]["weights"].as_array().unwrap().len(), partitions.len());
        assert!(number(&report, "ops_per_second") > 0.0);
        assert_eq!(report["ring_reuses"] != 0, workload == "range", "{workload}");
    }
}

#[test]
fn threads_take_over_each_others_parts_of_data_that_fits() {
    let flags = "--workload handover --pool-size 1M --threads 3";
    let report = report_with(flags, |report| number(report, "hits") > 1000.0);
    assert!(number(&report, "misses") <= 96.0, "{report}");
    let matrix = "--matrix --json --workload handover --pool-size 1M --duration 20ms --repeats 1";
    let cells =
        bench(&format!("{matrix} --configurations adaptive-no-moves"), 0).json()["cells"].take();
    assert_eq!(
        (&cells[2]["pin"], &cells[2]["configuration"]),
        (&"nodes".into(), &"adaptive-no-moves".into())
    );
    assert!(cells[3].is_null(), "one crew is enough: {cells}");
}

#[test]
fn the_text_has_every_part() {
    let text = bench("--pool-size 1M --duration 100ms", 0).stdout;
    for part in ["throughput", "latency", "hit ratio", "placement", "locality", "partition  node"] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn odd_sizes_work() {
    let fits = report("--pool-size 4M --data-size 1 --threads 1");
    assert!(number(&fits, "misses") <= 2.0, "one page, and one of index");
    report("--page-size 512 --pool-size 8k --data-size 100001");
    report("--page-size 2M --pool-size 32M --data-size 3M --workload update");
    for workload in ["update", "scans"] {
        report(&format!("--pool-size 128k --threads 40 --workload {workload}"));
    }
}

#[test]
fn a_given_file_is_read_and_left_as_it_is() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("mine");
    for (length, workload) in
        [(1, "point"), (300_001, "point"), (300_001, "range"), (9000, "scans")]
    {
        let bytes: Vec<_> = (0..length).map(|index| (index % 251) as u8 + 1).collect();
        fs::write(&path, &bytes).unwrap();
        let report =
            report(&format!("--pool-size 128k --workload {workload} --file {}", path.display()));
        assert_eq!(report["data_bytes"], length);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    let file = format!("--pool-size 1M --file {}", path.display());
    assert!(bench(&format!("{file} --workload update"), 2).stderr.contains("never changed"));
    fs::write(&path, "").unwrap();
    assert!(bench(&file, 1).stderr.contains("is empty"));
    fs::remove_file(&path).unwrap();
    assert!(bench(&file, 1).stderr.contains("No such file"));
}

/// Starts a long run, and waits until it has shown that it is measuring.
fn watched(command: &mut Command) -> (Child, impl Iterator<Item = String> + use<>) {
    command.args("--watch --pool-size 128k --duration 5m --warmup 0s".split(' '));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("partition")));
    (child, lines)
}

#[test]
fn wrong_bytes_end_the_run() {
    let folder = tempdir().unwrap();
    for (workload, name) in [("point", "index"), ("point", "table-0"), ("scans", "table-7")] {
        let (mut child, mut lines) =
            watched(numapool("bench --workload").arg(workload).flag("--dir", folder.path()));
        let scratch = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        let mut file = fs::File::options().write(true).open(scratch.join(name)).unwrap();
        let zeros = vec![0; file.metadata().unwrap().len() as usize];
        std::io::Write::write_all(&mut file, &zeros).unwrap();
        assert!(lines.any(|line| line.contains("wrong bytes")), "{name}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
        assert!(is_empty(folder.path()));
    }
}

#[test]
fn ctrl_c_stops_it_and_removes_the_data() {
    let folder = tempdir().unwrap();
    for signal in [Signal::INT, Signal::TERM] {
        let (mut child, _lines) = watched(numapool("bench").flag("--dir", folder.path()));
        assert!(!is_empty(folder.path()));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(is_empty(folder.path()));
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = numapool("bench --pool-size 1M --duration 10ms --watch");
    command.stdout(writer.try_clone().unwrap()).stderr(writer).exits(0);
}

#[test]
fn a_steady_skewed_load_shows_who_writes() {
    let flags = "--workload update --pool-size 512k --rate 2000 --threads 4 \
                 --store-latency 100us --skew 90 --writer off --warmup 200ms";
    let enough = |report: &Value| number(report, "foreground_writes") > 200.0;
    let report = report_with(flags, enough);
    assert_eq!(report["foreground_write_ratio"], 1.0);
    assert!(number(&report, "operations") <= 2000.0 * number(&report, "seconds") * 1.5);
    assert!(number(&report["partitions"][0], "served") > 0.7 * number(&report, "misses"));
    assert!(number(&report["latency_ns"], "p50") >= 100_000.0);
}

#[test]
fn flags_win_over_the_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("pool.toml");
    fs::write(&path, "pool-size = '1 MiB'\npage_size = 4096\nbalance = 'local'").unwrap();
    let config = format!("--config {}", path.display());
    let report = report(&format!("--pool-size 2M {config}"));
    assert_eq!((&report["frames"], &report["balance"]), (&512.into(), &"local".into()));
    fs::write(&path, "pool-sise = 1").unwrap();
    assert!(bench(&config, 2).stderr.contains("pool-sise"));
}

#[test]
fn what_cannot_be_done_is_refused_with_its_cause() {
    for (flags, status, cause) in [
        ("--balance fast", 2, "adaptive, proportional"),
        ("--pool-size 1k", 2, "16"),
        ("--threads 0", 2, "--threads"),
        ("--threads 1,2", 2, "--matrix"),
        ("--duration 0s", 2, "above zero"),
        ("--data-size 0", 2, "above zero"),
        ("--repeats 2", 2, "--matrix"),
        ("--matrix --balance local", 2, "--configurations"),
        ("--matrix --csv --json", 2, "--csv"),
        ("--data-size 1PiB", 1, "disk space"),
        ("--matrix --data-size 1PiB", 1, "disk space"),
        ("--dir /dev/null/absent", 1, "--dir"),
    ] {
        let printed = bench(flags, status);
        assert!(printed.stdout.is_empty() && printed.stderr.contains(cause), "{printed:?}");
    }
}

const MATRIX: &str = "--matrix --pool-size 1M --duration 20ms --warmup 0s --pin none";

#[test]
fn a_matrix_has_each_cell_against_both_baselines() {
    let report =
        bench(&format!("{MATRIX} --json --workload scans,update --threads 1,2 --repeats 2"), 0)
            .json();
    let cells = report["cells"].as_array().unwrap();
    assert_eq!(cells.len(), 2 * 2 * 8);
    let product = |cell: &Value| -> f64 {
        cell["runs"].as_array().unwrap().iter().map(|run| run.as_f64().unwrap()).product()
    };
    for group in cells.chunks(8) {
        assert_eq!(group[0]["configuration"], "first-touch");
        assert_eq!(group[1]["configuration"], "interleave");
        for cell in group {
            assert_eq!(cell["runs"].as_array().unwrap().len(), 2);
            for (key, baseline) in [("vs_first_touch", &group[0]), ("vs_interleave", &group[1])] {
                let expected = (product(cell) / product(baseline)).sqrt();
                match cell[key]["ratio"].as_f64() {
                    Some(ratio) => assert!((ratio / expected - 1.0).abs() < 1e-6, "{cell}"),
                    None => assert!(!expected.is_normal(), "{cell}"),
                }
            }
        }
    }
}

#[test]
fn a_matrix_saves_csv_but_never_over_a_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("cells.csv");
    let flags = format!(
        "{MATRIX} --workload point --threads 1 --repeats 1 --configurations local --output {}",
        path.display()
    );
    assert!(bench(&flags, 0).stdout.contains("vs interleave"));
    let csv = fs::read_to_string(&path).unwrap();
    let column: Vec<_> = csv.lines().map(|line| line.split(',').nth(4).unwrap()).collect();
    assert_eq!(column, ["configuration", "first-touch", "interleave", "local"]);
    assert!(bench(&flags, 1).stderr.contains("exists"));
    assert_eq!(fs::read_to_string(&path).unwrap(), csv);
}

#[test]
fn the_estimates_are_reported_when_they_are_asked_for() {
    assert_eq!(report("--pool-size 1M")["estimates"], serde_json::json!([]));
    let report = report_with("--pool-size 1M --estimate on", |it| number(it, "misses") > 2000.0);
    let estimates = report["estimates"].as_array().unwrap();
    assert!(estimates.iter().map(|it| number(it, "frames")).eq([32.0, 64.0, 256.0, 512.0]));
    assert!(number(&estimates[0], "miss_ratio") > 2.0 * number(&estimates[3], "miss_ratio"));
}
