//! A load that is dropped halfway leaves nothing behind.
#![cfg(not(loom))]

use std::sync::Arc;

use numapool_cache::{Cache, FileSettings, Memory, NodeRank, Settings};
use numapool_store::{Engine, FaultDisk, Store, Transfer};

struct DropsEveryTransfer;

impl Engine for DropsEveryTransfer {
    fn submit(&self, _: NodeRank, _: Box<dyn Transfer>) {}
}

#[test]
fn its_pages_are_unmapped_and_its_frames_serve_others() {
    let (node, store) = (NodeRank::new(0), FaultDisk::new(1).open("table"));
    (0..64).for_each(|page| _ = store.write_at(&[page; 512], u64::from(page) * 512).unwrap());
    let settings = Settings::new(512).engine(Arc::new(DropsEveryTransfer));
    let cache = Cache::new(settings, Memory::heap(&[(node, 16)], vec![vec![10]])).unwrap();
    let (worker, file) =
        (cache.worker(node).unwrap(), cache.open("table", store, FileSettings::default()).unwrap());

    (0..32).for_each(|run| file.prefetch(&worker, 2 * run..2 * run + 2));
    assert_eq!((worker.allocations(), file.resident_pages()), (64, vec![]));
    let guards: Vec<_> = (0..16).map(|page| file.read(&worker, page).unwrap()).collect();
    assert!(guards.iter().all(|guard| u64::from(guard[0]) == guard.page()));
}
