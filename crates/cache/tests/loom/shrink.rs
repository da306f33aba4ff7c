//! A shrink from two frames to one, against all that may hold or take the second.

use std::sync::Arc;
use std::time::Duration;

use numapool_cache::ErrorKind;
use numapool_sync::AccessCheck;

use crate::rig::{Rig, model, spawn, unless};

impl Rig {
    /// Tells whether it got there. `release` stands for unmapping the second frame.
    fn shrink(&self, mut release: impl FnMut()) -> bool {
        let mut resizer = self.cache.resizer(Duration::MAX).unwrap();
        let outcome = resizer.shrink(&self.worker, &[1], |_| {
            release();
            Ok(())
        });
        let has_shrunk = unless(ErrorKind::Timeout, outcome).is_some();
        assert_eq!(self.cache.frames(), if has_shrunk { 1 } else { 2 });
        has_shrunk
    }

    /// Page 1 is dirty and in the second frame, and the first is empty.
    fn with_a_page_to_move() -> Self {
        let rig = Self::impatient(2);
        rig.read(0).and_then(|_| rig.change(1)).unwrap();
        rig.file.discard(&rig.worker, 0).unwrap();
        rig
    }
}

#[test]
fn nobody_has_a_frame_once_it_is_released() {
    // The miss finds the second frame empty, or with a page to evict, or its page is there.
    for (loaded, wanted) in [(1, 2), (2, 2), (2, 1)] {
        model(2, move || {
            let rig = Rig::impatient(2);
            let first = rig.file.read(&rig.worker, 0).unwrap();
            (1..loaded).for_each(|page| _ = rig.read(page).unwrap());
            let (twin, memory) = (rig.twin(), Arc::new(AccessCheck::default()));
            let mapped = memory.clone();
            let reader = spawn(move || {
                if let Some(guard) =
                    unless(ErrorKind::PoolFull, twin.file.read(&twin.worker, wanted))
                {
                    mapped.read();
                    assert_eq!(u64::from(guard[0]), 10 * (wanted + 1));
                }
            });
            rig.shrink(|| memory.write());
            reader.join().unwrap();
            drop(first);
            rig.has_all_frames();
        });
    }
}

#[test]
fn a_change_survives_it() {
    model(1, || {
        let rig = Rig::with_a_page_to_move();
        let writer = rig.spawn(|rig| rig.change(1).unwrap());
        let has_shrunk = rig.shrink(|| ());
        writer.join().unwrap();
        assert!(has_shrunk || rig.shrink(|| ()));
        assert_eq!(rig.checkpointed()[1], 22);
        rig.has_all_frames();
    });
}

#[test]
fn a_checkpoint_saves_a_page_that_it_moves_or_evicts() {
    model(1, || {
        let rig = Rig::with_a_page_to_move();
        let shrinker = rig.spawn(|rig| rig.shrink(|| ()));
        if unless(ErrorKind::Timeout, rig.checkpoint()).is_some() {
            assert_eq!(rig.disk.synced()[1], 21);
        }
        shrinker.join().unwrap();
        assert_eq!(rig.checkpointed()[1], 21);
    });
}

#[test]
fn a_truncation_finds_a_page_in_a_frame_that_has_just_come_back() {
    model(2, || {
        let rig = Rig::impatient(2);
        assert!(rig.shrink(|| ()));
        let other = rig.open_another(&[1]);
        let _first = other.read(&rig.worker, 0).unwrap();
        let grower = rig.spawn(|rig| rig.cache.resizer(Duration::MAX).unwrap().grow(&[2]));
        unless(ErrorKind::PoolFull, rig.read(2));
        rig.file.truncate(&rig.worker, 0).unwrap();
        assert_eq!(rig.file.resident_by_node(), [0]);
        grower.join().unwrap();
    });
}
