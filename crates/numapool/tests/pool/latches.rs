//! Guards and pins.

use std::time::Duration;

use numapool::{ErrorKind, FrameHint};

use crate::support::*;

/// Enough reads to make a frame reader-biased, or none.
const WARMTH: [usize; 2] = [0, 1000];

#[test]
fn try_latches_decline_exactly_what_conflicts() {
    for reads in WARMTH {
        let (file, _) = numbered(&small(16).build().unwrap(), 2);
        let can_read = || file.try_read(0).unwrap().is_some();
        let can_write = || file.try_write(0).unwrap().is_some();
        let attempt = || on_another_thread(|| (can_read(), can_write()));
        (0..reads).for_each(|_| drop(file.read(0)));
        let reader = file.read(0).unwrap();
        assert_eq!(attempt(), (true, false));
        drop(reader);
        let writer = file.write(0).unwrap();
        assert_eq!(attempt(), (false, false));
        let reader = writer.downgrade();
        assert_eq!(attempt(), (true, false));
        drop(reader);
        assert_eq!(attempt(), (true, true));
    }
}

#[test]
fn an_upgrade_needs_the_only_guard() {
    for reads in WARMTH {
        let (file, spy) = numbered(&small(16).build().unwrap(), 1);
        (0..reads).for_each(|_| drop(file.read(0)));
        let (first, second) = (file.read(0).unwrap(), file.read(0).unwrap());
        let first = first.try_upgrade().unwrap_err();
        drop(second);
        let mut writer = first.try_upgrade().unwrap();
        stamp(&mut writer, 9);
        assert_eq!(stamp_of(&writer.downgrade()), 9);
        file.checkpoint().unwrap();
        assert_eq!(spy.stored(0), 9);
    }
}

#[test]
fn a_thread_is_told_when_it_would_wait_for_itself() {
    for reads in WARMTH {
        let (file, _) = numbered(&small(16).build().unwrap(), 1);
        (0..reads).for_each(|_| drop(file.read(0)));
        let reader = file.read(0).unwrap();
        assert_eq!(
            [kind(file.write(0)), kind(file.truncate(0)), kind(file.close())],
            [ErrorKind::Deadlock; 3]
        );
        assert!(file.try_write(0).unwrap().is_none());
        drop(reader);
        let _writer = file.write(0).unwrap();
        assert_eq!(
            [kind(file.read(0)), kind(file.write(0)), kind(file.checkpoint())],
            [ErrorKind::Deadlock; 3]
        );
    }
}

#[test]
fn a_second_read_passes_a_waiting_writer() {
    let (file, _) = numbered(&small(16).build().unwrap(), 1);
    std::thread::scope(|scope| {
        let first = file.read(0).unwrap();
        scope.spawn(|| stamp(&mut file.write(0).unwrap(), 1));
        while on_another_thread(|| file.try_read(0).unwrap().is_some()) {}
        assert_eq!((stamp_of(&first), stamp_of(&file.read(0).unwrap())), (0, 0));
    });
    assert_eq!(stamp_of(&file.read(0).unwrap()), 1);
}

#[test]
fn looking_up_and_overwriting_read_nothing() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 3);
    assert!(file.read_cached(2).unwrap().is_none());
    assert!(file.overwrite(2).unwrap().iter().all(|&byte| byte == 0));
    assert_eq!(file.read_cached(2).unwrap().unwrap().page(), 2);
    assert_eq!(spy.take_calls(), []);
    file.checkpoint().unwrap();
    assert_eq!(spy.stored(2), 0);
}

#[test]
fn a_write_guard_that_changes_nothing_writes_nothing() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 2);
    stamp(&mut file.write(1).unwrap(), 5);
    (0..2).for_each(|page| drop(file.write(page)));
    spy.take_calls();
    file.checkpoint().unwrap();
    assert_eq!(spy.take_calls(), [Call::Write(1, 1), Call::Sync]);
}

#[test]
fn a_discarded_page_comes_back_as_stored() {
    let (file, _) = numbered(&small(16).build().unwrap(), 3);
    stamp(&mut file.write(2).unwrap(), 77);
    file.discard(2).unwrap();
    file.checkpoint().unwrap();
    assert_eq!(stamp_of(&file.read(2).unwrap()), 2);
}

#[test]
fn a_pin_outlasts_evictions_and_threads_and_blocks_only_writing_alone() {
    let (file, _) = numbered(&small(16).build().unwrap(), 200);
    let pin = file.pin(7).unwrap().into_owned();
    (8..200).for_each(|page| drop(file.read(page)));
    assert!(file.read_cached(7).unwrap().is_some());
    stamp(&mut file.write(7).unwrap(), 70);
    assert!(file.try_write_alone(7).unwrap().is_none());
    assert_eq!(kind(file.write_alone(7)), ErrorKind::Timeout);

    let second = file.pin(7).unwrap();
    assert_eq!(kind(pin.write_alone()), ErrorKind::Timeout);
    drop(second);
    assert_eq!(stamp_of(&pin.write_alone().unwrap()), 70);
    on_another_thread(move || assert_eq!(stamp_of(&pin.read().unwrap()), 70));
    assert!(file.write_alone(7).is_ok());
}

#[test]
fn any_hint_gives_the_right_page() {
    let (file, _) = numbered(&small(16).build().unwrap(), 64);
    let stale: Vec<_> = (0..64).map(|page| file.read(page).unwrap().hint()).collect();
    let made_up = (0..40).chain([1 << 30, u32::MAX - 1]).map(FrameHint::from_bits);
    for hint in stale.into_iter().chain(made_up).chain([FrameHint::default()]) {
        assert_eq!(stamp_of(&file.read_hinted(63, hint).unwrap()), 63);
    }
}

#[test]
fn a_panic_under_a_write_guard_poisons_that_page_until_it_is_replaced() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 100);
    poison(&file, 1);
    poison(&file, 2);
    (3..100).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 1000));
    assert_eq!(
        [kind(file.read(1)), kind(file.write(1)), kind(pool.close())],
        [ErrorKind::Poisoned; 3]
    );
    assert_eq!(pool.checkpoint().unwrap_err().page(), Some(1));
    assert_eq!([1, 2, 99].map(|page| spy.stored(page)), [1, 2, 1099]);

    stamp(&mut file.overwrite(1).unwrap(), 11);
    assert_eq!(pool.checkpoint().unwrap_err().page(), Some(2));
    file.discard(2).unwrap();
    pool.checkpoint().unwrap();
    assert_eq!((spy.stored(1), stamp_of(&file.read(2).unwrap())), (11, 2));
}

#[test]
fn a_store_that_panics_is_an_error_and_poisons_nothing() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 2);
    let held = file.write(0).unwrap();
    spy.before(|_| std::panic::resume_unwind(Box::new("a bug in the store")));
    assert!(file.read(1).unwrap_err().to_string().contains("a bug in the store"));
    drop(held);
    spy.heal();
    assert_eq!([0, 1].map(|page| stamp_of(&file.read(page).unwrap())), [0, 1]);
}

#[test]
fn a_checkpoint_names_the_first_page_that_failed_although_it_was_latched() {
    let (file, spy) =
        numbered(&small(16).wait_timeout(Duration::from_secs(60)).build().unwrap(), 8);
    stamp(&mut file.write(5).unwrap(), 777);
    let mut guard = file.write(1).unwrap();
    stamp(&mut guard, 777);
    spy.fail(|call| matches!(call, Call::Write(..)));
    std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| file.checkpoint());
        while !spy.take_calls().contains(&Call::Write(5, 1)) {
            std::thread::yield_now();
        }
        drop(guard);
        assert_eq!(checkpoint.join().unwrap().unwrap_err().page(), Some(1));
    });
    spy.heal();
}
