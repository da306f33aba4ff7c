//! Limits that the process inherits.

use numapool::{Affinity, Placement};

use super::{NODES, builder};
use crate::support::settings::Cgroup;
use crate::support::{Survey, child, kernel, refusal, workload};

/// Checks that a pool keeps all of its memory on `nodes`, and refuses to use node 0.
fn keeps_to(nodes: &[u32]) {
    let pool = builder().placement(Placement::Strict).build().unwrap();
    Survey::of(&pool).assert_even_over(nodes).assert_bound();
    for mapping in kernel::mappings().iter().filter(|mapping| mapping.policy != "default") {
        let is_the_pools = ["interleave", "prefer"].iter().any(|p| mapping.policy.starts_with(p));
        let strays = mapping.bytes_on.keys().any(|node| !nodes.contains(node));
        assert!(!(is_the_pools && strays), "{mapping:x?}");
    }
    refusal(&builder().nodes(workload::ids(0..2)), &["node 0 is outside"]);
}

#[test]
#[ignore = "needs a guest"]
fn a_cpuset_is_respected() {
    Cgroup::new(&[("cpuset.mems", "1,3"), ("cpuset.cpus", "1,3")]).run(|| keeps_to(&[1, 3]));
}

#[test]
#[ignore = "needs a guest"]
fn a_cpuset_may_have_its_cpus_and_its_memory_apart() {
    Cgroup::new(&[("cpuset.mems", "1,3"), ("cpuset.cpus", "0,2")]).run(|| {
        keeps_to(&[1, 3]);
        let pool = builder().build().unwrap();
        for (node, neighbour) in [(0, 1), (2, 3)] {
            let file = workload::file(&pool, 20, Affinity::Balanced);
            assert_eq!(workload::on_node(node, || workload::nodes_read(&file, 0..20)), [neighbour]);
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn membind_is_respected() {
    child::under_numactl("--membind=1,2", || keeps_to(&[1, 2]));
}

#[test]
#[ignore = "needs a guest"]
fn cpu_affinity_and_a_preference_narrow_nothing() {
    child::under_numactl("--cpunodebind=2 --preferred=2", || {
        Survey::of(&builder().build().unwrap()).assert_even_over(&NODES).assert_bound();
    });
}
