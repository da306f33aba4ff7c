//! Threads: their records, their homes, and the pool's own.

use std::collections::BTreeSet;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use numapool::{Affinity, NodeId, PageFile, Pool};

use super::{FRAMES, FRAMES_PER_NODE, NODES, builder};
use crate::support::{kernel, workload};

/// The nodes where the pool keeps a count of hits that stands at `count`. Its word's lowest byte is no part of it.
fn nodes_counting(count: u64) -> Vec<u32> {
    let mut addresses = Vec::new();
    for mapping in kernel::mappings_under("prefer") {
        let words = mapping.addresses.clone().step_by(8).zip(kernel::words_at(mapping.addresses));
        addresses.extend(words.filter(|&(_, word)| word >> 8 == count).map(|(address, _)| address));
    }
    workload::distinct_nodes(addresses)
}

/// The threads that have a record on `node`, and all its records.
fn records(pool: &Pool, node: u32) -> (usize, usize) {
    let stats = &pool.stats().nodes[node as usize];
    (stats.workers, stats.worker_records)
}

fn hit(file: &PageFile, times: u64) {
    workload::read(file, (0..times).map(|_| 0));
}

#[test]
#[ignore = "needs a guest"]
fn a_threads_record_is_on_its_node_and_follows_it() {
    let pool = builder().background(false).build().unwrap();
    let file = workload::file(&pool, 1000, Affinity::Balanced);
    workload::on_node(0, || drop(file.read(0).unwrap()));
    // Each thread leaves a count of hits that no other does.
    for node in NODES {
        let hits = 331 + 2 * u64::from(node);
        workload::on_node(node, || hit(&file, hits));
        assert_eq!(nodes_counting(hits), [node]);
    }
    workload::on_node(1, || {
        workload::read(&file, [1]);
        kernel::move_thread_to(2);
        workload::read(&file, 2..130);
        assert_eq!([1, 2].map(|node| records(&pool, node)), [(0, 1), (1, 1)]);
        hit(&file, 100);
    });
    assert_eq!(nodes_counting(335 + 100), [2]);
}

#[test]
#[ignore = "needs a guest"]
fn records_are_reused() {
    const CROWD: usize = 20;
    let pool = builder().background(false).build().unwrap();
    let file = workload::on_node(0, || workload::file(&pool, 1, Affinity::Balanced));
    for _ in 0..3 {
        let all_there = Barrier::new(CROWD);
        let visit = || {
            hit(&file, 1);
            all_there.wait();
        };
        // New threads inherit the affinity.
        workload::on_node(3, || {
            thread::scope(|scope| {
                let threads: Vec<_> = (0..CROWD).map(|_| scope.spawn(visit)).collect();
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            });
        });
        assert_eq!(records(&pool, 3), (0, CROWD));
    }
    let chunks = kernel::mappings_under("prefer:3");
    assert!((1..=2).contains(&chunks.len()), "{chunks:x?}");
    assert!(chunks.iter().all(|chunk| chunk.bytes_on.keys().eq(&[3])), "{chunks:x?}");
}

/// Moves a thread from node to node, each time at another point between its look-ups.
/// `load` brings in `pages` and gives their addresses.
fn follows_a_migration(hold_a_guard: bool, load: fn(&PageFile, u64, u64) -> Vec<usize>) {
    // Large enough to read over 128 pages ahead, and to keep empty frames on every node.
    let pool = builder().size(8 * FRAMES * 4096).build().unwrap();
    let hot = workload::file(&pool, 1, Affinity::Balanced);
    let file = workload::file(&pool, 1 << 20, Affinity::Balanced);
    workload::on_node(0, || {
        // So many reads make the page reader-biased: its guard is noted in the thread's record.
        hit(&hot, 300);
        let _guard = hold_a_guard.then(|| hot.read(0).unwrap());
        for (turn, node) in (0..).zip([1, 3, 2, 0]) {
            kernel::move_thread_to(node);
            let mut addresses = load(&file, 1000 * turn, 128 + 23 + 17 * turn);
            assert_eq!(workload::distinct_nodes(addresses.split_off(128)), [node]);
            assert_eq!(pool.home_node().unwrap(), NodeId::new(node));
        }
    });
}

fn one_by_one(file: &PageFile, first: u64, count: u64) -> Vec<usize> {
    workload::read(file, first..first + count)
}

#[test]
#[ignore = "needs a guest"]
fn a_migrated_thread_has_its_new_home_within_128_allocations() {
    follows_a_migration(false, one_by_one);
}

#[test]
#[ignore = "needs a guest"]
fn a_migrated_thread_has_it_while_it_holds_a_guard() {
    follows_a_migration(true, one_by_one);
}

#[test]
#[ignore = "needs a guest"]
fn a_migrated_thread_has_it_while_it_scans() {
    follows_a_migration(false, |file, first, count| {
        super::bulk::drain(file.scan(first..first + count).ring(false), first)
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_migrated_thread_has_it_within_one_long_batch() {
    follows_a_migration(false, |file, first, count| {
        let (pages, mut addresses) =
            (Vec::from_iter(first..first + count), vec![0; count as usize]);
        let note =
            |index, bytes: &[u8]| addresses[index] = workload::address_of(bytes, pages[index]);
        file.read_batch(&pages, note).unwrap();
        addresses
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_migrated_thread_has_it_within_one_long_prefetch() {
    follows_a_migration(false, |file, first, count| {
        file.prefetch(first..first + count);
        one_by_one(file, first, count)
    });
}

#[test]
#[ignore = "needs a guest"]
fn each_writer_runs_on_its_node_and_writes_that_nodes_pages() {
    const SPAN: u64 = 1 << 30;
    let pool = builder().writer_delay(Duration::from_millis(10)).build().unwrap();
    // A writer works through its node's I/O threads. Their name, where they ran, and the node whose thread loaded the page.
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let log = seen.clone();
    let file = workload::watched_file(&pool, 4 * SPAN, Affinity::Local, move |transfer| {
        let name = thread::current().name().unwrap_or_default().to_owned();
        if transfer.is_write && name.starts_with("numapool-io") {
            let write = (name, kernel::current_node(), (transfer.page / SPAN) as u32);
            log.lock().unwrap().insert(write);
        }
    });
    let expected = NODES.map(|node| (format!("numapool-io{node}"), node, node));
    let deadline = Instant::now() + Duration::from_secs(90);
    for (node, wanted) in NODES.into_iter().zip(&expected) {
        workload::on_node(node, || {
            let mut pages = u64::from(node) * SPAN..;
            while !seen.lock().unwrap().iter().any(|write| write.0 == wanted.0) {
                assert!(Instant::now() < deadline, "{} wrote nothing", wanted.0);
                for page in pages.by_ref().take(FRAMES_PER_NODE as usize / 4) {
                    file.write(page).unwrap()[8] = 1;
                }
                thread::sleep(Duration::from_millis(20));
            }
        });
    }
    assert_eq!(*seen.lock().unwrap(), expected.into());
    assert!(pool.counters().writer_writes > 0);
}
