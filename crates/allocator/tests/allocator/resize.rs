//! Partitions that use a part of their room.

use numapool_allocator::{NodeRank, PartitionId, Replacement, Settings, Weights, Wish};

use crate::pool::Pool;

#[test]
fn a_resized_allocator_misses_as_one_that_was_made_so() {
    for &replacement in Replacement::ALL {
        let misses = |room: u32| {
            let mut pool = Pool::new(Settings::default().replacement(replacement), &[(0, room); 2]);
            pool.allocator.resize(&[1000; 2]);
            let mut random = fastrand::Rng::with_seed(20);
            let misses =
                pool.misses((0..100_000).map(|_| (random.f64().powi(4) * 20_000.0) as u64));
            assert!(pool.map.places.values().all(|(_, slot)| slot.get() < 1000));
            misses
        };
        assert_eq!(misses(16_000), misses(1000), "{replacement}");
    }
}

#[test]
fn frames_beyond_the_size_retire_as_they_empty_and_come_back_with_it() {
    let (mut pool, id) = (Pool::new(Settings::default(), &[(0, 200)]), PartitionId::new(0));
    pool.misses(0..150);
    pool.allocator.resize(&[100]);
    assert_eq!(
        (pool.allocator.partition(id).empty, pool.allocator.retired_from(id, 200)),
        (0, 150)
    );
    [10].into_iter().chain(100..149).for_each(|page| _ = pool.discard(page));
    assert_eq!(
        (pool.allocator.partition(id).empty, pool.allocator.retired_from(id, 150)),
        (1, 150)
    );
    pool.discard(149);
    assert_eq!(pool.allocator.retired_from(id, 150), 100);
    assert!((1000..2000).all(|page| pool.load(page).unwrap().frame.1.get() < 100));

    let passes = pool.allocator.partition(id).passes;
    pool.allocator.resize(&[200]);
    assert_eq!(pool.allocator.partition(id).passes, passes);
    assert_eq!(pool.allocator.take_empty_below(id, 100), None);
    assert!((100..200).eq((0..100).map(|page| pool.load(5000 + page).unwrap().frame.1.get())));
}

#[test]
fn the_weights_follow_the_sizes() {
    let mut pool = Pool::new(Settings::default(), &[(0, 6400), (0, 6400), (1, 6400)]);
    pool.allocator.resize(&[600, 200, 800]);
    let quarter = Weights::WHOLE / 4;
    assert_eq!(pool.allocator.weights(PartitionId::new(0)), [3 * quarter, quarter, 0]);
    // Empty frames go first wherever they are, whatever the weights say.
    pool.spread_of(0..1600);
    pool.wish = Wish::Node(NodeRank::new(0));
    let counts = pool.spread_of(2000..3000);
    assert!(counts[0].abs_diff(750) < 10 && counts[2] == 0, "{counts:?}");
    pool.wish = Wish::Spread;
    assert!(pool.spread_of(3000..4000)[2].abs_diff(500) < 10);
}
