//! Two nodes with two CPUs each, of which CPU 3 is isolated: whose CPUs are whose.

use std::collections::BTreeSet;
use std::fs;

use numapool::{IoEngine, NodeId, Placement, Pool};

use crate::support::program::{self, check};
use crate::support::settings::{self, Cgroup};
use crate::support::{MIB, assert_one_notice, child, kernel, workload};

fn pool() -> Pool {
    workload::builder().size(8 * MIB).build().unwrap()
}

/// The first has I/O threads. In the second, the threads that prewarm show by reading themselves.
fn pools() -> [Pool; 2] {
    [pool(), workload::builder().size(8 * MIB).io_engine(IoEngine::Inline).build().unwrap()]
}

/// Checks the CPUs of every kind of thread, on each node and on none.
#[track_caller]
fn assert_threads_on(pools: &[Pool; 2], by_node: [&str; 2], balancer: &str) {
    let roles = ["prewarm", "numapool-io", "numapool-w"];
    let threads = roles.iter().flat_map(|role| [0, 1].map(|n| (format!("{role}{n}"), by_node[n])));
    let threads = threads.chain([("numapool-bal".to_owned(), balancer)]);
    let expected: BTreeSet<_> = threads.map(|(name, cpus)| (name, cpus.to_owned())).collect();
    assert_eq!(BTreeSet::from_iter(pools.iter().flat_map(workload::start_every_thread)), expected);
}

#[test]
#[ignore = "needs a guest"]
fn threads_keep_within_a_taskset() {
    for (mask, by_node, all) in [(&[0, 2][..], ["0", "2"], "0,2"), (&[1], ["1", "1"], "1")] {
        child::run(|| {
            kernel::set_affinity(0, mask);
            assert_threads_on(&pools(), by_node, all);
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn threads_keep_off_an_isolated_cpu_unless_there_is_no_other() {
    for (mask, by_node, all) in [(&[0, 1, 2, 3][..], ["0-1", "2"], "0-2"), (&[3], ["3", "3"], "3")]
    {
        child::run(|| {
            kernel::set_affinity(0, mask);
            let pools = pools();
            // The thread that makes the pool start more must not pass its CPU on.
            kernel::set_affinity(0, &[3]);
            assert_threads_on(&pools, by_node, all);
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn later_threads_keep_within_a_later_taskset() {
    child::run(|| {
        let pools = pools();
        assert_threads_on(&pools, ["0-1", "2"], "0-2");
        kernel::threads().into_iter().for_each(|(id, ..)| kernel::set_affinity(id, &[1]));
        assert_threads_on(&pools, ["1", "1"], "1");
    });
}

#[test]
#[ignore = "needs a guest"]
fn placing_without_mbind_is_no_reason_to_leave_a_taskset() {
    child::without_numa_calls(libc::EPERM, || {
        kernel::set_affinity(0, &[0, 1]);
        let pool = pool();
        assert_one_notice(&pool, &["not bound", "other nodes"]);
        assert_eq!(pool.audit().unwrap().regions[1].placed_bytes(), 0);
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_cpu_that_comes_online_later_is_at_home_on_its_node() {
    let offline = settings::set("/sys/devices/system/cpu/cpu2/online", 0);
    let pool = pool();
    drop(offline);
    assert_eq!(workload::on_cpus(&[2], || pool.home_node().unwrap()), NodeId::new(1));
}

#[test]
#[ignore = "needs a guest"]
fn a_containers_list_of_online_cpus_misleads_nobody() {
    // lxcfs counts from 0, or lists the cpuset.
    for shown in ["0", "2"] {
        Cgroup::new(&[("cpuset.cpus", "2")]).run(|| {
            child::unshare_mounts();
            fs::write("/tmp/online", shown).unwrap();
            program::shell("mount --bind /tmp/online /sys/devices/system/cpu/online");
            let pool = workload::builder().size(MIB).placement(Placement::Strict).build().unwrap();
            assert_eq!((pool.nodes().len(), pool.home_node().unwrap()), (2, NodeId::new(1)));
            let report = program::json("doctor --json --no-matrix --pool-size 1MiB --nodes 0");
            assert_eq!(check(&report, "nodes").0, "warn");
        });
    }
}
