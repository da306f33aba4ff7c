//! Handing a working set from one node's threads to another's.

use std::ops::Range;
use std::time::{Duration, Instant};

use numapool::store::MemoryStore;
use numapool::{PageFile, Pool};

use super::{kernel, workload};

const PAGE: usize = 4096;
pub(crate) const FRAMES_PER_NODE: u64 = 256;
const SET: Range<u64> = 0..200;

/// A file whose every byte is known.
pub(crate) struct Ledger {
    file: PageFile,
    store: MemoryStore,
    /// How often each page was changed.
    versions: Vec<u8>,
    random: fastrand::Rng,
}

fn contents(page: u64, version: u8) -> Vec<u8> {
    [&page.to_le_bytes()[..], &[version; PAGE - 8]].concat()
}

/// A pool on `nodes`, whose background threads are running.
pub(crate) fn pool(nodes: &[u32]) -> Pool {
    let builder = workload::builder().page_size(PAGE).nodes(workload::ids(nodes.iter().copied()));
    builder.size(nodes.len() as u64 * FRAMES_PER_NODE * PAGE as u64).build().unwrap()
}

impl Ledger {
    /// Writes `pages` pages from the calling thread's node, and saves them.
    pub(crate) fn new(pool: &Pool, pages: u64) -> Self {
        let store = MemoryStore::new();
        let file = pool.attach("ledger", store.clone()).unwrap();
        file.extend(pages).unwrap();
        (0..pages)
            .for_each(|page| file.overwrite(page).unwrap().copy_from_slice(&contents(page, 0)));
        file.checkpoint().unwrap();
        Self { file, store, versions: vec![0; pages as usize], random: fastrand::Rng::with_seed(1) }
    }

    /// The percentage of `pages` that the kernel finds on `node`. Each must have all its bytes.
    pub(crate) fn percent_on(&self, pages: Range<u64>, node: u32) -> usize {
        let address = |page| {
            let guard = self.file.read(page).unwrap();
            assert!(*guard == contents(page, self.versions[page as usize]), "page {page} is wrong");
            guard.as_ptr().addr()
        };
        100 * kernel::tally(pages.clone().map(address)).get(&node).unwrap_or(&0) / pages.count()
    }

    /// Uses random `pages` from the calling thread until over 90% of them are on `node`.
    pub(crate) fn draw(&mut self, pages: Range<u64>, node: u32, writes: bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while let percent @ ..=90 = self.percent_on(pages.clone(), node) {
            assert!(Instant::now() < deadline, "only {percent}% reached node {node}");
            for _ in 0..2000 {
                let page = self.random.u64(pages.clone());
                let version = &mut self.versions[page as usize];
                if writes {
                    *version = version.wrapping_add(1);
                    self.file.write(page).unwrap()[8..].fill(*version);
                } else {
                    assert_eq!(self.file.read(page).unwrap()[PAGE - 1], *version);
                }
            }
        }
    }

    /// Checks that a checkpoint saves every change.
    pub(crate) fn assert_saved(&self) {
        use numapool::Store;
        self.file.checkpoint().unwrap();
        for (page, &version) in (0..).zip(&self.versions) {
            let mut bytes = vec![0; PAGE];
            self.store.read_at(&mut bytes, page * PAGE as u64).unwrap();
            assert!(bytes == contents(page, version), "page {page} was not saved");
        }
    }
}

/// One thread, which never misses again and never tells the pool, goes round `nodes` in a full pool.
pub(crate) fn a_working_set_follows_its_thread(nodes: &[u32], writes: bool) {
    let pool = pool(nodes);
    workload::on_node(nodes[0], || {
        let mut ledger = Ledger::new(&pool, pool.frames() as u64);
        assert_eq!(ledger.percent_on(SET, nodes[0]), 100);
        pool.reset_counters();
        for &node in nodes[1..].iter().chain(&nodes[..1]) {
            kernel::move_thread_to(node);
            ledger.draw(SET, node, writes);
            println!("node {node} has {}%", ledger.percent_on(SET, node));
        }
        let stats = pool.stats();
        assert_eq!(stats.counters.misses, 0);
        assert!(stats.nodes.iter().all(|node| node.moves >= 2 * 160), "{stats}");
        assert!(stats.nodes.iter().all(|node| node.local_hit_ratio() < Some(1.0)), "{stats}");
        ledger.assert_saved();
    });
}

/// The same thread finds its hits remote while moves are off, and its pages come once they are on.
pub(crate) fn the_switch_works_on_a_running_pool(nodes: &[u32]) {
    let pool = pool(nodes);
    workload::on_node(nodes[0], || {
        let mut ledger = Ledger::new(&pool, pool.frames() as u64);
        pool.set_moves(false);
        pool.reset_counters();
        kernel::move_thread_to(nodes[1]);
        (0..200).for_each(|_| assert_eq!(ledger.percent_on(SET, nodes[0]), 100));
        let stats = pool.stats();
        assert_eq!((stats.counters.moves, stats.nodes[1].local_hit_ratio()), (0, Some(0.0)));
        pool.set_moves(true);
        ledger.draw(SET, nodes[1], false);
    });
}

/// The tests of moves that every machine with several nodes passes.
macro_rules! handover_tests {
    ($nodes:expr) => {
        #[test]
        #[ignore = "needs a guest"]
        fn pages_follow_a_reader() {
            $crate::support::handover::a_working_set_follows_its_thread(&$nodes, false);
        }

        #[test]
        #[ignore = "needs a guest"]
        fn pages_follow_a_writer() {
            $crate::support::handover::a_working_set_follows_its_thread(&$nodes, true);
        }

        #[test]
        #[ignore = "needs a guest"]
        fn moves_are_switched_while_it_runs() {
            $crate::support::handover::the_switch_works_on_a_running_pool(&$nodes);
        }
    };
}
