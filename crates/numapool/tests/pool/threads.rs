//! Threads and pools that come and go.

use std::cell::RefCell;
use std::sync::{Barrier, mpsc};

use numapool::{PageFile, Pool};

use crate::support::*;

fn records(pool: &Pool) -> usize {
    pool.stats().nodes.iter().map(|node| node.worker_records).sum()
}

#[test]
fn records_are_reused_and_their_counts_kept() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 1);
    for _ in 0..50 {
        let file = file.clone();
        std::thread::spawn(move || drop(file.read(0))).join().unwrap();
    }
    assert!(records(&pool) <= pool.nodes().len());
    assert_eq!(pool.counters().hits, 49);
}

#[test]
fn hundreds_of_threads_hold_one_page_at_once_and_a_writer_sees_them_all() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 1);
    (0..1000).for_each(|_| drop(file.read(0)));
    let meeting = Barrier::new(301);
    std::thread::scope(|scope| {
        for _ in 0..300 {
            scope.spawn(|| {
                let guard = file.read(0).unwrap();
                meeting.wait();
                meeting.wait();
                assert_eq!(stamp_of(&guard), 0);
            });
        }
        meeting.wait();
        let was_refused = file.try_write(0).unwrap().is_none();
        meeting.wait();
        stamp(&mut file.write(0).unwrap(), 1);
        assert!(was_refused);
    });
    assert!(records(&pool) >= 301);
}

#[test]
fn threads_that_miss_on_one_page_share_one_read() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    let watcher = pool.clone();
    spy.before(move |_| {
        while watcher.counters().latch_waits < 7 {
            std::thread::yield_now();
        }
        Ok(())
    });
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| assert_eq!(stamp_of(&file.read(3).unwrap()), 3))))
    });
    spy.heal();
    assert_eq!(spy.take_calls(), [Call::Read(3, 1)]);
}

#[test]
fn one_thread_keeps_many_pools_apart_and_outlives_them() {
    for round in 0..20 {
        let files: Vec<_> = (0..5).map(|_| numbered(&small(16).build().unwrap(), 1).0).collect();
        (round..).zip(&files).for_each(|(value, file)| stamp(&mut file.write(0).unwrap(), value));
        for _ in 0..300 {
            assert!(
                (round..)
                    .zip(&files)
                    .all(|(value, file)| stamp_of(&file.read(0).unwrap()) == value)
            );
        }
    }
}

#[test]
fn the_pool_works_from_a_thread_local_destructor() {
    struct Farewell(PageFile, mpsc::Sender<u64>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.1.send(stamp_of(&self.0.read(2).unwrap())).unwrap();
        }
    }
    thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });

    let ((file, _), (sender, values)) = (numbered(&small(16).build().unwrap(), 3), mpsc::channel());
    let thread = std::thread::spawn(move || {
        // Registered first, so destroyed after the pool's own thread-local state.
        FAREWELL.set(Some(Farewell(file.clone(), sender)));
        drop(file.read(1));
    });
    thread.join().unwrap();
    assert_eq!(values.recv(), Ok(2));
}
