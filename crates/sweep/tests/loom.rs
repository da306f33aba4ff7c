//! Models of the hand, the free list and the probation queue.
#![cfg(loom)]

use std::sync::Arc;

use numapool_arena::Arena;
use numapool_ids::Slot;
use numapool_sweep::{Demand, Effort, FreeList, Hand, Place, Replacement, Sweep, Ticks, Verdict};
use numapool_sync::AccessCheck;
use numapool_sync::atomic::{AtomicBool, Ordering};

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(check);
}

/// What `threads` threads return from `work`, which is told their number.
fn race<S: Send + Sync + 'static, T: Send + 'static>(
    shared: &Arc<S>,
    threads: usize,
    work: impl Fn(&S, usize) -> T + Copy + Send + 'static,
) -> Vec<T> {
    let spawn = |number| {
        let shared = shared.clone();
        loom::thread::spawn(move || work(&shared, number))
    };
    let threads: Vec<_> = (0..threads).map(spawn).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

/// Three threads spend two tickets each. There are more slots than tickets, so a slot names one.
fn no_ticket_is_lost_or_given_twice(first: u64, batch: u32) {
    const FRAMES: u32 = 7;
    model(move || {
        let hand = Arc::new(Hand::new(FRAMES, batch, first));
        let spent = race(&hand, 3, |hand, _| {
            let mut ticks = Ticks::default();
            [hand.next(&mut ticks), hand.next(&mut ticks)].map(|slot| u64::from(slot.get()))
        });
        let mut slots = spent.concat();
        let mut expected: Vec<_> = (first..first + 6).map(|t| t % u64::from(FRAMES)).collect();
        slots.sort_unstable();
        expected.sort_unstable();
        assert_eq!(slots, expected);
        assert_eq!(hand.tickets(), first + 6);
        let wraps = (first..first + 6).filter(|t| (t + 1) % u64::from(FRAMES) == 0).count();
        assert_eq!(hand.passes_at(hand.tickets()), hand.passes_at(first) + wraps as u64);
    });
}

#[test]
fn tickets_are_exact_across_the_end_of_a_lap() {
    no_ticket_is_lost_or_given_twice(4, 1);
    no_ticket_is_lost_or_given_twice(4, 2);
}

#[test]
fn tickets_are_exact_where_32_bits_would_wrap() {
    no_ticket_is_lost_or_given_twice(u64::from(u32::MAX) - 2, 1);
    no_ticket_is_lost_or_given_twice(u64::from(u32::MAX) - 2, 2);
}

#[test]
fn tickets_survive_the_overflow_of_the_counter() {
    model(|| {
        let hand = Arc::new(Hand::new(8, 2, u64::MAX - 2));
        let spent = race(&hand, 3, |hand, _| {
            let mut ticks = Ticks::default();
            [hand.next(&mut ticks).get(), hand.next(&mut ticks).get()]
        });
        let mut slots = spent.concat();
        slots.sort_unstable();
        assert_eq!((slots, hand.tickets()), (vec![0, 1, 2, 5, 6, 7], 3));
    });
}

#[test]
fn an_empty_frame_has_one_owner_and_is_never_lost() {
    model(|| {
        let list = FreeList::new(2, &Arena::heap()).unwrap();
        let shared = Arc::new((list, [AccessCheck::default(), AccessCheck::default()]));
        let kept = race(&shared, 3, |(list, frames), number| {
            let slot = list.pop(|_| ())?;
            frames[slot.index()].write();
            if number == 0 {
                list.push(slot, |_| ());
            }
            (number != 0).then_some(slot)
        });
        let left = std::iter::from_fn(|| shared.0.pop(|_| ()));
        let mut slots: Vec<_> = kept.into_iter().flatten().chain(left).collect();
        slots.sort_unstable();
        assert_eq!(slots, [Slot::new(0), Slot::new(1)]);
    });
}

#[test]
fn a_thorough_search_finds_the_frame_that_others_moved_the_hand_past() {
    for &replacement in Replacement::ALL {
        model(move || {
            let sweep = Sweep::new(2, replacement, 1, &Arena::heap()).unwrap();
            let shared = Arc::new((sweep, [AtomicBool::new(false), AtomicBool::new(false)]));
            let taken = race(&shared, 2, |(sweep, pinned), _| {
                let claim = |slot: Slot, demand| match demand {
                    Demand::AgeOnly => Verdict::Spared,
                    _ if pinned[slot.index()].swap(true, Ordering::AcqRel) => Verdict::Busy,
                    _ => Verdict::Taken { frame: slot, evicted: None },
                };
                sweep.evict(&mut Place::default(), false, Effort::Thorough, claim).unwrap().frame
            });
            assert_ne!(taken[0], taken[1]);
            assert!(shared.0.upcoming().count() <= 1);
        });
        model(move || {
            let sweep = Arc::new(Sweep::new(2, replacement, 1, &Arena::heap()).unwrap());
            race(&sweep, 2, |sweep, number| {
                if number == 0 {
                    return (0..2).for_each(|_| _ = sweep.hand().next(&mut Ticks::default()));
                }
                let claim = |slot: Slot, _| match slot.get() {
                    0 => Verdict::Busy,
                    _ => Verdict::Taken { frame: (), evicted: None },
                };
                sweep.evict(&mut Place::default(), false, Effort::Thorough, claim).unwrap();
            });
        });
    }
}
