//! Closing a file that others still use.

use numapool_cache::ErrorKind;

use crate::disk::Call;
use crate::rig::{Rig, model, spawn, unless};

#[test]
fn a_change_is_refused_or_durable() {
    for resident in [false, true] {
        model(3, move || {
            let rig = Rig::new(1);
            resident.then(|| rig.read(0).unwrap());
            let writer = rig.spawn(|rig| unless(ErrorKind::Closed, rig.change(0)).is_some());
            rig.file.close(&rig.worker).unwrap();
            let durable = rig.disk.synced()[0];
            assert_eq!(durable, 10 + u8::from(writer.join().unwrap()));
            assert_eq!(rig.file.resident_by_node(), [0]);
        });
    }
}

#[test]
fn a_checkpoint_does_not_outrun_a_close() {
    model(2, || {
        let rig = Rig::new(1);
        rig.read(0).unwrap();
        let closer = rig.spawn(|rig| rig.file.close(&rig.worker).unwrap());
        if unless(ErrorKind::Closed, rig.change(0)).is_some() {
            assert_eq!(rig.checkpointed()[0], 11);
        }
        closer.join().unwrap();
    });
}

#[test]
fn one_that_turns_back_never_shortens_the_file() {
    model(3, || {
        let rig = Rig::impatient(2);
        rig.read(1).unwrap();
        let _pin = rig.file.pin(&rig.worker, 0).unwrap();
        let closer = rig.spawn(|rig| unless(ErrorKind::Timeout, rig.file.close(&rig.worker)));
        unless(ErrorKind::Closed, rig.file.read_cached(&rig.worker, 1));
        assert_eq!(closer.join().unwrap(), None);
        assert_eq!(rig.read(1).unwrap(), 20);
    });
}

#[test]
fn a_reused_id_meets_no_old_page() {
    model(2, || {
        let rig = Rig::new(2);
        let old = rig.open_another(&[77]);
        let (handle, user) = (old.clone(), rig.twin());
        let reader = spawn(move || {
            let at_once = handle.read_at_once((&user.worker).into(), 0);
            let guard = at_once.map_or_else(|| handle.read(&user.worker, 0), Ok);
            unless(ErrorKind::Closed, guard).map(|guard| guard[0])
        });
        old.abandon(&rig.worker).unwrap();
        drop(old);
        let new = rig.open_another(&[88]);
        assert_eq!(new.read(&rig.worker, 0).unwrap()[0], 88);
        assert!(matches!(reader.join().unwrap(), None | Some(77)));
    });
}

#[test]
fn a_failed_sync_is_not_closed_out_of_a_checkpoints_sight() {
    model(2, || {
        let rig = Rig::new(1);
        rig.change(0).unwrap();
        rig.disk.fail_next(Call::Sync);
        let closer = rig.spawn(|rig| unless(ErrorKind::SyncFailed, rig.file.close(&rig.worker)));
        assert_eq!(rig.cache.oldest_dirty_position(&rig.worker).unwrap(), Some(11));
        assert_eq!(unless(ErrorKind::SyncFailed, rig.checkpoint()), None);
        assert_eq!(closer.join().unwrap(), None);
    });
}

#[test]
fn a_resize_under_a_guard_does_not_hold_up_a_close() {
    for grows in [false, true] {
        model(2, move || {
            let rig = Rig::new(1);
            let guard = rig.file.read(&rig.worker, 0).unwrap();
            let closer = rig.spawn(|rig| rig.file.close(&rig.worker).unwrap());
            let (outcome, pages) = match grows {
                true => (rig.file.extend(1).map(drop), 4),
                false => (rig.file.truncate(&rig.worker, 2), 2),
            };
            let pages = unless(ErrorKind::Closed, outcome).map_or(3, |()| pages);
            drop(guard);
            closer.join().unwrap();
            assert_eq!(rig.disk.synced().len(), pages);
        });
    }
}

#[test]
fn a_checkpoint_fails_until_it_covers_the_recovery() {
    model(2, || {
        let rig = Rig::new(1);
        rig.disk.fail_next(Call::Sync);
        rig.change(0).unwrap();
        assert_eq!(unless(ErrorKind::SyncFailed, rig.file.close(&rig.worker)), None);
        let opener = rig.spawn(|rig| {
            let file = rig.cache.open("toy", rig.disk.clone(), Default::default()).unwrap();
            file.overwrite(&rig.worker, 0).unwrap()[0] = 12;
            file.mark_recovered().unwrap();
        });
        // The checkpoint may also find the page under its guard.
        if rig.checkpoint().is_ok() {
            assert_eq!(rig.disk.synced()[0], 12);
        }
        opener.join().unwrap();
    });
}

#[test]
fn a_checkpoint_does_not_pass_over_a_page_that_is_dropped_unsaved() {
    let drops: [fn(&Rig); 2] = [
        |rig| rig.file.discard(&rig.worker, 0).unwrap(),
        |rig| drop(rig.file.close_unused(&rig.worker)),
    ];
    for drop_it in drops {
        model(2, move || {
            let rig = Rig::new(1);
            rig.change(0).unwrap();
            // A change without a position poisons the page.
            rig.file.write(&rig.worker, 0).unwrap()[0] += 1;
            let dropper = rig.spawn(drop_it);
            assert!(rig.checkpoint().is_err());
            dropper.join().unwrap();
        });
    }
}
