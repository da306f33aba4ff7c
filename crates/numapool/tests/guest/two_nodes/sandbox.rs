//! Containers, and kernels without the NUMA calls.

use numapool::{HugePages, IoEngine, NodeId, Placement};

use super::{EXPLICIT, builder};
use crate::support::{Pages, Survey, assert_one_notice, child, refusal, settings, workload};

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
