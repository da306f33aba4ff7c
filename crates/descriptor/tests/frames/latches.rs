//! Latches on one thread: bias, waiting for oneself, changing kind, and poison.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use numapool_descriptor::{ReadGroup, ReaderRef};

use super::*;

fn panicking_with<T>(hold: impl FnOnce() -> T) {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let _held = hold();
        resume_unwind(Box::new(()));
    }));
    assert!(outcome.is_err());
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_run_of_reads_biases_a_frame_and_a_write_ends_the_run() {
    for (bias_after, expected) in [(Some(10), Some(11)), (Some(255), Some(17)), (None, None)] {
        let rig = Rig::new(bias_after);
        let reader = rig.reader();
        for _ in 0..2 {
            drop(rig.write(&reader, Deadline::NOW).unwrap());
            let biases = |_: &u32| rig.try_read(&reader).unwrap().frame().status().is_biased();
            assert_eq!((1..1000).find(biases), expected);
            assert_eq!(rig.frame().status().usage(), 5);
        }
    }
}

#[test]
fn a_page_needs_a_longer_run_where_more_readers_are_awake() {
    let runs_with = |readers| {
        let rig = Rig::new(Some(240));
        let readers: Vec<_> = (0..readers).map(|_| rig.reader()).collect();
        (0..4).for_each(|_| readers.iter().for_each(|reader| drop(rig.try_read(reader))));
        let is_biased = |_: &u32| rig.try_read(&readers[0]).unwrap().frame().status().is_biased();
        let run = || (1..1000).find(is_biased).unwrap();
        rig.write(&readers[0], Deadline::NOW).unwrap().leave_unchanged();
        let clean = run();
        // Readers that hold the page stay awake.
        let held: Vec<_> = readers.iter().map(|reader| rig.try_read(reader)).collect();
        assert!(rig.write(&rig.reader(), Deadline::NOW).is_err());
        drop(held);
        drop(rig.write(&readers[0], Deadline::NOW).unwrap());
        (clean, run())
    };
    assert_eq!([2, 12, 300].map(runs_with), [(4, 17), (16, 41), (241, 241)]);
}

#[test]
fn a_biased_reader_is_not_counted_and_still_keeps_others_out() {
    let rig = Rig::new(Some(0));
    let latch = rig.try_read(&rig.reader()).unwrap();
    assert!(rig.frame().write_at_once(&rig.reader(), PAGE).is_none());
    assert!(matches!(rig.evict(), SweepOutcome::Busy));
    assert!(!rig.frame().status().is_pinned());
    assert_eq!(rig.0.held_by_bias(), [rig.frame().id()]);
    drop(latch);
    assert!(matches!(rig.evict(), SweepOutcome::Taken(_)));
}

#[test]
fn a_reader_of_other_frames_is_counted_and_its_latches_there_do_not_matter() {
    let (ours, theirs) = (Rig::new(Some(0)), Rig::new(Some(0)));
    let stranger = theirs.reader();
    let _at_home = theirs.try_read(&stranger).unwrap();
    assert!(ours.read_listed(&stranger).is_none());
    assert!(ReadGroup::latch(&ours.1, &stranger, &[0]).page(0).is_none());
    assert!(ours.1.pin((&stranger).into(), 0).is_none());
    let latch = ours.try_read(&stranger).unwrap();
    assert_eq!(ours.write(&ours.reader(), Deadline::NOW).err(), Some(LatchError::Busy));
    drop(latch);
    assert!(ours.write(&stranger, Deadline::NOW).is_ok());
}

#[test]
fn a_thread_is_refused_in_place_of_waiting_for_itself() {
    for rig in BIASES.map(Rig::new) {
        let reader = rig.reader();
        let shared = rig.try_read(&reader).unwrap();
        assert_eq!(rig.write(&reader, Deadline::NEVER).err(), Some(LatchError::HeldByCaller));
        drop(shared);
        let exclusive = rig.write(&reader, Deadline::NOW).unwrap();
        assert_eq!(rig.read(&reader, Deadline::NEVER).err(), Some(LatchError::HeldByCaller));
        assert_eq!(rig.write(&reader, Deadline::NEVER).err(), Some(LatchError::HeldByCaller));
        let other = rig.frame().read(&reader, OTHER_PAGE, Touch::Use, Deadline::NEVER);
        assert_eq!(other.err(), Some(LatchError::Gone));
        drop(exclusive);
        assert!(reader.is_idle());
    }
}

#[test]
fn a_writer_that_times_out_holds_nobody_back() {
    for rig in BIASES.map(Rig::new) {
        let latch = rig.try_read(&rig.reader()).unwrap();
        let soon = Deadline::after(Duration::from_millis(5));
        assert_eq!(rig.write(&rig.reader(), soon).err(), Some(LatchError::Busy));
        assert!(rig.try_read(&rig.reader()).is_some());
        drop(latch);
        assert!(matches!(rig.evict(), SweepOutcome::Taken(_)));
    }
}

#[test]
fn only_the_only_latch_upgrades_and_a_downgrade_admits_only_readers() {
    for rig in BIASES.map(Rig::new) {
        let (reader, other) = (rig.reader(), rig.reader());
        let (first, second) = (rig.try_read(&reader).unwrap(), rig.try_read(&other).unwrap());
        let first = first.try_upgrade().unwrap_err();
        drop(second);
        let mut exclusive = first.try_upgrade().unwrap();
        assert!(exclusive.found_clean() && rig.try_read(&other).is_none());
        exclusive.bytes_mut()[0] = 7;

        let shared = exclusive.downgrade();
        assert_eq!(rig.try_read(&other).unwrap().bytes()[0], 7);
        assert_eq!(rig.write(&other, Deadline::NOW).err(), Some(LatchError::Busy));
        drop(shared);
        assert!(reader.is_idle() && matches!(rig.evict(), SweepOutcome::Dirty));
    }
}

#[test]
fn an_unchanged_page_is_as_clean_or_as_dirty_as_it_was() {
    let rig = Rig::new(None);
    let reader = rig.reader();
    for dirty in [false, true] {
        rig.write(&reader, Deadline::NOW).unwrap().leave_unchanged();
        assert_eq!(rig.frame().status().is_dirty(), dirty);
        drop(rig.write(&reader, Deadline::NOW));
    }
}

#[test]
fn a_panic_under_a_write_latch_poisons_until_it_is_cured() {
    for rig in BIASES.map(Rig::new) {
        let reader = rig.reader();
        panicking_with(|| rig.write(&reader, Deadline::NOW).unwrap());
        assert_eq!(rig.read(&reader, Deadline::NEVER).err(), Some(LatchError::Poisoned));
        assert!(rig.frame().write_at_once(&reader, PAGE).is_none());
        assert!(matches!(rig.evict(), SweepOutcome::Busy));
        assert!(rig.write(&reader, Deadline::NOW).unwrap().downgrade().begin_write().is_none());

        rig.write(&reader, Deadline::NOW).unwrap().cure();
        assert!(rig.try_read(&reader).unwrap().begin_write().is_some());
    }
}

#[test]
fn a_downgrade_during_a_panic_poisons() {
    let rig = Rig::new(None);
    let mut latch = rig.write(&rig.reader(), Deadline::NOW).ok();
    panicking_with(|| OnDrop(|| drop(latch.take().map(WriteLatch::downgrade))));
    assert!(rig.frame().status().is_poisoned());
}

#[test]
fn a_read_latch_or_a_destructors_own_write_latch_poisons_nothing() {
    let rig = Rig::new(None);
    let reader = rig.reader();
    panicking_with(|| rig.try_read(&reader).unwrap());
    panicking_with(|| OnDrop(|| drop(rig.write(&reader, Deadline::NOW))));
    assert!(rig.frame().status().is_dirty() && !rig.frame().status().is_poisoned());
}

#[test]
fn a_reader_that_panics_as_it_is_converted_takes_no_latch() {
    struct Missing;
    impl From<Missing> for ReaderRef<'_> {
        fn from(_: Missing) -> Self {
            resume_unwind(Box::new(()))
        }
    }
    let rig = Rig::new(None);
    panicking_with(|| rig.frame().write_at_once(Missing, PAGE));
    panicking_with(|| rig.frame().try_read(Missing, PAGE, Touch::Use));
    assert!(rig.write(&rig.reader(), Deadline::NOW).is_ok());
}
