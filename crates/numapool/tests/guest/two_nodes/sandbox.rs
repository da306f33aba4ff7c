//! Containers, and kernels without the NUMA calls.

use numapool::{Builder, HugePages, IoEngine, NodeId, Placement, Pool};

use super::{EXPLICIT, builder};
use crate::support::settings::{self, Cgroup};
use crate::support::{
    Pages, Survey, assert_mentions, assert_one_notice, child, program, refusal, workload,
};

fn works_without_binding(errno: i32) {
    let _reserved = settings::huge_pages([(0, 3), (1, 3)]);
    // It would move unbound pages towards the thread that surveys them.
    let _still = settings::set(settings::NUMA_BALANCING, 0);
    child::without_numa_calls(errno, || {
        refusal(&builder(), &["cannot be bound", "mbind"]);
        for (asked, pages) in [
            (EXPLICIT, Pages::Explicit),
            (HugePages::Transparent, Pages::Transparent),
            (HugePages::Off, Pages::Ordinary),
        ] {
            let pool = builder().huge_pages(asked).placement(Placement::Auto).build().unwrap();
            assert_one_notice(&pool, &["mbind", "pinned"]);
            assert_eq!(pool.io_engine(), IoEngine::Threads);
            Survey::of(&pool).assert_even_over(&[0, 1]).assert_resident().assert_pages(|_| pages);
            assert_eq!(workload::on_node(1, || pool.home_node().unwrap()), NodeId::new(1));
            let audit = pool.audit().unwrap();
            assert!(audit.regions.iter().all(|r| r.placed_bytes() == r.bytes), "{audit}");
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn the_calls_are_forbidden() {
    works_without_binding(libc::EPERM);
}

#[test]
#[ignore = "needs a guest"]
fn the_calls_are_missing() {
    works_without_binding(libc::ENOSYS);
}

#[test]
#[ignore = "needs a guest"]
fn membind_is_respected_even_where_it_cannot_be_asked_for() {
    child::under_numactl("--membind=1", || {
        child::without_numa_calls(libc::EPERM, || {
            Survey::of(&builder().build().unwrap()).assert_even_over(&[1]).assert_resident();
        });
    });
}

/// A pool that is built, resized and has run each of its threads under a filter that kills.
fn survivor(builder: Builder) -> Pool {
    child::kill_on_numa_calls();
    let pool = builder.build().unwrap();
    let size = pool.size();
    pool.resize(size / 4).and_then(|_| pool.resize(size)).unwrap();
    workload::start_every_thread(&pool);
    assert_eq!(
        (pool.stats().nodes.len(), &pool.placement().notices[..]),
        (pool.nodes().len(), &[][..])
    );
    pool
}

#[test]
#[ignore = "needs a guest"]
fn a_filter_that_kills_spares_first_touch_and_a_cpuset_of_one_node() {
    child::run(|| drop(survivor(builder().placement(Placement::FirstTouch))));
    Cgroup::new(&[("cpuset.mems", "1")]).run(|| {
        Survey::of(&survivor(builder())).assert_even_over(&[1]).assert_resident();
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_filter_that_kills_spares_membind_to_one_node() {
    child::under_numactl("--membind=1", || {
        child::run(|| {
            _ = Survey::of(&survivor(builder())).assert_even_over(&[1]).assert_resident()
        });
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_filter_that_kills_may_follow_the_pool() {
    child::run(|| {
        // Without threads, it has made no record yet.
        let pools =
            [builder(), builder().background(false)].map(|builder| builder.build().unwrap());
        child::kill_on_numa_calls();
        workload::start_every_thread(&pools[0]);
        for pool in &pools {
            let _filler = workload::fill(pool);
            assert!(pool.stats().nodes.iter().all(|node| node.placed_bytes == Some(node.bytes)));
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn doctor_outlives_a_filter_that_kills_and_names_it() {
    child::run(|| {
        child::kill_on_numa_calls();
        let report = program::json_of(&mut program::command("doctor --json --pool-size 8MiB"), 1);
        let (status, detail) = program::check(&report, "system-calls");
        assert_eq!(status, "fail");
        assert_mentions(detail, &["kills for mbind", "SystemCallErrorNumber"]);
    });
}

#[test]
#[ignore = "needs a guest"]
fn statistics_still_tell_after_a_change_of_user() {
    child::run(|| {
        // SAFETY: it takes no pointer.
        assert_eq!(unsafe { libc::setuid(65534) }, 0);
        let pool = builder().huge_pages(HugePages::Transparent).build().unwrap();
        for node in pool.stats().nodes {
            assert_eq!((node.placed_bytes, node.huge_bytes), (Some(node.bytes), Some(4 << 20)));
        }
    });
}
