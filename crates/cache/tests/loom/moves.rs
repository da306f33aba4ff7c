//! A page changes frames while others read, write, evict, save and drop it.

use numapool_cache::{ErrorKind, PartitionId};

use crate::rig::{PAGES, Rig, model};

/// Runs `during` beside a move of page 1, which is dirty and holds 21, and then runs `after`. The
/// cache's only other frame is first empty and then has the clean page 0, so that the move is first
/// a copy and then an exchange.
fn with_a_mover(preemptions: usize, new: fn(u32) -> Rig, during: fn(&Rig), after: fn(&Rig)) {
    for exchanges in [false, true] {
        model(preemptions, move || {
            let rig = new(2);
            assert_eq!(rig.read(0).unwrap(), 10);
            rig.change(1).unwrap();
            if !exchanges {
                rig.file.discard(&rig.worker, 0).unwrap();
            }
            let mover = rig.spawn(|rig| moves(rig, 1));
            during(&rig);
            mover.join().unwrap();
            after(&rig);
        });
    }
}

fn moves(rig: &Rig, page: u64) -> bool {
    rig.file.move_page(&rig.worker, page, PartitionId::new(0))
}

fn nothing_is_lost(rig: &Rig) {
    assert_eq!((rig.read(0).unwrap(), rig.checkpointed()[1]), (10, 21));
    rig.has_all_frames();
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
    let read = |rig: &Rig| assert_eq!(rig.read(1).unwrap(), 21);
    let read_cached =
        |rig: &Rig| assert_eq!(rig.file.read_cached(&rig.worker, 1).unwrap().unwrap()[0], 21);
    let nothing_was_evicted = |rig: &Rig| {
        let disk = rig.disk.contents();
        assert_eq!((disk.reads, &disk.written[..]), (2, &PAGES[..]));
    };
    let biased = |frames| Rig::with(frames, |settings| settings.toy_scale(1, Some(0)));
    with_a_mover(2, Rig::new, read, nothing_was_evicted);
    with_a_mover(2, Rig::new, read_cached, nothing_was_evicted);
    with_a_mover(
        2,
        biased,
        |rig| (0..2).for_each(|_| assert_eq!(rig.read(1).unwrap(), 21)),
        nothing_was_evicted,
    );
}

#[test]
fn against_a_reader_of_the_page_that_gives_way() {
    with_a_mover(2, Rig::new, |rig| assert_eq!(rig.read(0).unwrap(), 10), |_| ());
}

#[test]
fn against_a_pin() {
    let pin = |rig: &Rig| {
        let pin = rig.file.pin(&rig.worker, 1).unwrap();
        assert_eq!(rig.file.read(&rig.worker, 1).unwrap().hint(), pin.hint());
    };
    with_a_mover(2, Rig::new, pin, |_| ());
}

#[test]
fn against_a_writer() {
    let saved = |rig: &Rig| assert_eq!(rig.checkpointed()[1], 22);
    with_a_mover(3, Rig::new, |rig| rig.change(1).unwrap(), saved);
}

#[test]
fn against_an_evictor() {
    let evict = |rig: &Rig| {
        let outcome = rig.file.pin(&rig.worker, 2).map(drop).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(()) | Err(ErrorKind::PoolFull)));
    };
    with_a_mover(2, Rig::impatient, evict, |rig| assert_eq!(rig.read(1).unwrap(), 21));
    with_a_mover(1, Rig::impatient, evict, nothing_is_lost);
}

#[test]
fn against_a_checkpoint() {
    let checkpoint = |rig: &Rig| assert_eq!(rig.checkpointed()[1], 21);
    let the_log_went_first = |rig: &Rig| assert_eq!(rig.disk.contents().history, [(21, 21)]);
    let with_two_files = |frames| {
        let rig = Rig::new(frames);
        rig.open_another(&[]);
        rig
    };
    with_a_mover(2, Rig::new, checkpoint, the_log_went_first);
    with_a_mover(2, with_two_files, checkpoint, the_log_went_first);
}

#[test]
fn against_a_truncation() {
    let is_gone = |rig: &Rig| {
        rig.file.extend(1).unwrap();
        assert_eq!(rig.read(1).unwrap(), 0);
    };
    with_a_mover(2, Rig::new, |rig| rig.file.truncate(&rig.worker, 1).unwrap(), is_gone);
}

#[test]
fn against_a_discard() {
    let is_gone = |rig: &Rig| assert_eq!(rig.read(1).unwrap(), 20);
    with_a_mover(2, Rig::new, |rig| rig.file.discard(&rig.worker, 1).unwrap(), is_gone);
}

#[test]
fn against_a_close() {
    with_a_mover(
        1,
        Rig::new,
        |rig| rig.file.close(&rig.worker).unwrap(),
        |rig| {
            assert_eq!((rig.disk.synced(), rig.file.resident_pages()), (vec![10, 21, 30], vec![]));
        },
    );
}

#[test]
fn against_another_move() {
    with_a_mover(1, Rig::new, |rig| _ = moves(rig, 0), nothing_is_lost);
}
