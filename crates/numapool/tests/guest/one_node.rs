//! One node with two CPUs, where nothing needs binding.

use std::fs;

use numapool::{Affinity, HugePages, Placement};

use crate::support::program::{self, check};
use crate::support::{MIB, assert_mentions, child, kernel, settings, workload};

#[test]
#[ignore = "needs a guest"]
fn no_pool_makes_a_call_that_a_filter_kills_for() {
    use Placement::{Auto, FirstTouch, Interleave, Strict};
    let _reserved = settings::huge_pages([(0, 5)]);
    child::run(|| {
        child::kill_on_numa_calls();
        for placement in [Auto, Strict, Interleave, FirstTouch] {
            for pages in [HugePages::Explicit(2 * MIB), HugePages::Transparent] {
                let builder = workload::builder().size(8 * MIB).page_size(64 << 10);
                let pool = builder.placement(placement).huge_pages(pages).build().unwrap();
                workload::start_every_thread(&pool);
                let node = &pool.stats().nodes[0];
                assert!(
                    placement == FirstTouch || node.placed_bytes == Some(node.bytes),
                    "{node:?}"
                );
                assert_eq!(pool.placement().notices, []);
            }
        }
        let report = program::json("doctor --json --pool-size 8MiB");
        let (status, detail) = check(&report, "system-calls");
        assert_eq!((status, check(&report, "latency").0), ("ok", "ok"));
        assert_mentions(detail, &["kills for mbind"]);
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_pinned_thread_does_not_pass_its_cpu_on_to_the_pool() {
    let seen = workload::on_cpus(&[1], || {
        workload::start_every_thread(&workload::builder().size(MIB).build().unwrap())
    });
    assert!(seen.len() == 3 && seen.iter().all(|(_, cpus)| cpus == "0-1"), "{seen:?}");
}

#[test]
#[ignore = "needs a guest"]
fn statistics_read_nothing_about_other_mappings() {
    let pool = workload::builder().size(8 * MIB).build().unwrap();
    let _file = workload::file(&pool, 1, Affinity::Auto);
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let cost = || {
        let (before, node) = (bytes_read(), pool.stats().nodes.remove(0));
        assert_eq!((node.placed_bytes, node.huge_bytes), (Some(node.bytes), Some(8 * MIB)));
        bytes_read() - before
    };
    let alone = cost();
    // Shared mappings never merge, so each would be a line to read.
    (0..1000).for_each(|_| _ = kernel::map(kernel::BASE_PAGE, libc::MAP_SHARED));
    assert!(cost() < alone + 1000);
}
