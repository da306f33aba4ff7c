//! The oldest dirty position, while its change moves from the frame to the disk.

use numapool_cache::ErrorKind;

use crate::rig::{PAGES, Rig, model, unless};

fn is_reported_until_synced(rig: &Rig) {
    match rig.cache.oldest_dirty_position(&rig.worker).unwrap() {
        Some(position) => assert_eq!(position, 11),
        None => assert_eq!(rig.disk.synced()[0], 11),
    }
}

#[test]
fn against_write_back_and_sync() {
    let checkpoint: fn(&Rig) = |rig| rig.checkpoint().unwrap();
    for write_back in [checkpoint, |rig| rig.evict_for(1)] {
        model(3, move || {
            let rig = Rig::new(1);
            rig.change(0).unwrap();
            let writer = rig.spawn(write_back);
            is_reported_until_synced(&rig);
            writer.join().unwrap();
            is_reported_until_synced(&rig);
        });
    }
}

#[test]
fn a_guard_that_has_named_no_position_is_not_passed_over() {
    model(3, || {
        let rig = Rig::impatient(1);
        rig.change(0).unwrap();
        let asker = rig.twin();
        let writer = rig.spawn(|rig| unless(ErrorKind::Timeout, rig.checkpoint()));
        let guard = rig.file.write(&rig.worker, 0).unwrap();
        let oldest = rig.cache.oldest_dirty_position(&asker.worker);
        assert!(matches!(unless(ErrorKind::Timeout, oldest), None | Some(Some(11))));
        drop(guard);
        writer.join().unwrap();
    });
}

#[test]
fn a_flush_that_began_before_the_log_started_again_does_not_count() {
    model(3, || {
        let rig = Rig::new(2);
        rig.change(2).unwrap();
        let flusher = rig.spawn(|rig| rig.flush().unwrap());
        let mut guard = rig.file.write(&rig.worker, 0).unwrap();
        rig.disk.contents().logged = 0;
        guard[0] = 5;
        guard.set_log_position(5);
        drop(guard);
        flusher.join().unwrap();
        rig.flush().unwrap();
        let history = rig.disk.contents().history.clone();
        assert!(history.iter().any(|&(byte, logged)| byte == 5 && logged >= 5), "{history:?}");
    });
}

#[test]
fn a_truncation_follows_every_position_while_others_flush() {
    model(2, || {
        let rig = Rig::new(2);
        rig.change(0).unwrap();
        let flusher = rig.spawn(|rig| rig.flush().unwrap());
        rig.change(1).unwrap();
        rig.file.truncate(&rig.worker, 2).unwrap();
        assert_eq!(rig.disk.contents().logged, 21);
        flusher.join().unwrap();
    });
}

/// A truncation has no position, so the answer must wait until it is durable.
#[test]
fn a_sync_beside_a_truncation_is_not_taken_to_have_saved_it() {
    for pages_before in [PAGES.len() as u64, 2] {
        model(2, move || {
            let rig = Rig::new(1);
            rig.file.truncate(&rig.worker, pages_before).unwrap();
            let syncer = rig.spawn(|rig| rig.checkpoint().unwrap());
            rig.file.truncate(&rig.worker, 1).unwrap();
            syncer.join().unwrap();
            rig.cache.oldest_dirty_position(&rig.worker).unwrap();
            assert_eq!(rig.disk.synced(), PAGES[..1]);
        });
    }
}

#[test]
fn a_change_beside_a_checkpoint_is_saved_or_holds_the_log() {
    model(3, || {
        let rig = Rig::new(2);
        rig.change(0).unwrap();
        let writer = rig.spawn(|rig| rig.change(1).unwrap());
        let saved = rig.checkpointed()[1] == 21;
        writer.join().unwrap();
        assert!(saved || rig.cache.oldest_dirty_position(&rig.worker).unwrap() == Some(21));
    });
}

#[test]
fn the_engines_word_does_not_cover_a_position_that_is_given_again() {
    model(2, || {
        let rig = Rig::new(2);
        rig.change(2).unwrap();
        rig.cache.log().unwrap().set_durable_position(31);
        // The log starts again, while a page of the old one is still being written.
        let writer = rig.spawn(|rig| rig.change(0));
        rig.flush().unwrap();
        writer.join().unwrap().unwrap();
        rig.flush().unwrap();
        let history = rig.disk.contents().history.clone();
        assert!(history.iter().any(|&(byte, logged)| byte == 11 && logged >= 11), "{history:?}");
    });
}
