//! Changing a page while it is written out.

use numapool_cache::ErrorKind;

use crate::disk::Call;
use crate::rig::{Rig, model, unless};

#[test]
fn a_change_during_write_back_is_kept() {
    model(3, || {
        let rig = Rig::new(1);
        rig.open_another(&[]);
        rig.change(0).unwrap();
        let writer = rig.spawn(|rig| rig.flush().unwrap());
        rig.change(0).unwrap();
        writer.join().unwrap();
        assert_eq!(rig.checkpointed()[0], 12);
    });
}

#[test]
fn a_change_during_eviction_is_kept_and_follows_its_log() {
    model(2, || {
        let rig = Rig::impatient(1);
        rig.change(0).unwrap();
        let evictor = rig.spawn(|rig| rig.evict_for(1));
        let changed = unless(ErrorKind::PoolFull, rig.change(0)).is_some();
        evictor.join().unwrap();
        assert_eq!(rig.checkpointed()[0], 11 + u8::from(changed));
        let history = rig.disk.contents().history.clone();
        assert!(history.iter().all(|&(byte, logged)| u64::from(byte) <= logged), "{history:?}");
    });
}

#[test]
fn a_guard_that_changes_nothing_hides_no_change() {
    model(3, || {
        let rig = Rig::new(1);
        rig.open_another(&[]);
        rig.read(0).unwrap();
        let idle = rig.spawn(|rig| drop(rig.file.write(&rig.worker, 0).unwrap()));
        rig.change(0).unwrap();
        assert_eq!(rig.checkpointed()[0], 11);
        idle.join().unwrap();
    });
}

#[test]
fn an_older_copy_never_lands_on_a_newer() {
    model(2, || {
        let rig = Rig::new(1);
        rig.change(0).unwrap();
        let writer = rig.spawn(|rig| rig.flush().unwrap());
        rig.change(0).unwrap();
        assert_eq!(rig.checkpointed()[0], 12);
        writer.join().unwrap();
        assert_eq!(rig.disk.contents().written[0], 12);
    });
}

#[test]
fn one_change_is_written_once_whatever_an_idle_guard_and_the_disk_do() {
    for fails in [false, true] {
        model(3, move || {
            let rig = Rig::new(1);
            rig.open_another(&[]);
            rig.change(0).unwrap();
            fails.then(|| rig.disk.fail_next(Call::Write));
            let idle = rig.spawn(|rig| drop(rig.file.write(&rig.worker, 0).unwrap()));
            assert_eq!(rig.flush().is_err(), fails);
            idle.join().unwrap();
            assert_eq!(rig.checkpointed()[0], 11);
            assert_eq!(rig.disk.contents().history, [(11, 11)]);
            rig.has_all_frames();
        });
    }
}
