//! `doctor` on whatever machine this is. The guest tests give it several nodes.

use serde_json::Value;

use crate::support::{Run, numapool};

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[test]
fn it_builds_audits_and_measures() {
    let report = numapool("doctor --json --pool-size 8MiB").exits(0).json();
    let names = "pool placement nodes huge-pages transparent-huge-pages cgroup system-calls \
                 io_uring numa-balancing demotion sched_getcpu latency";
    for check in names.split(' ').map(|name| check(&report, name)) {
        assert!(check["status"] == "ok" || check["status"] == "warn", "{check}");
        assert_ne!(check["detail"].as_str().unwrap(), "");
    }
    assert_eq!(report["placement"]["frames"], 1024);
    assert!(report["audit"]["regions"][0]["resident"][0]["bytes"].as_u64().unwrap() > 0);
    for figure in [&report["matrix"]["latency_ns"][0][0], &report["sched_getcpu_ns"]] {
        assert!(figure.as_f64().unwrap() > 0.0);
    }
}

#[test]
fn a_pool_that_cannot_be_had_is_a_failure_with_a_report() {
    for (flags, name, cause) in [
        ("--pool-size 900TiB --page-size 2MiB", "pool", "room for"),
        ("--nodes 1023", "pool", "node 1023 does not exist"),
        ("--pool-size 1MiB --huge-pages 8KiB", "huge-pages", "no huge pages of 8 KiB"),
    ] {
        let printed = numapool(&format!("doctor --json --no-matrix {flags}")).exits(1);
        let report = printed.json();
        assert_eq!(check(&report, name)["status"], "fail");
        assert!(check(&report, name)["detail"].as_str().unwrap().contains(cause), "{report}");
        assert!(printed.stderr.contains(name) && report["matrix"].is_null(), "{printed:?}");
    }
}

#[test]
fn settings_that_no_machine_could_meet_are_wrong_usage() {
    assert!(numapool("doctor --pool-size 8KiB").exits(2).stdout.is_empty());
}
