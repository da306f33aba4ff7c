//! A shrink from two frames to one, against all that may hold or take the second.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use numapool_cache::{Cache, ErrorKind, FileSettings, Memory, Settings};
use numapool_ids::NodeRank;
use numapool_store::{MemoryStore, Store};
use numapool_sync::AccessCheck;

use crate::disk::Disk;
use crate::rig::{Rig, model, spawn, unless};

/// The memory of the second frame.
#[derive(Default)]
struct Mapped {
    access: AccessCheck,
    /// A plain std atomic, so that it orders nothing in the model.
    is_released: AtomicBool,
}

impl Mapped {
    fn touch(&self) {
        self.access.read();
        assert!(!self.is_released.load(Relaxed), "the frame is held after its release");
    }

    fn release(&self) {
        self.access.write();
        self.is_released.store(true, Relaxed);
    }
}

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

    /// Page 1 is listed in the second frame, and page 0 is as hot. Only an aligned page is listed.
    fn with_a_listed_page() -> Self {
        let (node, store) = (NodeRank::new(0), MemoryStore::new());
        store.write_at(&[20; 1024], 0).unwrap();
        let settings = Settings::new(512).toy_scale(1, Some(0)).wait_timeout(Duration::ZERO);
        let cache = Cache::new(settings, Memory::heap(&[(node, 2)], vec![vec![10]])).unwrap();
        let file = cache.open("toy", store, FileSettings::default()).unwrap();
        let rig =
            Self { worker: cache.worker(node).unwrap(), cache, file, disk: Disk::holding(&[]) };
        [0, 0, 1, 1, 1].into_iter().for_each(|page| _ = rig.read(page).unwrap());
        assert!(rig.file.read_listed((&rig.worker).into(), 1).is_some());
        rig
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
            let (twin, memory) = (rig.twin(), Arc::new(Mapped::default()));
            let mapped = memory.clone();
            let reader = spawn(move || {
                if let Some(guard) =
                    unless(ErrorKind::PoolFull, twin.file.read(&twin.worker, wanted))
                {
                    mapped.touch();
                    assert_eq!(u64::from(guard[0]), 10 * (wanted + 1));
                }
            });
            rig.shrink(|| memory.release());
            reader.join().unwrap();
            drop(first);
            rig.has_all_frames();
        });
    }
}

#[test]
fn no_slot_has_a_frame_once_it_is_released() {
    // A page that has moved is not listed, so each of these holds the second frame or nothing.
    let holders: [fn(&Rig, &Mapped); 3] = [
        |rig, it| _ = rig.file.read_listed((&rig.worker).into(), 1).inspect(|_| it.touch()),
        |rig, it| _ = rig.file.read_listed_owned((&rig.worker).into(), 1).inspect(|_| it.touch()),
        |rig, it| _ = rig.file.pin_listed((&rig.worker).into(), 1).inspect(|_| it.touch()),
    ];
    for (hold, moves) in holders.into_iter().flat_map(|hold| [(hold, false), (hold, true)]) {
        model(2, move || {
            let rig = Rig::with_a_listed_page();
            if moves {
                rig.file.discard(&rig.worker, 0).unwrap();
            }
            let (twin, memory) = (rig.twin(), Arc::new(Mapped::default()));
            let mapped = memory.clone();
            let holder = spawn(move || hold(&twin, &mapped));
            let has_shrunk = rig.shrink(|| memory.release());
            holder.join().unwrap();
            assert!(has_shrunk || rig.shrink(|| ()));
            assert!(rig.file.read_listed((&rig.worker).into(), 1).is_none());
            assert_eq!(rig.read(1).unwrap(), 20);
        });
    }
}

/// A guard that goes between the shrink's tries leaves the page to be moved under its write latch.
#[test]
fn a_page_that_moves_under_its_latch_stays_dirty_and_is_found_by_those_who_waited() {
    for writes in [false, true] {
        model(2, move || {
            let rig = Rig::with_a_page_to_move();
            let guard = rig.file.read(&rig.worker, 1).unwrap();
            let shrinker = rig.spawn(|rig| rig.shrink(|| ()));
            drop(guard);
            match writes {
                true => rig.change(1).unwrap(),
                false => assert_eq!(rig.read(1).unwrap(), 21),
            }
            assert!(shrinker.join().unwrap() || rig.shrink(|| ()));
            assert_eq!(rig.checkpointed()[1], 21 + u8::from(writes));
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
fn its_latch_is_not_taken_for_a_guard_that_a_dropped_file_forgot() {
    model(2, || {
        let rig = Rig::with_a_page_to_move();
        let guard = rig.file.read(&rig.worker, 1).unwrap();
        let shrinker = rig.spawn(|rig| rig.shrink(|| ()));
        drop(guard);
        // The two preemptions are needed to catch the shrink with its latch.
        loom::thread::yield_now();
        loom::stop_exploring();
        rig.file.close_unused(&rig.worker).unwrap();
        shrinker.join().unwrap();
        assert_eq!(rig.disk.synced()[1], 21);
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
