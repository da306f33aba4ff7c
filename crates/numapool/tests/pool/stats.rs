//! Statistics, and steering by hand.

use numapool::store::MemoryStore;
use numapool::{Counters, ErrorKind, PartitionStats, Policy};

use crate::support::*;

#[test]
fn a_snapshot_adds_up() {
    let pool = small(50).build().unwrap();
    let (file, _) = numbered(&pool, 30);
    (0..30).for_each(|page| drop(file.read(page)));
    (0..7).for_each(|page| file.write(page).unwrap()[9] = 1);
    let _pins = [file.pin(0).unwrap(), file.pin(20).unwrap()];

    let stats = pool.stats();
    let total = |count: fn(&PartitionStats) -> u64| stats.partitions.iter().map(count).sum::<u64>();
    assert_eq!((stats.counters.hits, stats.counters.misses, stats.files[0].resident), (9, 30, 30));
    assert_eq!(
        [total(|p| p.frames), total(|p| p.empty), total(|p| p.requested), total(|p| p.served)],
        [50, 20, 30, 30]
    );
    assert_eq!([total(|p| p.dirty.iter().sum()), total(|p| p.pinned.iter().sum())], [7, 2]);
    assert!(
        stats
            .partitions
            .windows(2)
            .all(|pair| pair[0].first_frame + pair[0].frames == pair[1].first_frame)
    );
    assert!(stats.partitions.iter().all(|p| (p.weights.iter().sum::<f64>() - 100.0).abs() < 0.5));
}

#[test]
fn a_reset_clears_the_counters_and_nothing_else() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 100);
    (0..300).for_each(|turn| file.write(turn / 3).unwrap()[9] = 1);
    let hands = || pool.stats().partitions.iter().map(|p| (p.hand, p.passes)).collect::<Vec<_>>();
    let before = hands();
    pool.reset_counters();
    assert_eq!((pool.counters(), hands()), (Counters::default(), before));
    drop(file.read(0));
    assert_eq!(pool.stats().partitions.iter().map(|p| p.served).sum::<u64>(), 1);
}

#[test]
fn weights_set_by_hand_are_spent_and_the_policy_can_change() {
    let pool = small(400).partitions(4).recalculation(false).build().unwrap();
    let (file, _) = numbered(&pool, 2400);
    (0..400).for_each(|page| drop(file.read(page)));
    (0..4).for_each(|partition| pool.set_weights(partition, &[50, 0, 20, 30]).unwrap());
    pool.step_balancer();
    pool.reset_counters();
    (400..2400).for_each(|page| drop(file.read(page)));
    for (partition, share) in pool.stats().partitions.iter().zip([1000, 0, 400, 600]) {
        assert!(partition.served.abs_diff(share) <= 60, "{partition:?}");
    }
    assert_eq!(
        [kind(pool.set_weights(4, &[1; 4])), kind(pool.set_weights(0, &[0; 4]))],
        [ErrorKind::Config; 2]
    );
    pool.set_balance(Policy::Threshold);
    assert_eq!(pool.stats().balance, "threshold");
}

#[test]
fn a_file_name_stays_text() {
    let (pool, name) = (small(16).build().unwrap(), "a\"b\n\x1b[31m");
    let _file = pool.attach(name, MemoryStore::new()).unwrap();
    let table = pool.stats().to_string();
    assert!(table.ends_with(r#""a\"b\n\u{1b}[31m""#), "{table}");
    #[cfg(feature = "serde")]
    assert_eq!(serde_json::to_value(pool.stats()).unwrap()["files"][0]["name"], name);
}
