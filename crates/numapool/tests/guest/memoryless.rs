//! Node 1 has a CPU and no memory, and is nearest to node 0.

use crate::support::{Machine, program, refusal, workload};

placement_tests!(Machine::usual([0, 2]).with_lodger(1, 0));

#[test]
#[ignore = "needs a guest"]
fn naming_it_is_an_error() {
    refusal(&workload::builder().nodes(workload::ids(0..3)), &["node 1 has no memory", "0,2"]);
}

#[test]
#[ignore = "needs a guest"]
fn doctor_measures_from_its_cpu_and_not_to_it() {
    let report = program::json("doctor --json --pool-size 4MiB");
    assert_eq!(report["matrix"]["from"], serde_json::json!([0, 1, 2]));
    assert_eq!(report["matrix"]["to"], serde_json::json!([0, 2]));
}
