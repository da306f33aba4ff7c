//! Dropping a file's last handle: it is saved and closed, or somebody is told.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use numapool::store::{MemoryStore, SlowStore};
use numapool::{Error, ErrorKind, FileOptions, IoEngine, Pool, Store};

use crate::support::*;

fn reporting(frames: u64) -> (Pool, Receiver<Error>) {
    let (sender, errors) = mpsc::channel();
    let builder = small(frames).wait_timeout(Duration::MAX);
    (builder.on_error(move |error| _ = sender.send(error.clone())).build().unwrap(), errors)
}

#[test]
fn the_last_handle_saves_the_file_and_frees_it_for_a_restore() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).build().unwrap(), dir.path().join("table"));
    let file = pool.create(&path).unwrap();
    file.overwrite(file.extend(1).unwrap()).unwrap().fill(1);
    let pin = pool.open(&path).unwrap().pin(0).unwrap().into_owned();
    drop(file);
    assert_eq!(pool.stats().files.len(), 1);
    drop(pin);
    assert_eq!(std::fs::read(&path).unwrap(), [1; PAGE]);

    std::fs::write(&path, [2; PAGE]).unwrap();
    assert_eq!(pool.open(&path).unwrap().read(0).unwrap()[0], 2);
    small(16).build().unwrap().open(&path).expect("the lock has gone too");
}

#[test]
fn opening_races_with_the_last_drop_and_loses_no_change() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).build().unwrap(), dir.path().join("table"));
    pool.create(&path).unwrap().extend(1).unwrap();
    let count = || (0..50).for_each(|_| pool.open(&path).unwrap().write(0).unwrap()[0] += 1);
    std::thread::scope(|scope| _ = [(); 4].map(|()| scope.spawn(count)));
    assert_eq!(std::fs::read(&path).unwrap()[0], 200);
}

#[test]
fn a_store_that_fails_keeps_its_pages_until_they_can_be_saved() {
    for by_attaching in [false, true] {
        let (pool, errors) = reporting(16);
        let (file, spy) = numbered(&pool, 4);
        stamp(&mut file.write(1).unwrap(), 10);
        spy.fail(|call| matches!(call, Call::Write(..)));
        drop(file);
        assert_eq!(errors.try_iter().map(|error| error.page()).collect::<Vec<_>>(), [Some(1)]);
        assert_eq!(
            [kind(pool.checkpoint()), kind(pool.attach("numbered", spy.clone()))],
            [ErrorKind::Io; 2]
        );

        spy.heal();
        if by_attaching {
            stamp(&mut pool.attach("numbered", spy.clone()).unwrap().write(2).unwrap(), 20);
        } else {
            pool.checkpoint().unwrap();
        }
        assert_eq!((spy.stored(1), pool.stats().files.len()), (10, 0));
    }
}

#[test]
fn forgotten_guards_do_not_hang_it_and_what_they_hold_back_fails_checkpoints() {
    let (pool, errors) = reporting(16);
    let (file, spy) = numbered(&pool, 4);
    (0..3).for_each(|page| stamp(&mut file.write(page).unwrap(), 10));
    on_another_thread(|| std::mem::forget((file.read(0), file.write(1), file.pin(2))));
    drop(file);
    assert_eq!([0, 1, 2].map(|page| spy.stored(page)), [10, 1, 10]);
    assert_eq!(errors.try_iter().map(|error| error.page()).collect::<Vec<_>>(), [Some(1)]);
    assert_eq!([kind(pool.checkpoint()), kind(pool.checkpoint())], [ErrorKind::Unsaved; 2]);

    spy.bytes.write_at(&[7], 0).unwrap();
    let reopened = pool.attach("numbered", spy).unwrap();
    assert_eq!(stamp_of(&reopened.read(0).unwrap()), 7);
    reopened.mark_recovered().unwrap();
    pool.close().unwrap();
}

#[test]
fn a_failure_in_the_writer_outlives_the_handle() {
    let (pool, _errors) = reporting(64);
    let (file, spy) = numbered(&pool, 200);
    (0..200).for_each(|page| stamp(&mut file.write(page).unwrap(), 777));
    spy.fail(|call| matches!(call, Call::Write(..)));
    pool.step_writer(pool.nodes()[0], Duration::from_secs(1)).unwrap();
    spy.heal();
    drop(file);
    assert_eq!(kind(pool.checkpoint()), ErrorKind::Io);
    pool.checkpoint().unwrap();
}

#[test]
fn a_deleted_file_is_missed_only_if_it_had_changes_and_for_good_only_if_they_were_logged() {
    for (changes, logs, failures) in [(false, false, 0), (true, false, 1), (true, true, 3)] {
        let ((pool, errors), dir) = (reporting(16), tempfile::tempdir().unwrap());
        let file = pool.create(dir.path().join("scratch")).unwrap();
        file.extend(1).and_then(|_| file.checkpoint()).unwrap();
        changes.then(|| file.write(0).unwrap()[0] = 1);
        logs.then(|| file.write(0).unwrap().set_log_position(1));
        drop((dir, file));
        assert_eq!(errors.try_iter().count(), usize::from(changes));
        assert_eq!((0..3).filter(|_| pool.checkpoint().is_err()).count(), failures);
    }
}

#[test]
fn a_store_that_has_died_can_be_given_up() {
    let (pool, _errors) = reporting(16);
    let (file, spy) = numbered(&pool, 4);
    stamp(&mut file.write(1).unwrap(), 10);
    spy.fail(|call| call != Call::Sync);
    drop(file);
    pool.abandon_unsaved().unwrap();
    numbered(&pool, 4);
    pool.close().unwrap();
}

#[test]
fn the_store_goes_with_the_last_handle_although_it_was_being_read_ahead() {
    let pool = small(256).wait_timeout(Duration::MAX).io_engine(IoEngine::Threads).build().unwrap();
    let store =
        Arc::new(SlowStore::new(MemoryStore::with_size(1 << 20), Duration::from_millis(5), 1));
    let file =
        pool.attach_with("slow", store.clone(), &FileOptions::new().read_only(true)).unwrap();
    file.prefetch(0..8);
    drop(file);
    assert_eq!(pool.stats().partitions.iter().map(|part| part.empty).sum::<u64>(), 256);
    // The I/O thread lets go a moment after the pages have come.
    while Arc::strong_count(&store) > 1 {
        std::thread::yield_now();
    }
}

#[test]
fn a_shrink_that_is_waiting_for_a_page_does_not_cost_its_changes() {
    let pool = small(32).wait_timeout(Duration::from_secs(60)).build().unwrap();
    let (file, spy) = numbered(&pool, 32);
    (0..32).for_each(|page| stamp(&mut file.write(page).unwrap(), 777));
    let guards = Vec::from_iter((0..32).map(|page| file.read_owned(page).unwrap()));
    std::thread::scope(|scope| {
        let shrink = scope.spawn(|| pool.resize(16 * PAGE as u64));
        // For a moment in each of its tries, the shrink keeps new readers out.
        let is_open = |page| file.try_read_cached(page).unwrap().is_some();
        while (0..32).all(is_open) && !shrink.is_finished() {}
        drop(file);
        drop(guards);
    });
    assert!((0..32).all(|page| spy.stored(page) == 777));
    pool.checkpoint().unwrap();
}
