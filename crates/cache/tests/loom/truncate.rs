//! Truncation: no page comes back, and none is lost if it fails.

use numapool_cache::{ErrorKind, Settings};

use crate::disk::Call;
use crate::rig::{PAGES, Rig, model, unless};

fn keep_one_page(rig: &Rig) {
    rig.file.truncate(&rig.worker, 1).unwrap();
}

fn nothing_comes_back(rig: &Rig) {
    assert_eq!(rig.checkpointed(), [10]);
    rig.file.extend(1).unwrap();
    assert_eq!(rig.read(1).unwrap(), 0);
    rig.has_all_frames();
}

fn against_write_back(write_back: fn(&Rig)) {
    model(2, move || {
        let rig = Rig::new(2);
        rig.change(1).unwrap();
        rig.read(2).unwrap();
        let writer = rig.spawn(write_back);
        keep_one_page(&rig);
        writer.join().unwrap();
        nothing_comes_back(&rig);
    });
}

#[test]
fn against_a_flush() {
    against_write_back(|rig| rig.flush().unwrap());
}

#[test]
fn against_an_eviction() {
    against_write_back(|rig| rig.evict_for(0));
}

#[test]
fn against_a_reader_that_holds_one_page_and_waits_for_another() {
    for (held, wanted) in [(1, 2), (2, 1)] {
        model(2, move || {
            let rig = Rig::new(2);
            (1..3).for_each(|page| rig.change(page).unwrap());
            let guard = rig.file.read(&rig.worker, held).unwrap();
            let truncation = rig.spawn(keep_one_page);
            unless(ErrorKind::PastEnd, rig.file.read(&rig.worker, wanted));
            drop(guard);
            truncation.join().unwrap();
            nothing_comes_back(&rig);
        });
    }
}

#[test]
fn against_a_load() {
    model(3, || {
        let rig = Rig::new(1);
        let writer = rig.spawn(|rig| unless(ErrorKind::PastEnd, rig.change(1)));
        keep_one_page(&rig);
        writer.join().unwrap();
        nothing_comes_back(&rig);
    });
}

#[test]
fn against_a_pin() {
    model(3, || {
        let rig = Rig::new(1);
        rig.change(1).unwrap();
        let truncation = rig.spawn(keep_one_page);
        if let Some(_pin) = unless(ErrorKind::PastEnd, rig.file.pin(&rig.worker, 1)) {
            assert_eq!(rig.disk.contents().written.len(), 3);
        }
        truncation.join().unwrap();
        nothing_comes_back(&rig);
    });
}

#[test]
fn a_checkpoint_saves_the_page_or_the_truncation() {
    model(3, || {
        let rig = Rig::new(1);
        rig.change(1).unwrap();
        let truncation = rig.spawn(keep_one_page);
        assert!(matches!(rig.checkpointed().get(1), None | Some(21)));
        truncation.join().unwrap();
    });
}

#[test]
fn one_that_fails_loses_nothing_and_wakes_the_checkpoint() {
    model(3, || {
        let rig = Rig::new(1);
        rig.change(1).unwrap();
        rig.disk.fail_next(Call::Resize);
        let truncation = rig.spawn(|rig| unless(ErrorKind::Io, rig.file.truncate(&rig.worker, 1)));
        assert_eq!(rig.checkpointed(), [10, 21, 30]);
        assert_eq!(truncation.join().unwrap(), None);
        assert_eq!(rig.read(1).unwrap(), 21);
    });
}

#[test]
fn a_page_that_loads_during_its_deallocation_does_not_keep_its_bytes() {
    model(3, || {
        let rig = Rig::new(1);
        let reader = rig.spawn(|rig| rig.read(1));
        rig.file.deallocate(&rig.worker, 1..2).unwrap();
        assert!([0, PAGES[1]].contains(&reader.join().unwrap().unwrap()));
        assert_eq!(rig.read(1).unwrap(), 0);
    });
}

#[test]
fn growth_does_not_cut_off_what_the_write_of_a_partial_page_adds() {
    model(2, || {
        let rig = Rig::with(1, |_| Settings::new(4).toy_scale(1, None));
        rig.file.set_size(&rig.worker, 1).unwrap();
        rig.file.write(&rig.worker, 0).unwrap()[3] = 7;
        let writer = rig.spawn(|rig| rig.flush().unwrap());
        rig.file.write_at(&rig.worker, 1, &[2]).unwrap();
        writer.join().unwrap();
        assert_eq!(rig.checkpointed(), [10, 2, 0, 7]);
    });
}

#[test]
fn two_writes_past_the_end_both_find_their_pages() {
    model(2, || {
        let rig = Rig::with(2, |_| Settings::new(1).toy_scale(1, None));
        let other = rig.spawn(|rig| rig.file.write_at(&rig.worker, 4, &[50]).unwrap());
        rig.file.write_at(&rig.worker, 3, &[40]).unwrap();
        other.join().unwrap();
        assert_eq!(rig.checkpointed(), [10, 20, 30, 40, 50]);
    });
}
