//! Every frame is usable, and a full pool says so.

use numapool::{ErrorKind, Policy, Replacement};

use crate::support::*;

const RULES: [Replacement; 2] = [Replacement::Probation, Replacement::Clock];
const POLICIES: [Policy; 4] =
    [Policy::Adaptive, Policy::Proportional, Policy::Threshold, Policy::Local];

#[test]
fn one_thread_fills_the_pool_before_anything_is_evicted() {
    for (rule, policy) in RULES.into_iter().flat_map(|rule| POLICIES.map(|policy| (rule, policy))) {
        let pool = small(101).replacement(rule).balance(policy).build().unwrap();
        if pool.nodes().len() > 1 && policy == Policy::Local {
            continue;
        }
        let (file, _) = numbered(&pool, 101);
        (0..303).for_each(|turn| drop(file.read(turn % 101)));
        assert_eq!((pool.counters().misses, pool.counters().hits), (101, 202), "{rule}, {policy}");
    }
}

#[test]
fn one_thread_pins_the_whole_pool_and_then_gets_an_error_with_counts() {
    for (rule, reads) in RULES.into_iter().flat_map(|rule| [(rule, 0), (rule, 400)]) {
        let pool = small(37).replacement(rule).build().unwrap();
        let (file, _) = numbered(&pool, 200);
        (100..200).for_each(|page| stamp(&mut file.write(page).unwrap(), page));
        let hold = |page| {
            (0..reads).for_each(|_| drop(file.read(page)));
            file.read(page).unwrap()
        };
        let mut guards: Vec<_> = (0..37).map(hold).collect();
        let error = file.read(37).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PoolFull);
        assert_eq!(error.shortage().map(|counts| (counts.frames, counts.pinned)), Some((37, 37)));
        assert!(guards.iter().map(|guard| stamp_of(guard)).eq(0..37));

        drop(guards.swap_remove(5));
        (37..200).for_each(|page| assert_eq!(stamp_of(&file.read(page).unwrap()), page));
    }
}

#[test]
fn threads_that_each_hold_one_page_never_find_the_pool_full() {
    for rule in RULES {
        let pool = small(16)
            .replacement(rule)
            .wait_timeout(std::time::Duration::from_secs(60))
            .build()
            .unwrap();
        let (file, _) = numbered(&pool, 500);
        let _most: Vec<_> = (0..8).map(|page| file.pin(page).unwrap()).collect();
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let (file, mut random) = (&file, fastrand::Rng::with_seed(seed));
                scope.spawn(move || {
                    (0..3000).for_each(|_| file.write(random.u64(8..500)).unwrap()[9] = 1)
                });
            }
        });
    }
}

#[test]
fn eviction_passes_over_a_file_that_refuses_writes() {
    let pool = small(16).build().unwrap();
    let ((stuck, spy), (healthy, _)) = (numbered(&pool, 17), numbered(&pool, 100));
    spy.fail(|call| matches!(call, Call::Write(..)));
    (0..15).for_each(|page| stamp(&mut stuck.write(page).unwrap(), page + 50));
    (0..100).for_each(|page| assert_eq!(stamp_of(&healthy.read(page).unwrap()), page));

    stamp(&mut stuck.write(15).unwrap(), 65);
    assert_eq!(
        healthy.read(0).unwrap_err().io_error().unwrap().kind(),
        std::io::ErrorKind::StorageFull
    );
    assert_eq!(kind(pool.checkpoint()), ErrorKind::Io);
    spy.heal();
    pool.checkpoint().unwrap();
    (0..16).for_each(|page| assert_eq!(spy.stored(page), page + 50));
}

#[test]
fn failed_reads_give_their_frames_back() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 100);
    spy.fail(|call| matches!(call, Call::Read(..)));
    (0..100).for_each(|page| assert_eq!(file.read(page).unwrap_err().page(), Some(page)));
    assert_eq!(pool.counters().errors, 100);
    spy.heal();
    let guards: Vec<_> = (0..16).map(|page| file.read(page).unwrap()).collect();
    assert!(guards.iter().map(|guard| stamp_of(guard)).eq(0..16));
}
