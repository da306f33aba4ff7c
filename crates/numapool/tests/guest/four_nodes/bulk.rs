//! Rings, affinities and prewarming.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use numapool::{Affinity, IoEngine, NodeId, PageFile, Pool, RingKind, Scan};

use super::{FRAMES, FRAMES_PER_NODE, NODES, builder, pool_weighted_to};
use crate::support::kernel;
use crate::support::workload::{self, address_of, distinct_nodes, nodes_read, on_node};

/// The address of each page of a scan over the pages from `first` on.
pub(super) fn drain(mut scan: Scan<'_, impl Iterator<Item = u64>>, first: u64) -> Vec<usize> {
    (first..).map_while(|page| Some(address_of(&scan.next_page().unwrap()?, page))).collect()
}

/// A file that notes, for each read, where its thread ran and the address that it filled.
fn traced_file(pool: &Pool) -> (PageFile, impl Fn() -> Vec<u32> + use<>) {
    let reads = Arc::new(Mutex::new(Vec::new()));
    let log = reads.clone();
    let file = workload::watched_file(pool, FRAMES, Affinity::Auto, move |transfer| {
        log.lock().unwrap().push((kernel::current_node(), transfer.address));
    });
    // Attaching samples the store, into a buffer that is no frame.
    reads.lock().unwrap().clear();
    let nodes_that_read_their_own_frames = move || {
        let (ran_on, addresses): (Vec<_>, Vec<_>) = reads.lock().unwrap().drain(..).unzip();
        assert_eq!(ran_on, kernel::nodes_at(addresses.clone()), "a thread filled a remote frame");
        distinct_nodes(addresses)
    };
    (file, nodes_that_read_their_own_frames)
}

#[test]
#[ignore = "needs a guest"]
fn rings_are_on_the_threads_node_whatever_the_weights_say() {
    let (pool, mut files) = pool_weighted_to(0);
    for (node, kind) in [(1, RingKind::BulkRead), (2, RingKind::BulkWrite), (3, RingKind::Vacuum)] {
        let file = workload::file(&pool, 300, Affinity::Balanced);
        let addresses: Vec<_> = on_node(node, || {
            let mut ring = pool.ring(kind);
            let visit = |page| match kind {
                RingKind::BulkRead => address_of(&ring.read(&file, page).unwrap(), page),
                RingKind::BulkWrite => ring.overwrite(&file, page).unwrap().as_ptr().addr(),
                _ => address_of(&ring.write(&file, page).unwrap(), page),
            };
            (0..file.pages()).map(visit).collect()
        });
        assert!(BTreeSet::from_iter(&addresses).len() as u64 <= FRAMES / 8, "{kind:?}");
        assert_eq!(distinct_nodes(addresses), [node], "{kind:?}");
        files.push(file);
    }
}

#[test]
#[ignore = "needs a guest"]
fn a_large_scan_takes_a_ring_at_home() {
    let (pool, _files) = pool_weighted_to(0);
    let file = workload::file(&pool, FRAMES, Affinity::Auto);
    let addresses = on_node(2, || drain(file.scan(0..FRAMES), 0));
    assert!(BTreeSet::from_iter(&addresses).len() as u64 <= FRAMES / 8);
    assert_eq!(kernel::tally(addresses), [(2, FRAMES as usize)].into());
}

#[test]
#[ignore = "needs a guest"]
fn files_and_streams_get_the_affinity_that_they_ask_for() {
    let (pool, mut files) = pool_weighted_to(0);
    for (affinity, nodes) in [
        (Affinity::Local, &[2][..]),
        (Affinity::Node(NodeId::new(1)), &[1]),
        (Affinity::Spread, &NODES),
        (Affinity::Balanced, &[0]),
    ] {
        let file = workload::file(&pool, 200, affinity);
        // A stream's own affinity goes before its file's.
        let other = workload::file(&pool, 200, Affinity::Node(NodeId::new(3)));
        let scan = || drain(other.scan(0..200).affinity(affinity).unwrap(), 0);
        for addresses in [on_node(2, || workload::read(&file, 0..200)), on_node(2, scan)] {
            // A thread spends its weights in runs.
            workload::assert_even(&kernel::tally(addresses), nodes, 20);
        }
        files.extend([file, other]);
    }
}

#[test]
#[ignore = "needs a guest"]
fn a_file_stays_home_while_one_node_uses_it_and_it_fits() {
    let (pool, _files) = pool_weighted_to(0);
    // The files that filled the pool count against their node's room until they are forgotten.
    (0..100).for_each(|_| pool.step_balancer());
    // Lets the pool notice `users`, and gives the nodes that the first of them then loads to.
    let after_use_by = |users: &[u32], file: &PageFile, first: u64| {
        for (page, &node) in (first..).zip(users) {
            on_node(node, || workload::read(file, [page]));
        }
        pool.step_balancer();
        on_node(users[0], || nodes_read(file, first + 10..first + 40))
    };
    let small = workload::file(&pool, FRAMES_PER_NODE / 2, Affinity::Auto);
    assert_eq!(after_use_by(&[2], &small, 0), [2]);
    assert_eq!(after_use_by(&[2, 1], &small, 40), [0], "a shared file follows the weights");
    let large = workload::file(&pool, 2 * FRAMES_PER_NODE, Affinity::Auto);
    assert_eq!(after_use_by(&[1], &large, 0), [0], "and so does one that does not fit");
}

#[test]
#[ignore = "needs a guest"]
fn prewarming_has_each_node_load_its_own_share() {
    let pool = builder().build().unwrap();
    let (file, loaders) = traced_file(&pool);
    assert_eq!(on_node(1, || file.prewarm(0..640).unwrap()), 640);
    assert_eq!(loaders(), NODES);
    workload::assert_even(&kernel::tally(workload::read(&file, 0..640)), &NODES, 0);
    assert_eq!(pool.counters().misses, 640);

    // A warm restart spreads the same pages again.
    let (saved, restarted) = (file.resident_pages(), builder().build().unwrap());
    let (file, loaders) = traced_file(&restarted);
    file.prewarm(saved.iter().copied()).unwrap();
    assert_eq!((loaders(), file.resident_pages()), (NODES.to_vec(), saved));
}

#[test]
#[ignore = "needs a guest"]
fn io_threads_run_on_their_frames_node() {
    let pool = builder().io_engine(IoEngine::Threads).build().unwrap();
    let (file, loaders) = traced_file(&pool);
    for node in NODES {
        let (first, there) = (100 * u64::from(node), Affinity::Node(NodeId::new(node)));
        on_node(0, || drain(file.scan(first..first + 100).affinity(there).unwrap(), first));
        assert_eq!(loaders(), [node]);
    }
}
