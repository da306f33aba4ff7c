//! Workers in the wrong hands.
#![cfg(not(loom))]

use numapool_cache::{Cache, FileSettings, Memory, Settings};
use numapool_ids::NodeRank;
use numapool_store::MemoryStore;

#[test]
fn a_worker_of_a_larger_cache_loads_pages_in_a_smaller_one() {
    const PAGES: u64 = 20_000;
    let (first, second) = (NodeRank::new(0), NodeRank::new(1));
    let large = Memory::heap(&[(first, 4096), (second, 4096)], vec![vec![10, 21], vec![21, 10]]);
    let small = Memory::heap(&[(first, 16)], vec![vec![10]]);
    let caches = [large, small].map(|memory| Cache::new(Settings::new(512), memory).unwrap());
    let worker = caches[0].worker(second).unwrap();
    for cache in &caches {
        let store = MemoryStore::with_size(PAGES * 512);
        let file = cache.open("toy", store, FileSettings::default()).unwrap();
        (0..PAGES).for_each(|page| file.write(&worker, page).unwrap()[0] = page as u8);
        (0..PAGES).for_each(|page| assert_eq!(file.read(&worker, page).unwrap()[0], page as u8));
    }
}
