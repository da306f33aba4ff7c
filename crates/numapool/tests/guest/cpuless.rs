//! Node 2 has memory and no CPU, like a GPU or a CXL device.

use numapool::{Affinity, NodeId};

use crate::support::handover::{self, FRAMES_PER_NODE, Ledger};
use crate::support::{MIB, Machine, Survey, kernel, program, settings, workload};

placement_tests!(Machine::usual([0, 1]));
handover_tests!([0, 1]);

#[test]
#[ignore = "needs a guest"]
fn it_is_used_when_named() {
    let sizes = workload::ids([0, 2]).zip([2 * MIB, 5 * MIB]);
    let pool = workload::builder().page_size(32 << 10).node_sizes(sizes).build().unwrap();
    assert_eq!(Survey::of(&pool).assert_bound().frames(), [(0, 64), (2, 160)].into());

    let far = workload::file(&pool, 20, Affinity::Node(NodeId::new(2)));
    assert_eq!(workload::nodes_read(&far, 0..20), [2]);
    // Node 1 is not in the pool, and shares a socket with node 0.
    let near = workload::file(&pool, 20, Affinity::Local);
    assert_eq!(workload::on_node(1, || workload::nodes_read(&near, 0..20)), [0]);
}

#[test]
#[ignore = "needs a guest"]
fn hot_pages_leave_it_and_cold_ones_take_their_place() {
    for writes in [false, true] {
        let pool = handover::pool(&[0, 2]);
        workload::on_node(0, || {
            let mut ledger = Ledger::new(&pool, 2 * FRAMES_PER_NODE);
            let (cold, hot) = (0..FRAMES_PER_NODE, FRAMES_PER_NODE..FRAMES_PER_NODE + 200);
            assert_eq!(ledger.percent_on(hot.clone(), 2), 100);
            ledger.draw(hot, 0, writes);
            assert!(ledger.percent_on(cold, 2) >= 70);
            assert_eq!(pool.counters().misses, 2 * FRAMES_PER_NODE);
            ledger.assert_saved();
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn the_page_table_stays_off_it() {
    let _pool = handover::pool(&[0, 1, 2]);
    let [shared] = &kernel::mappings_under("interleave")[..] else { panic!("not one mapping") };
    assert_eq!(shared.policy, "interleave:0-1");
    assert!(shared.bytes_on.keys().eq(&[0, 1]), "{shared:x?}");
}

#[test]
#[ignore = "needs a guest"]
fn doctor_points_it_out() {
    for (flags, words) in
        [("--nodes 0-1", "name it in nodes"), ("--nodes 0-2", "keeps cold pages there")]
    {
        let report = program::json(&format!("doctor --json --no-matrix --pool-size 4MiB {flags}"));
        let (status, detail) = program::check(&report, "far-memory");
        assert!(status == "ok" && detail.contains("node 2") && detail.contains(words), "{detail}");
        assert_eq!(program::check(&report, "placement").0, "ok");
    }
}

#[test]
#[ignore = "needs a guest"]
fn doctor_warns_where_frames_may_be_demoted_to_it() {
    let _on = settings::set("/sys/kernel/mm/numa/demotion_enabled", true);
    let doctor = || program::json("doctor --json --no-matrix --pool-size 4MiB");
    let report = doctor();
    assert_eq!(program::check(&report, "demotion").0, "warn");
    let check = report["checks"].as_array().unwrap().iter().find(|c| c["name"] == "demotion");
    program::shell(check.unwrap()["commands"][0].as_str().unwrap());
    assert_eq!(program::check(&doctor(), "demotion").0, "ok");
}
