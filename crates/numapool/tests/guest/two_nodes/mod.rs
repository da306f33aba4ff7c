//! Kinds of pages, shortages and sandboxes.

mod compaction;
mod full_disk;
mod locked;
mod residence;
mod resize;
mod sandbox;
mod shortage;

use std::io::{self, Read};

use numapool::{Affinity, Builder, HugePages, Placement};

use crate::support::kernel::{self, BASE_PAGE, HUGE_PAGE};
use crate::support::{MIB, Machine, Pages, Survey, child, settings, workload};

const EXPLICIT: HugePages = HugePages::Explicit(HUGE_PAGE as u64);

/// A strict pool that needs three huge pages on each node.
fn builder() -> Builder {
    Machine::usual(0..2).builder()
}

placement_tests!(Machine::usual(0..2));
handover_tests!([0, 1]);

#[test]
#[ignore = "needs a guest"]
fn auto_takes_the_best_pages_to_be_had() {
    let gets = |pages| {
        let pool = builder().placement(Placement::Auto).build().unwrap();
        assert_eq!(pool.placement().notices, []);
        Survey::of(&pool).assert_bound().assert_pages(|_| pages);
    };
    let _off = settings::set(settings::THP_MODE, "never");
    gets(Pages::Ordinary);
    let _on = settings::set(settings::THP_MODE, "madvise");
    gets(Pages::Transparent);
    let _reserved = settings::huge_pages([(0, 3), (1, 3)]);
    gets(Pages::Explicit);
}

#[test]
#[ignore = "needs a guest"]
fn plentiful_huge_pages_are_taken_evenly_and_given_back() {
    let _reserved = settings::huge_pages([(0, 20), (1, 20)]);
    // Unbound pages would all land beside the thread that builds the pool.
    let pool = workload::on_node(0, || builder().build().unwrap());
    Survey::of(&pool).assert_even_over(&[0, 1]).assert_bound().assert_pages(|_| Pages::Explicit);
    assert_eq!([0, 1].map(kernel::free_huge_pages), [17, 17]);
    drop(pool);
    assert_eq!([0, 1].map(kernel::free_huge_pages), [20, 20]);
}

#[test]
#[ignore = "needs a guest"]
fn the_mappings_survive_a_fork() {
    // There is no spare page to copy into.
    let _reserved = settings::huge_pages([(0, 3), (1, 3)]);
    let kinds = [(EXPLICIT, Pages::Explicit), (HugePages::Transparent, Pages::Transparent)];
    for (asked, pages) in kinds {
        let pool = builder().huge_pages(asked).build().unwrap();
        let (mut from_parent, to_child) = io::pipe().unwrap();
        let mut to_child = Some(to_child);
        let pid = child::start(|| {
            drop(to_child.take());
            assert!(kernel::mappings_under("bind").is_empty(), "the child shares the frames");
            assert_eq!(from_parent.read(&mut [0]).unwrap(), 0);
        });
        // This writes to every frame while the child lives.
        Survey::of(&pool).assert_bound().assert_pages(|_| pages);
        drop(to_child);
        child::wait_for(pid);
    }
}

#[test]
#[ignore = "needs a guest"]
fn the_interleave_baseline_alternates_every_share() {
    let builder = builder().placement(Placement::Interleave).huge_pages(HugePages::Off);
    let pool = builder.build().unwrap();
    for share in Survey::of(&pool).0.values() {
        assert_eq!(share.mapping.policy, "interleave:0-1");
        workload::assert_even(&share.mapping.bytes_on, &[0, 1], BASE_PAGE);
    }
}

#[test]
#[ignore = "needs a guest"]
fn the_first_touch_baseline_lands_beside_its_first_user() {
    let _still = settings::set(settings::NUMA_BALANCING, 0);
    let builder = workload::builder().size(MIB).placement(Placement::FirstTouch);
    let pool = workload::on_node(0, || builder.huge_pages(HugePages::Off).build().unwrap());
    let file = workload::file(&pool, 128, Affinity::Balanced);
    assert_eq!(workload::on_node(1, || workload::nodes_read(&file, 0..128)), [1]);
}
