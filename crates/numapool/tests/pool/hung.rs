//! A store that hangs, as a lost NFS mount does, holds up no other file and can be abandoned.

use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use numapool::store::{MemoryStore, SlowStore};
use numapool::{ErrorKind, IoEngine, PageFile, Pool, Result};

use crate::support::{Call, Spy, kind, numbered, small, stamp, stamp_of};

/// Far longer than anything here should take. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// Keeps some calls of a store from returning, until it is dropped.
struct Hang(Arc<(Mutex<(bool, usize)>, Condvar)>);

impl Hang {
    fn new(spy: &Spy, which: fn(Call) -> bool) -> Self {
        let shared = Arc::new((Mutex::new((true, 0)), Condvar::new()));
        let inner = shared.clone();
        spy.before(move |call| {
            let mut state = inner.0.lock().unwrap();
            state.1 += usize::from(which(call));
            inner.1.notify_all();
            drop(inner.1.wait_while(state, |(hangs, _)| *hangs && which(call)));
            Ok(())
        });
        Self(shared)
    }

    fn wait_for(&self, calls: usize) {
        let waited =
            self.0
                .1
                .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |(_, hung)| *hung < calls);
        assert!(!waited.unwrap().1.timed_out(), "the store was not called");
    }
}

impl Drop for Hang {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().0 = false;
        self.0.1.notify_all();
    }
}

fn is_write(call: Call) -> bool {
    matches!(call, Call::Write(..))
}

fn is_read(call: Call) -> bool {
    matches!(call, Call::Read(..))
}

/// Runs `test` on a pool with I/O threads, a file that it can hang and a healthy one.
fn with_two_files(frames: u64, test: fn(&Pool, &PageFile, &Spy, &PageFile)) {
    let (done, outcome) = mpsc::channel();
    let thread = thread::spawn(move || {
        let pool = small(frames).io_engine(IoEngine::Threads).on_error(|_| {}).build().unwrap();
        let (bad, spy) = numbered(&pool, 4 * frames);
        let good = pool.attach("good", Spy::default()).unwrap();
        good.extend(4 * frames).unwrap();
        test(&pool, &bad, &spy, &good);
        done.send(()).unwrap();
    });
    assert_ne!(
        outcome.recv_timeout(PATIENCE),
        Err(mpsc::RecvTimeoutError::Timeout),
        "a call hangs"
    );
    thread.join().unwrap();
}

fn in_background(
    file: &PageFile,
    call: fn(&PageFile) -> Result<()>,
) -> thread::JoinHandle<Result<()>> {
    let file = file.clone();
    thread::spawn(move || call(&file))
}

fn works(file: &PageFile) {
    (0..file.pages()).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 1));
    file.flush().and_then(|()| file.checkpoint()).unwrap();
    let mut scan = file.scan(0..file.pages());
    while let Some(page) = scan.next_page().unwrap() {
        assert_eq!(stamp_of(&page), page.page() + 1);
    }
}

#[track_caller]
fn assert_times_out<T>(outcome: Result<T>) {
    let error = outcome.err().expect("it should have timed out");
    assert_eq!(
        (error.kind(), error.file()),
        (ErrorKind::Timeout, Some("numbered".as_ref())),
        "{error}"
    );
}

#[test]
fn misses_and_the_writer_leave_the_dirty_pages_of_a_hung_file_alone() {
    with_two_files(64, |pool, bad, spy, good| {
        (0..20).for_each(|page| stamp(&mut bad.write(2 * page).unwrap(), 7));
        let hang = Hang::new(spy, is_write);
        works(good);
        hang.wait_for(1);
        pool.step_writer(pool.nodes()[0], Duration::from_secs(1)).unwrap();
        good.close().unwrap();
        drop(hang);
        bad.close().unwrap();
        assert!((0..20).all(|page| spy.stored(2 * page) == 7));
    });
}

#[test]
fn those_who_wait_for_a_hung_write_time_out_and_lose_nothing() {
    with_two_files(64, |pool, bad, spy, good| {
        stamp(&mut bad.write(3).unwrap(), 7);
        let hang = Hang::new(spy, is_write);
        let flush = in_background(bad, PageFile::flush);
        hang.wait_for(1);
        stamp(&mut bad.write(5).unwrap(), 8);
        stamp(&mut good.write(0).unwrap(), 9);
        let before = pool.counters().syncs;
        assert_times_out(pool.checkpoint());
        assert_eq!(pool.counters().syncs - before, 1, "the healthy file is saved all the same");
        for outcome in [bad.flush(), bad.checkpoint(), bad.truncate(1), bad.close(), pool.close()] {
            assert_times_out(outcome);
        }
        drop(hang);
        flush.join().unwrap().unwrap();
        // The lanes of the checkpoint that gave up may take a moment to return.
        (0..).find(|_| bad.close().is_ok());
        assert_eq!([spy.stored(3), spy.stored(5)], [7, 8]);
    });
}

#[test]
fn a_second_reader_of_a_page_whose_read_hangs_times_out() {
    with_two_files(64, |_, bad, spy, _| {
        let hang = Hang::new(spy, is_read);
        let first = in_background(bad, |file| file.read(3).map(drop));
        hang.wait_for(1);
        assert_times_out(bad.read(3));
        drop(hang);
        first.join().unwrap().unwrap();
        assert_eq!(stamp_of(&bad.read(3).unwrap()), 3);
    });
}

#[test]
fn hung_prefetches_take_only_a_share_of_the_frames_and_threads() {
    with_two_files(1024, |pool, bad, spy, good| {
        let hang = Hang::new(spy, is_read);
        (0..8).for_each(|part| bad.prefetch(part * 128..(part + 1) * 128));
        hang.wait_for(4);
        assert_eq!(bad.resident_pages().len(), 128);

        let spy = Spy::default();
        let second = pool.attach("second", spy.clone()).unwrap();
        second.extend(2000).unwrap();
        let _hang = Hang::new(&spy, is_read);
        (0..1000).for_each(|page| second.prefetch(2 * page..2 * page + 1));
        assert_eq!(second.resident_pages().len(), 62, "half of the reads that the first left");
        works(good);
    });
}

#[test]
fn a_shrink_does_not_hang_when_hung_writes_have_all_the_threads() {
    let pool = small(512).partitions(1).background(true).writer(false).on_error(|_| {});
    let pool = pool.wait_timeout(Duration::from_secs(2)).build().unwrap();
    // Each flush takes as many lanes as it may, which leaves none of these files another.
    let flush = |(index, lanes)| {
        let spy = Spy::default();
        let file = pool.attach(format!("file {index}"), spy.clone()).unwrap();
        file.extend(256).unwrap();
        (0..256).step_by(2).for_each(|page| stamp(&mut file.write(page).unwrap(), 7));
        let hang = Hang::new(&spy, is_write);
        let flusher = in_background(&file, PageFile::flush);
        hang.wait_for(lanes);
        (hang, flusher, file)
    };
    let _flushes: Vec<_> = [32, 32, 32, 19].into_iter().enumerate().map(flush).collect();
    let ((done, outcome), shrinking) = (mpsc::channel(), pool.clone());
    thread::spawn(move || done.send(shrinking.resize(16 * shrinking.page_size() as u64)));
    assert_eq!(kind(outcome.recv_timeout(PATIENCE).expect("it hangs")), ErrorKind::Timeout);
}

#[test]
fn abandon_gets_out_of_any_call_and_reopening_waits_for_that_call() {
    type Case = (fn(Call) -> bool, fn(&PageFile) -> Result<()>);
    const CASES: [Case; 7] = [
        (
            |call| call == Call::Read(10, 1),
            |file| file.read(11).and_then(|_parent| file.read(10).map(drop)),
        ),
        (is_read, |file| file.read(9).map(drop)),
        (is_write, PageFile::flush),
        (is_write, PageFile::close),
        (|call| call == Call::Sync, PageFile::checkpoint),
        (|call| call == Call::Resize, |file| file.truncate(2)),
        (|call| call == Call::Resize, |file| file.extend(1).map(drop)),
    ];
    let run = |(hangs, call): Case| {
        let pool = small(16).on_error(|_| {}).build().unwrap();
        let (bad, spy) = numbered(&pool, 32);
        stamp(&mut bad.write(3).unwrap(), 7);
        let hang = Hang::new(&spy, hangs);
        let caller = in_background(&bad, call);
        hang.wait_for(1);
        bad.abandon().unwrap();
        assert_eq!(kind(pool.attach("numbered", spy.clone())), ErrorKind::Locked);
        pool.checkpoint().unwrap();
        let is_hidden = || {
            kind(bad.read(3)) == ErrorKind::Closed && kind(bad.overwrite(4)) == ErrorKind::Closed
        };
        assert!(is_hidden());

        drop(hang);
        let _ = caller.join().unwrap();
        // A page that was under a guard is left to eviction, and can only be read.
        assert!(is_hidden() && bad.resident_pages().iter().all(|&page| page == 11));
        assert_eq!(kind(bad.write(11)), ErrorKind::Closed);
        let again = pool.attach("numbered", spy.clone()).unwrap();
        assert_eq!(stamp_of(&again.read(1).unwrap()), 1);
        pool.close().unwrap();
    };
    thread::scope(|scope| {
        CASES.map(|case| scope.spawn(move || run(case))).map(|case| case.join().unwrap())
    });
}

#[test]
fn a_pool_can_be_dropped_while_its_own_thread_hangs() {
    let (done, outcome) = mpsc::channel();
    // Without I/O threads, a drop writes by itself any page that the writer has not taken.
    for (engine, dirty) in [(IoEngine::Threads, 32), (IoEngine::Inline, 1)] {
        let done = done.clone();
        thread::spawn(move || {
            let pool = small(64)
                .background(true)
                .replacement(numapool::Replacement::Clock)
                .io_engine(engine)
                .on_error(|_| {})
                .build()
                .unwrap();
            let (bad, spy) = numbered(&pool, 64);
            let hang = Hang::new(&spy, is_write);
            (0..dirty).for_each(|page| stamp(&mut bad.write(page).unwrap(), 7));
            // Prefetching sets the writer going, and writes nothing itself.
            let other = pool.attach("other", MemoryStore::with_size(1 << 40)).unwrap();
            let pages = (0..).take_while(|_| hang.0.0.lock().unwrap().1 == 0);
            pages.for_each(|page| other.prefetch(page..page + 1));
            drop((other, bad, pool));
            done.send(hang).unwrap();
        });
    }
    let hangs = [(); 2].map(|()| outcome.recv_timeout(PATIENCE));
    assert!(hangs.iter().all(|hang| hang.is_ok()), "a drop hangs");
}

#[test]
fn abandon_does_not_hang_with_the_destructor_of_the_store() {
    with_two_files(16, |pool, _, _, _| {
        let ((_release, released), store) = (mpsc::channel::<()>(), Spy::default());
        struct Stuck(Mutex<mpsc::Receiver<()>>);
        impl Drop for Stuck {
            fn drop(&mut self) {
                let _ = self.0.lock().unwrap().recv();
            }
        }
        let stuck = Stuck(released.into());
        store.before(move |_| {
            let _owned = &stuck;
            Ok(())
        });
        pool.attach("stuck", store).unwrap().abandon().unwrap();
        assert_eq!(kind(pool.attach("stuck", Spy::default())), ErrorKind::Locked);
    });
}

#[test]
fn a_checkpoint_of_the_pool_outlasts_a_hung_sync_only_until_the_file_is_abandoned() {
    with_two_files(16, |pool, bad, spy, good| {
        let hang = Hang::new(spy, |call| call == Call::Sync);
        thread::scope(|scope| {
            let checkpoint = scope.spawn(|| pool.checkpoint());
            hang.wait_for(1);
            works(good);
            bad.abandon().unwrap();
            checkpoint.join().unwrap().unwrap();
        });
    });
}

#[test]
fn writes_that_queue_at_a_slow_store_are_not_taken_for_hung() {
    with_two_files(64, |pool, _, _, _| {
        let store = SlowStore::new(MemoryStore::with_size(1 << 20), Duration::from_millis(50), 1);
        let file = pool.attach("slow", store).unwrap();
        (0..32).for_each(|page| drop(file.overwrite(2 * page).unwrap()));
        pool.checkpoint().unwrap();
    });
}
