//! Changing weights and policies while the pool runs.

use numapool_allocator::{Error, Policy, Settings};
use numapool_ids::PartitionId;

use crate::pool::Pool;

const HOME: PartitionId = PartitionId::new(0);

fn full_pool() -> Pool {
    let mut pool = Pool::new(Settings::default(), &[(0, 200), (1, 200), (2, 400)]);
    pool.misses(0..801);
    pool
}

#[test]
fn weights_by_hand_apply_at_once_and_last_until_recalculation() {
    let mut pool = full_pool();
    pool.allocator.set_recalculation(false);
    pool.allocator.set_weights(HOME, &[0, 1, 3]).unwrap();
    pool.allocator.balance();
    assert_eq!(pool.allocator.weights(HOME), [0, 2500, 7500]);
    assert_eq!(pool.spread_of(1000..1400), [0, 100, 300]);
    pool.allocator.set_recalculation(true);
    pool.allocator.balance();
    assert_eq!(pool.allocator.weights(HOME), [10_000, 0, 0]);
}

#[test]
fn bad_weights_are_refused() {
    let set =
        |partition, parts: &[u32]| full_pool().allocator.set_weights(partition, parts).unwrap_err();
    assert_eq!(set(HOME, &[0; 3]), Error::ZeroWeights);
    assert!(matches!(set(HOME, &[1]), Error::WeightCount { given: 1, partitions: 3, .. }));
    assert_eq!(set(PartitionId::new(3), &[1; 3]), Error::NoSuchPartition(PartitionId::new(3)));
}

#[test]
fn the_policy_changes_while_the_pool_runs() {
    let mut pool = full_pool();
    pool.allocator.set_policy(Policy::Proportional);
    for start in (1000..9000).step_by(400) {
        pool.misses(start..start + 400);
        pool.allocator.balance();
    }
    assert_eq!(pool.spread_of(10_000..10_400), [100, 100, 200]);
    pool.allocator.set_policy(Policy::Local);
    assert_eq!(pool.spread_of(11_000..11_400), [400, 0, 0]);
}

#[test]
fn a_large_partition_hears_of_misses_in_batches_and_its_alarm_still_rings() {
    for (frames, counted, rings_at) in [(16_383, 40, 19), (16_384, 32, 31)] {
        let mut pool = Pool::new(Settings::default(), &[(0, frames)]);
        pool.allocator.set_alarm(HOME, 20);
        let rings: Vec<_> = (0..40).filter(|&page| pool.load(page).unwrap().wake_writer).collect();
        let counters = pool.allocator.partition(HOME);
        assert_eq!(
            (counters.requested, counters.served, rings),
            (counted, counted, vec![rings_at])
        );
    }
}
