//! Captures and pastes of real machines, from the folder that `NUMAPOOL_CORPUS` names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use numapool_topology::Topology;
use serde_json::Value;

fn cases(folder: &str, wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
    let data = PathBuf::from(std::env::var_os("NUMAPOOL_CORPUS").expect("NUMAPOOL_CORPUS is set"));
    let entries = fs::read_dir(data.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = entries.filter(|path| wanted(path)).collect();
    assert!(!cases.is_empty(), "{folder} holds nothing to check");
    cases
}

fn check(machine: &Topology, answers: &Path) {
    let expected: Value = serde_json::from_slice(&fs::read(answers).unwrap()).unwrap();
    let found = serde_json::to_value(machine).unwrap();
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&found[key], value, "{key} of {answers:?}");
    }
    let usable = machine.usable_nodes();
    for &cpu in machine.cpus() {
        let home = machine.home_of(cpu, &usable).unwrap();
        assert!(machine.allowed_nodes().contains(&home), "CPU {cpu} of {answers:?}");
    }
}

#[test]
#[ignore = "needs outside data: cargo xtask corpus"]
fn captured_machines() {
    for root in cases("topologies", Path::is_dir) {
        check(&Topology::from_sysroot(&root).unwrap(), &root.join("expected.json"));
    }
}

#[test]
#[ignore = "needs outside data: cargo xtask corpus"]
fn pasted_machines() {
    for paste in cases("numactl", |path| path.extension().is_some_and(|e| e == "txt")) {
        let machine = Topology::read_numactl(File::open(&paste).unwrap(), &paste).unwrap();
        check(&machine, &paste.with_extension("json"));
    }
}
