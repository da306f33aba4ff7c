//! What a checkpoint promises, while others write, evict and sync.

use numapool_cache::ErrorKind;

use crate::disk::Call;
use crate::rig::{Rig, model, unless};

#[test]
fn against_eviction() {
    for two_files in [false, true] {
        model(2, move || {
            let rig = Rig::impatient(1);
            two_files.then(|| rig.open_another(&[]));
            rig.change(0).unwrap();
            let evictor = rig.spawn(|rig| rig.evict_for(1));
            assert_eq!(rig.checkpointed()[0], 11);
            evictor.join().unwrap();
        });
    }
}

#[test]
fn against_an_eviction_whose_write_fails() {
    model(2, || {
        let rig = Rig::impatient(1);
        rig.change(0).unwrap();
        rig.disk.fail_next(Call::Write);
        let evictor = rig.spawn(|rig| rig.evict_for(1));
        if unless(ErrorKind::Io, rig.checkpoint()).is_some() {
            assert_eq!(rig.disk.synced()[0], 11);
        }
        evictor.join().unwrap();
        assert_eq!(rig.checkpointed()[0], 11);
    });
}

#[test]
fn against_another_checkpoint() {
    model(2, || {
        let rig = Rig::new(1);
        rig.change(0).unwrap();
        let other = rig.spawn(Rig::checkpointed);
        assert_eq!((rig.checkpointed()[0], other.join().unwrap()[0]), (11, 11));
    });
}

#[test]
fn a_failed_sync_fails_both_checkpoints() {
    model(2, || {
        let rig = Rig::new(1);
        rig.change(0).unwrap();
        rig.disk.fail_next(Call::Sync);
        let other = rig.spawn(|rig| unless(ErrorKind::SyncFailed, rig.checkpoint()));
        let ours = unless(ErrorKind::SyncFailed, rig.checkpoint());
        assert_eq!((ours, other.join().unwrap()), (None, None));
    });
}

#[test]
fn a_write_during_a_sync_is_owed_to_the_next() {
    model(2, || {
        let rig = Rig::new(1);
        rig.change(0).unwrap();
        rig.flush().unwrap();
        let other = rig.spawn(|rig| rig.checkpoint().unwrap());
        rig.change(0).unwrap();
        rig.flush().unwrap();
        other.join().unwrap();
        assert_eq!(rig.checkpointed()[0], 12);
    });
}

#[test]
fn a_scan_that_tidies_the_dirty_set_loses_no_page() {
    model(3, || {
        let rig = Rig::new(1);
        rig.open_another(&[]);
        rig.change(0).unwrap();
        rig.checkpoint().unwrap();
        let scanner = rig.spawn(|rig| drop(rig.cache.begin_checkpoint().unwrap()));
        rig.change(0).unwrap();
        assert_eq!(rig.checkpointed()[0], 12);
        scanner.join().unwrap();
    });
}

#[test]
fn a_change_is_in_the_checkpoint_or_knows_that_it_is_the_first_since() {
    for two_files in [false, true] {
        model(3, move || {
            let rig = Rig::new(1);
            two_files.then(|| rig.open_another(&[]));
            rig.change(0).unwrap();
            rig.flush().unwrap();
            let writer = rig.spawn(|rig| {
                let mut guard = rig.file.write(&rig.worker, 0).unwrap();
                guard[0] += 1;
                guard.mark_unlogged();
                guard.is_first_change_since_checkpoint()
            });
            let saved = rig.checkpointed()[0] == 12;
            assert!(writer.join().unwrap() || saved);
        });
    }
}

#[test]
fn a_search_of_the_files_own_frames_misses_no_change_either() {
    model(3, || {
        let rig = Rig::new(3);
        let other = rig.open_another(&[1, 2]);
        (0..2).for_each(|page| other.write(&rig.worker, page).unwrap()[0] += 1);
        let writer = rig.spawn(|rig| {
            let mut guard = rig.file.write(&rig.worker, 0).unwrap();
            guard[0] += 1;
            guard.set_log_position(11);
        });
        rig.file.begin_checkpoint().unwrap().finish(&rig.worker).unwrap();
        writer.join().unwrap();
        let is_first = rig.file.write(&rig.worker, 0).unwrap().is_first_change_since_checkpoint();
        assert!(!is_first || rig.disk.synced()[0] == 11);
    });
}
