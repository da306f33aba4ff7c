//! Which partition a miss is served from.

use numapool_allocator::{Policy, Replacement, Settings, Wish};
use numapool_ids::{NodeRank, PartitionId};

use crate::pool::Pool;

const THREE_NODES: &[(u32, u32)] = &[(0, 100), (0, 300), (1, 400), (2, 400)];

#[test]
fn empty_frames_go_before_any_eviction_and_nearest_first() {
    let mut pool = Pool::new(Settings::default(), THREE_NODES);
    assert_eq!(pool.spread_of(0..400), [100, 300, 0, 0]);
    assert_eq!(pool.spread_of(400..800), [0, 0, 0, 400]);
    assert_eq!(pool.spread_of(800..1200), [0, 0, 400, 0]);
    assert_eq!(pool.spread_of(1200..1600), [100, 300, 0, 0]);
    let emptied = pool.discard(900);
    assert_eq!(pool.load(2000).unwrap().frame, emptied);
}

#[test]
fn local_and_a_wish_for_a_node_leave_other_nodes_empty_until_it_is_pinned() {
    let local = Pool::new(Settings::default().policy(Policy::Local), THREE_NODES);
    let mut wishing = Pool::new(Settings::default(), THREE_NODES);
    wishing.wish = Wish::Node(NodeRank::new(0));
    for mut pool in [local, wishing] {
        assert_eq!(pool.spread_of(0..800), [200, 600, 0, 0]);
        pool.map.pinned = 0..u64::MAX;
        assert_eq!(pool.spread_of(800..810), [0, 0, 0, 10]);
    }
}

#[test]
fn a_wish_can_name_another_node_or_all() {
    let mut pool = Pool::new(Settings::default(), THREE_NODES);
    pool.wish = Wish::Spread;
    let spread = pool.spread_of(0..600);
    assert!(spread.iter().zip([50, 150, 200, 200]).all(|(a, b)| a.abs_diff(b) <= 3), "{spread:?}");
    pool.wish = Wish::Node(NodeRank::new(1));
    assert_eq!(pool.spread_of(600..1600), [0, 0, 1000, 0]);
}

#[test]
fn a_node_without_frames_uses_the_nearest() {
    let mut pool = Pool::new(Settings::default().policy(Policy::Local), &[(1, 8), (2, 8)]);
    assert_eq!(pool.spread_of(0..40), [0, 40]);
    pool.allocator.balance();
}

#[test]
fn one_thread_can_pin_every_frame_and_no_more() {
    let layouts: [&[_]; 3] = [THREE_NODES, &[(0, 1), (0, 1), (1, 1), (2, 13)], &[(0, 2)]];
    for (layout, &policy) in
        layouts.iter().flat_map(|layout| Policy::ALL.iter().map(move |p| (layout, p)))
    {
        for &replacement in Replacement::ALL {
            let mut pool =
                Pool::new(Settings::default().policy(policy).replacement(replacement), layout);
            let frames: u64 = layout.iter().map(|&(_, frames)| u64::from(frames)).sum();
            pool.misses(10_000..12_000);
            pool.map.pinned = 0..10_000;
            assert_eq!((0..).take_while(|&page| pool.load(page).is_some()).count() as u64, frames);
            pool.map.pinned = 1..10_000;
            assert!(pool.load(9000).is_some() && !pool.map.places.contains_key(&0));
        }
    }
}

#[test]
fn with_the_search_off_a_miss_keeps_to_its_partition() {
    let mut pool = Pool::new(Settings::default().search(false), &[(0, 8), (1, 8)]);
    pool.map.pinned = 0..100;
    assert_eq!(pool.spread_of(0..8), [8, 0]);
    assert!(pool.load(8).is_none());
    pool.allocator.set_search(true);
    assert_eq!(pool.load(8).unwrap().partition, PartitionId::new(1));
}

#[test]
fn a_stream_stays_at_home_and_a_large_working_set_spreads_until_it_stops_missing() {
    for &replacement in Replacement::ALL {
        let mut pool = Pool::new(Settings::default().replacement(replacement), THREE_NODES);
        pool.misses(10_000..11_200);
        for start in (20_000..30_000).step_by(500) {
            assert_eq!(pool.spread_of(start..start + 500)[2..], [0, 0]);
            pool.allocator.balance();
        }
        let mut pass = || {
            let quarter = |start| (pool.misses(start..start + 240), pool.allocator.balance()).0;
            [0, 240, 480, 720].map(quarter).iter().sum::<usize>()
        };
        let misses = [(); 12].map(|()| pass());
        assert_eq!(misses[11], 0, "{replacement}: {misses:?}");
    }
}
