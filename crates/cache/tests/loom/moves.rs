//! A page changes frames while others read, write, evict, save and drop it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use numapool_cache::{ErrorKind, PartitionId, WriteGuard};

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

/// A move wakes no task when it ends, so none may wait for one.
fn in_one_poll<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => panic!("the task waits"),
    }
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

/// The frame's state is the same before and after, so only its tag shows the exchange.
#[test]
fn nobody_gets_the_other_of_two_pages_in_the_same_state() {
    let accesses: [fn(&Rig) -> u8; 5] = [
        |rig| rig.read(1).unwrap(),
        |rig| rig.file.read(&rig.worker, 1).unwrap()[0],
        |rig| rig.file.write_at_once((&rig.worker).into(), 1).map_or(20, |guard| guard[0]),
        |rig| in_one_poll(rig.file.read_async(|| Ok(&rig.worker), 1)).unwrap()[0],
        |rig| in_one_poll(rig.file.update(|| Ok(&rig.worker), 1, |guard| guard[0])).unwrap(),
    ];
    for access in accesses {
        model(2, move || {
            let rig = Rig::new(2);
            (0..2).for_each(|page| _ = rig.read(page).unwrap());
            let mover = rig.spawn(|rig| moves(rig, 1));
            assert_eq!(access(&rig), 20);
            mover.join().unwrap();
        });
    }
}

#[test]
fn against_an_update_by_a_task() {
    let update = |rig: &Rig| {
        let change = |guard: &mut WriteGuard<'_>| {
            guard[0] += 1;
            guard.set_log_position(22);
        };
        in_one_poll(rig.file.update(|| Ok(&rig.worker), 1, change)).unwrap();
    };
    with_a_mover(2, Rig::new, update, |rig| assert_eq!(rig.checkpointed()[1], 22));
}

#[test]
fn against_guards_on_a_listed_page() {
    fn is_in_place(rig: &Rig, guard: &[u8]) {
        let again = rig.file.read(&rig.worker, 1).unwrap();
        assert_eq!((guard[0], guard.as_ptr()), (20, again.as_ptr()));
    }
    for is_owned in [false, true] {
        model(2, move || {
            // With pages of one byte, only the first frame is aligned as the directory needs.
            let rig = Rig::with(2, |settings| settings.toy_scale(1, Some(0)));
            (0..3).for_each(|_| _ = rig.read(1).unwrap());
            let worker = (&rig.worker).into();
            assert!(rig.file.read_listed(worker, 1).is_some());
            let mover = rig.spawn(|rig| moves(rig, 1));
            match is_owned {
                true => rig.file.read_listed_owned(worker, 1).map(|it| is_in_place(&rig, &it)),
                false => rig.file.read_listed(worker, 1).map(|it| is_in_place(&rig, &it)),
            };
            mover.join().unwrap();
        });
    }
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
fn against_a_deallocation() {
    let is_gone = |rig: &Rig| assert_eq!(rig.read(1).unwrap(), 0);
    with_a_mover(2, Rig::new, |rig| rig.file.deallocate(&rig.worker, 1..2).unwrap(), is_gone);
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
