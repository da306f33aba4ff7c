//! Nodes get their memory back, and growth puts it in place again or fails cleanly.

use std::fs;

use numapool::{Affinity, Builder, ErrorKind, HugePages, NodeId, Placement, Pool};

use super::EXPLICIT;
use crate::support::kernel::{self, HUGE_PAGE, Mapping};
use crate::support::settings::{self, Cgroup};
use crate::support::{MIB, assert_mentions, child, program, workload};

const PAGE: u64 = 128 << 10;
const KINDS: [HugePages; 3] = [EXPLICIT, HugePages::Transparent, HugePages::Off];
/// A node's metadata, and the rounding of its partitions.
const SLACK: u64 = 4 * MIB;

fn builder(size: u64, huge_pages: HugePages) -> Builder {
    let builder = workload::builder().size(size).page_size(PAGE as usize).background(false);
    builder.placement(Placement::Strict).huge_pages(huge_pages)
}

/// The mappings that have the pool's frames and their metadata.
fn mappings_of(pool: &Pool, node: usize) -> Vec<Mapping> {
    let addresses = pool.audit().unwrap().regions[node].addresses.clone();
    let is_ours =
        |it: &Mapping| addresses.contains(&it.addresses.start) && it.flags.contains(" wr");
    kernel::mappings().into_iter().filter(is_ours).collect()
}

/// By the kernel, each node holds its `sizes` and little more, all of it present and in pages of the
/// kind asked for. That is before any frame is used. Then each one is, and a little beyond it read.
#[track_caller]
fn assert_holds(pool: &Pool, sizes: [u64; 2], huge_pages: HugePages) -> Vec<Mapping> {
    let mut all = Vec::new();
    for (node, size) in sizes.into_iter().enumerate() {
        let mappings = mappings_of(pool, node);
        let mapped: usize = mappings.iter().map(|it| it.addresses.len()).sum();
        assert!((size..=size + SLACK).contains(&(mapped as u64)), "{size}: {mappings:x?}");
        for it in &mappings {
            let len = it.addresses.len();
            assert_eq!(it.bytes_on, [(node as u32, len)].into(), "{it:x?}");
            assert!(it.flags.contains(" dc") && it.flags.contains(" dd"), "{it:x?}");
            let transparent =
                if huge_pages == HugePages::Transparent { len / HUGE_PAGE } else { 0 };
            assert_eq!(it.transparent_bytes, transparent * HUGE_PAGE, "{it:x?}");
            assert_eq!(it.page_size == HUGE_PAGE, huge_pages == EXPLICIT, "{it:x?}");
        }
        all.extend(mappings);
    }
    let file = workload::fill(pool);
    let frames = workload::read(&file, 0..file.pages());
    frames
        .iter()
        .for_each(|frame| _ = kernel::words_at(frame + PAGE as usize..frame + PAGE as usize + 256));
    let counts = sizes.map(|size| (size / PAGE) as usize);
    assert_eq!(kernel::tally(frames), [(0, counts[0]), (1, counts[1])].into());
    all
}

#[track_caller]
fn assert_bound(pool: &Pool, sizes: [u64; 2], huge_pages: HugePages) {
    for it in assert_holds(pool, sizes, huge_pages) {
        assert_eq!(it.policy, format!("bind:{}", it.bytes_on.keys().next().unwrap()));
    }
}

#[track_caller]
fn refused(pool: &Pool, size: u64, facts: &[&str]) -> String {
    let before = pool.size();
    let error = pool.resize(size).unwrap_err();
    assert_eq!((error.kind(), pool.size()), (ErrorKind::Memory, before), "{error}");
    assert_mentions(&error.to_string(), facts);
    error.to_string()
}

#[test]
#[ignore = "needs a guest"]
fn nodes_get_their_memory_back_and_regrown_memory_is_in_place() {
    let _reserved = settings::huge_pages([(0, 40), (1, 40)]);
    let _mode = settings::set(settings::THP_MODE, "madvise");
    // Freed pages wait on a list of their CPU, where no count of free memory has them.
    let _short_lists = settings::set("/proc/sys/vm/percpu_pagelist_high_fraction", 1_000_000);
    for huge_pages in KINDS {
        let free =
            |node| kernel::free_bytes(node) + kernel::free_huge_pages(node) * HUGE_PAGE as u64;
        // One pool that starts at its most, and one that does not.
        for start in [128 * MIB, 32 * MIB] {
            let pool = builder(start, huge_pages).max_size(128 * MIB).build().unwrap();
            assert_bound(&pool, [start / 2; 2], huge_pages);
            workload::on_node(0, || pool.resize(128 * MIB)).unwrap();
            let (_full, before) = (workload::fill(&pool), [0, 1].map(free));
            pool.resize(32 * MIB).unwrap();
            let gained = [0, 1].map(|node| free(node).saturating_sub(before[node as usize]));
            assert!(gained.iter().all(|&it| it >= 48 * MIB - SLACK), "{huge_pages}: {gained:?}");
            let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
            assert_mentions(&meminfo.replace(' ', ""), &["HugePages_Rsvd:0\n"]);
            drop(_full);
            assert_bound(&pool, [16 * MIB; 2], huge_pages);
            let sizes = workload::ids(0..2).zip([8 * MIB, 64 * MIB]);
            workload::on_node(0, || pool.resize_nodes(sizes)).unwrap();
            assert_bound(&pool, [8 * MIB, 64 * MIB], huge_pages);
        }
    }
    assert_eq!([0, 1].map(kernel::free_huge_pages), [40, 40]);
}

#[test]
#[ignore = "needs a guest"]
fn growth_onto_a_node_whose_huge_pages_have_gone_fails_cleanly() {
    let _reserved = settings::huge_pages([(0, 20), (1, 20)]);
    child::run(|| {
        let pool = builder(64 * MIB, EXPLICIT).build().unwrap();
        pool.resize(16 * MIB).unwrap();
        let _rival = builder(24 * MIB, EXPLICIT).nodes([NodeId::new(1)]).build().unwrap();
        let free = [0, 1].map(kernel::free_huge_pages);
        let message =
            refused(&pool, 64 * MIB, &["node 1 has", "free huge page", "node1/hugepages"]);
        assert_eq!([0, 1].map(kernel::free_huge_pages), free);
        assert_bound(&pool, [8 * MIB; 2], EXPLICIT);
        program::follow_advice(&message);

        // The nodes now have them free, and another mapping has a claim on some.
        let free = [0, 1].map(kernel::free_huge_pages);
        let claim = kernel::map(8 * HUGE_PAGE, libc::MAP_PRIVATE | libc::MAP_HUGETLB);
        refused(&pool, 64 * MIB, &["another mapping"]);
        assert_eq!([0, 1].map(kernel::free_huge_pages), free);
        // SAFETY: the mapping is this test's own.
        assert_eq!(unsafe { libc::munmap(claim, 8 * HUGE_PAGE) }, 0);
        pool.resize(64 * MIB).unwrap();
        assert_bound(&pool, [32 * MIB; 2], EXPLICIT);
    });
}

#[test]
#[ignore = "needs a guest"]
fn growth_onto_a_node_that_has_filled_up_fails_cleanly() {
    let _mode = settings::set(settings::THP_MODE, "madvise");
    child::run(|| {
        let kind = HugePages::Transparent;
        let pool = builder(16 * MIB, kind).max_size(320 * MIB).build().unwrap();
        // The kernel can find some tens of MiB beyond those that it calls free.
        let rival = builder(kernel::free_bytes(1) - 64 * MIB, kind).nodes([NodeId::new(1)]);
        let rival = rival.build().unwrap();
        refused(&pool, 320 * MIB, &["node 1 has room for"]);
        assert_bound(&pool, [8 * MIB; 2], kind);

        // A mock of a node that fills up after its room was read.
        child::unshare_mounts();
        let meminfo = "/sys/devices/system/node/node1/meminfo";
        program::shell(&format!(
            "sed -E 's/MemFree:.*/MemFree: 400000 kB/' {meminfo} >/tmp/roomy && mount --bind /tmp/roomy {meminfo}"
        ));
        refused(&pool, 320 * MIB, &["node 1 has no room"]);
        assert_bound(&pool, [8 * MIB; 2], kind);
        drop(rival);
        pool.resize(64 * MIB).unwrap();
        assert_bound(&pool, [32 * MIB; 2], kind);
    });
}

#[test]
#[ignore = "needs a guest"]
fn growth_keeps_within_a_cgroup() {
    let _reserved = settings::huge_pages([(0, 20), (1, 20)]);
    for (file, huge_pages) in [("memory.max", HugePages::Off), ("hugetlb.2MB.max", EXPLICIT)] {
        Cgroup::new(&[(file, "40M")]).run(|| {
            let pool = builder(16 * MIB, huge_pages).max_size(1024 * MIB).build().unwrap();
            let sizes = (18..64).step_by(2).map(|size| size * MIB);
            let reached = sizes.take_while(|&size| pool.resize(size).is_ok()).last().unwrap();
            drop(workload::fill(&pool));
            assert!(reached >= 24 * MIB, "{reached}");
            program::follow_advice(&refused(&pool, 64 * MIB, &[file, "room for"]));
            pool.resize(64 * MIB).unwrap();
            drop(workload::fill(&pool));
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn locked_and_unbindable_memory_is_resized_too() {
    let _mode = settings::set(settings::THP_MODE, "madvise");
    let _still = settings::set(settings::NUMA_BALANCING, 0);
    let kind = HugePages::Transparent;
    child::run(|| {
        // SAFETY: it takes no pointer.
        assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
        kernel::move_thread_to(0);
        let pool = builder(16 * MIB, kind).max_size(256 * MIB).build().unwrap();
        [64, 16, 32].into_iter().try_for_each(|size| pool.resize(size * MIB)).unwrap();
        assert!(assert_holds(&pool, [16 * MIB; 2], kind).iter().all(|it| it.flags.contains(" lo")));
    });
    child::without_numa_calls(libc::EPERM, || {
        let pool = builder(16 * MIB, kind).placement(Placement::Auto).max_size(256 * MIB);
        let pool = pool.build().unwrap();
        workload::on_node(0, || pool.resize(32 * MIB)).unwrap();
        for node in 0..2 {
            let on_node = |it: &Mapping| it.bytes_on == [(node as u32, it.addresses.len())].into();
            assert!(mappings_of(&pool, node).iter().all(on_node));
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn the_hot_pages_of_a_node_that_shrinks_go_to_another_unless_they_are_tied_to_it() {
    for (affinity, kept) in [(Affinity::Balanced, 64), (Affinity::Node(NodeId::new(1)), 8)] {
        let pool = builder(16 * MIB, HugePages::Off).build().unwrap();
        let file = workload::file(&pool, 64, affinity);
        workload::on_node(1, || {
            (0..3).for_each(|_| assert_eq!(workload::nodes_read(&file, 0..64), [1]))
        });
        pool.resize_nodes([(NodeId::new(1), MIB)]).unwrap();
        assert_eq!(file.resident_pages().len(), kept);
        workload::read(&file, file.resident_pages());
    }
}
