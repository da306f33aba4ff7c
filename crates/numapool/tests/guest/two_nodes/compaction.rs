//! A page that compaction is moving within its node is still in place.

use std::{fs, thread};

use numapool::{HugePages, NodeId, Placement, Pool};

use crate::support::kernel::{self, BASE_PAGE};
use crate::support::{Ballast, MIB, workload};

/// A pool whose pages lie scattered over node 1, so that compaction will move most of them.
fn scattered_pool() -> Pool {
    const HOLE: usize = 16 * BASE_PAGE;
    kernel::move_thread_to(1);
    let ballast = Ballast::fill(1, 64 * MIB);
    // The kernel hands out its smallest free blocks first.
    let holes = (ballast.addresses.start..ballast.addresses.end - HOLE).step_by(16 * HOLE);
    holes.for_each(|at| ballast.free(at..at + HOLE));
    let builder = workload::builder().size(16 * MIB).page_size(64 << 10).background(false);
    let builder = builder.nodes([NodeId::new(1)]).placement(Placement::Strict);
    builder.huge_pages(HugePages::Off).build().unwrap()
}

fn migrated_bytes() -> u64 {
    let counters = fs::read_to_string("/proc/vmstat").unwrap();
    let pages = counters.lines().find_map(|line| line.strip_prefix("pgmigrate_success "));
    pages.unwrap().parse::<u64>().unwrap() * BASE_PAGE as u64
}

/// Calls `look` again and again, until compaction has moved a pool's worth of pages meanwhile.
fn during_compaction(look: impl Fn(&Pool)) {
    let mut moved = 0;
    let has_moved_enough = (0..8).any(|_| {
        let (pool, before) = (scattered_pool(), migrated_bytes());
        kernel::move_thread_to(0);
        thread::scope(|scope| {
            let compactor = scope.spawn(|| {
                kernel::move_thread_to(1);
                fs::write("/sys/devices/system/node/node1/compact", "1").unwrap();
            });
            while !compactor.is_finished() {
                look(&pool);
            }
        });
        moved += migrated_bytes() - before;
        moved >= 16 * MIB
    });
    assert!(has_moved_enough, "compaction moved only {moved} bytes");
}

#[test]
#[ignore = "needs a guest"]
fn an_audit_counts_moving_pages() {
    during_compaction(|pool| {
        let audit = pool.audit().unwrap();
        assert!(audit.regions.iter().all(|it| it.placed_bytes() == it.bytes), "{audit}");
    });
}

#[test]
#[ignore = "needs a guest"]
fn statistics_count_moving_pages() {
    during_compaction(|pool| {
        let node = &pool.stats().nodes[0];
        assert_eq!(node.placed_bytes, Some(node.bytes));
    });
}

/// Compaction can start by itself during any other test.
#[test]
#[ignore = "needs a guest"]
fn the_checks_of_these_tests_find_moving_pages() {
    during_compaction(|_| {
        let [share] = &kernel::mappings_under("bind")[..] else { panic!("not one mapping") };
        assert_eq!(share.bytes_on, [(1, share.addresses.len())].into());
    });
    during_compaction(|_| {
        assert!(kernel::mappings_under("bind")[0].page_nodes().iter().all(|&node| node == 1));
    });
}
