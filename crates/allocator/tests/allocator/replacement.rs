//! Which page leaves.

use fastrand::Rng;
use numapool_allocator::{Replacement, Settings};
use numapool_ids::PartitionId;

use crate::pool::Pool;

const ONE_NODE: &[(u32, u32)] = &[(0, 250); 4];

/// PostgreSQL's rule, written down plainly. It gives the slot of each miss.
fn plain_clock(frames: usize, pages: &[u64]) -> Vec<usize> {
    let (mut held, mut hand, mut slots) = (Vec::<(u64, u8)>::new(), 0, Vec::new());
    for &page in pages {
        if let Some((_, usage)) = held.iter_mut().find(|(held, _)| *held == page) {
            *usage = 5.min(*usage + 1);
        } else if held.len() < frames {
            slots.push(held.len());
            held.push((page, 1));
        } else {
            while held[hand].1 > 0 {
                held[hand].1 -= 1;
                hand = (hand + 1) % frames;
            }
            slots.push(hand);
            held[hand] = (page, 1);
            hand = (hand + 1) % frames;
        }
    }
    slots
}

#[test]
fn clock_is_exactly_postgres_with_any_batch() {
    let mut rng = Rng::with_seed(1);
    for (frames, batch) in [(1, 64), (17, 1), (100, 4), (333, 64)] {
        let mut skewed = || rng.u64(..frames * 3).min(rng.u64(..frames * 3));
        let pages: Vec<u64> = (0..6000).map(|_| skewed()).collect();
        let settings = Settings::default().replacement(Replacement::Clock).tick_batch(batch);
        let mut pool = Pool::new(settings, &[(0, frames as u32)]);
        let slot_if_missed =
            |&page| (pool.misses([page]) == 1).then(|| pool.map.places[&page].1.index());
        let slots: Vec<_> = pages.iter().filter_map(slot_if_missed).collect();
        assert_eq!(slots, plain_clock(frames as usize, &pages));
    }
}

#[test]
fn a_scan_flushes_clock_and_not_probation() {
    let lost = |replacement| {
        let mut pool = Pool::new(Settings::default().replacement(replacement), ONE_NODE);
        (0..3).for_each(|_| _ = pool.misses(0..700));
        pool.misses(10_000..30_000);
        pool.misses(0..700)
    };
    assert_eq!((lost(Replacement::Clock), lost(Replacement::Probation)), (700, 0));
}

#[test]
fn a_loop_that_fits_stops_missing_within_a_few_passes() {
    let mut pool = Pool::new(Settings::default(), ONE_NODE);
    (0..3).for_each(|_| _ = pool.misses(10_000..11_000));
    let misses = [(); 7].map(|()| pool.misses(0..830));
    assert!(misses[3] < 83 && misses[6] == 0, "{misses:?}");
}

#[test]
fn a_miss_succeeds_while_every_page_is_used_as_fast_as_it_ages() {
    for &replacement in Replacement::ALL {
        let mut pool = Pool::new(Settings::default().replacement(replacement), ONE_NODE);
        pool.map.always_hot = true;
        assert_eq!(pool.misses(0..1020), 1020);
    }
}

#[test]
fn counters_say_where_frames_came_from() {
    let mut pool = Pool::new(Settings::default(), &[(0, 100)]);
    pool.misses((0..130).chain([93]));
    pool.discard(50);
    let counters = pool.allocator.partition(PartitionId::new(0));
    assert_eq!((counters.requested, counters.returned, counters.served), (131, 1, 131));
    assert_eq!((counters.from_queue, counters.from_hand, counters.empty), (30, 1, 1));
    assert_eq!(counters.passes, counters.hand / 100);
}

#[test]
fn an_alarm_rings_once_even_if_it_was_set_late() {
    let mut pool = Pool::new(Settings::default(), &[(0, 16)]);
    let mut ringing = |after_served, pages: std::ops::Range<u64>| {
        pool.allocator.set_alarm(PartitionId::new(0), after_served);
        pages.filter(|&page| pool.load(page).unwrap().wake_writer).collect::<Vec<_>>()
    };
    assert_eq!([ringing(20, 1..40), ringing(5, 40..50)], [[20], [40]]);
}
