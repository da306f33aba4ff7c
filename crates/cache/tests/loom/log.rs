//! The oldest dirty position, while its change moves from the frame to the disk.

use numapool_cache::ErrorKind;

use crate::rig::{Rig, model, unless};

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
