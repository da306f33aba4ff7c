//! A page changes frames while others read, write, evict, save and drop it.

use numapool_cache::{ErrorKind, PartitionId};

use crate::rig::{PAGES, Rig, model, unless};

/// Runs `check` on a cache of two frames, in one of which page 1 is dirty and holds 21. The other
/// frame is empty, and then has the clean page 0, so that a move is first a copy and then an exchange.
fn with_a_mover(new: fn(u32) -> Rig, check: fn(&Rig)) {
    for exchanges in [false, true] {
        model(2, move || {
            let rig = new(2);
            assert_eq!(rig.read(0).unwrap(), 10);
            rig.change(1).unwrap();
            if !exchanges {
                rig.file.discard(&rig.worker, 0).unwrap();
            }
            let mover = rig.spawn(|rig| moves(rig, 1));
            check(&rig);
            mover.join().unwrap();
            rig.has_all_frames();
        });
    }
}

fn moves(rig: &Rig, page: u64) -> bool {
    rig.file.move_page(&rig.worker, page, PartitionId::new(0))
}

#[test]
fn left_alone_it_moves() {
    model(0, || {
        let rig = Rig::new(2);
        rig.change(1).unwrap();
        let frame = || rig.file.read(&rig.worker, 1).unwrap().hint();
        let first = frame();
        assert!(moves(&rig, 1) && frame() != first);
        rig.read(0).unwrap();
        assert!(moves(&rig, 1) && frame() == first);
    });
}

#[test]
fn against_a_reader() {
    let check = |rig: &Rig| {
        let reads = rig.disk.contents().reads;
        assert_eq!(rig.read(1).unwrap(), 21);
        assert_eq!(rig.file.read_cached(&rig.worker, 1).unwrap().unwrap()[0], 21);
        assert_eq!(rig.disk.contents().reads, reads);
        assert_eq!(rig.disk.contents().written, PAGES, "a move evicts nothing");
    };
    with_a_mover(Rig::new, check);
    with_a_mover(|frames| Rig::with(frames, |settings| settings.toy_scale(1, Some(0))), check);
}

#[test]
fn against_a_reader_of_the_page_that_gives_way() {
    with_a_mover(Rig::new, |rig| {
        assert_eq!(rig.read(0).unwrap(), 10);
    });
}

#[test]
fn against_a_pin() {
    with_a_mover(Rig::new, |rig| {
        let pin = rig.file.pin(&rig.worker, 1).unwrap();
        assert_eq!(rig.file.read(&rig.worker, 1).unwrap().hint(), pin.hint());
    });
}

#[test]
fn against_a_writer() {
    with_a_mover(Rig::new, |rig| {
        rig.change(1).unwrap();
        assert_eq!(rig.checkpointed()[1], 22);
    });
}

#[test]
fn against_an_evictor() {
    with_a_mover(Rig::impatient, |rig| {
        rig.evict_for(2);
        assert!(unless(ErrorKind::PoolFull, rig.read(1)).is_none_or(|byte| byte == 21));
    });
}

#[test]
fn against_a_checkpoint() {
    let check = |rig: &Rig| {
        assert_eq!(rig.checkpointed()[1], 21);
        assert_eq!(rig.disk.contents().history, [(21, 21)], "the log goes first");
    };
    with_a_mover(Rig::new, check);
    with_a_mover(Rig::new, |rig| {
        let _other = rig.open_another(&[]);
        assert_eq!(rig.checkpointed()[1], 21);
    });
}

#[test]
fn against_a_truncation() {
    with_a_mover(Rig::new, |rig| {
        rig.file.truncate(&rig.worker, 1).unwrap();
        rig.file.extend(1).unwrap();
        assert_eq!(rig.read(1).unwrap(), 0);
    });
}

#[test]
fn against_a_discard() {
    with_a_mover(Rig::new, |rig| {
        rig.file.discard(&rig.worker, 1).unwrap();
        assert_eq!(rig.read(1).unwrap(), 20);
    });
}

#[test]
fn against_a_close() {
    with_a_mover(Rig::new, |rig| {
        rig.file.close(&rig.worker).unwrap();
        assert_eq!(rig.disk.synced(), [10, 21, 30]);
        assert!(rig.file.resident_pages().is_empty());
    });
}

#[test]
fn against_another_move() {
    with_a_mover(Rig::new, |rig| {
        moves(rig, 0);
        assert_eq!((rig.read(0).unwrap(), rig.checkpointed()[1]), (10, 21));
    });
}
