//! Look-ups, loads and evictions against each other.

use numapool_cache::ErrorKind;

use crate::disk::Call;
use crate::rig::{Rig, model, unless};

#[test]
fn look_up_against_eviction() {
    for bias_after in [None, Some(0)] {
        model(2, move || {
            let rig = Rig::with(1, |settings| settings.toy_scale(1, bias_after));
            (0..2).for_each(|_| rig.evict_for(0));
            let evictor = rig.spawn(|rig| rig.evict_for(1));
            rig.evict_for(0);
            evictor.join().unwrap();
            rig.has_all_frames();
        });
    }
}

#[test]
fn two_evictors_both_get_a_frame() {
    model(2, || {
        let rig = Rig::new(2);
        let other = rig.open_another(&[1, 2]);
        (0..2).for_each(|page| drop(other.read(&rig.worker, page).unwrap()));
        let evictor = rig.spawn(|rig| rig.read(1).unwrap());
        assert_eq!((rig.read(0).unwrap(), evictor.join().unwrap()), (10, 20));
        rig.has_all_frames();
    });
}

#[test]
fn two_misses_on_one_page_share_one_read() {
    model(3, || {
        let rig = Rig::new(2);
        let other = rig.spawn(|rig| rig.change(0).unwrap());
        rig.change(0).unwrap();
        other.join().unwrap();
        assert_eq!((rig.read(0).unwrap(), rig.disk.contents().reads), (12, 1));
        rig.has_all_frames();
    });
}

#[test]
fn a_failing_read_wakes_the_waiter() {
    model(2, || {
        let rig = Rig::new(2);
        rig.disk.fail_next(Call::Read);
        let other = rig.spawn(|rig| unless(ErrorKind::Io, rig.read(0)));
        let outcomes = [unless(ErrorKind::Io, rig.read(0)), other.join().unwrap()];
        assert!(matches!(outcomes, [Some(10), None] | [None, Some(10)]), "{outcomes:?}");
        assert_eq!(rig.file.resident_by_node(), [1]);
        rig.has_all_frames();
    });
}
