//! A pool that grows and shrinks.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use numapool::{
    Builder, ErrorKind, FileOptions, HugePages, Log, NodeId, PageFile, Pool, Replacement, RingKind,
};

use crate::executor::eventually;
use crate::support::{Call, PAGE, kind, numbered, poison, small, stamp, stamp_of};

const MIB: u64 = 1 << 20;
const LONG: Duration = Duration::from_secs(60);

fn bytes(frames: u64) -> u64 {
    frames * PAGE as u64
}

fn resizable(frames: u64) -> Builder {
    small(frames).max_size(bytes(4096))
}

fn read_all(file: &PageFile, pages: impl IntoIterator<Item = u64>) {
    pages.into_iter().for_each(|page| assert_eq!(stamp_of(&file.read(page).unwrap()), page));
}

/// The pool has exactly so many frames, and every one of them works.
#[track_caller]
fn assert_frames(pool: &Pool, frames: u64) {
    let stats = pool.stats();
    assert_eq!((pool.size(), stats.frames), (bytes(frames), frames));
    assert_eq!(stats.partitions.iter().map(|it| it.frames).sum::<u64>(), frames);
    let file = pool.attach("all frames", numapool::store::MemoryStore::new()).unwrap();
    file.extend(frames + 1).unwrap();
    let _pins: Vec<_> = (0..frames).map(|page| file.pin(page).unwrap()).collect();
    assert_eq!(kind(file.pin(frames)), ErrorKind::PoolFull);
}

#[test]
fn every_size_between_the_least_and_the_most_is_met_exactly() {
    let pool = resizable(100).build().unwrap();
    for frames in [100, 4096, 16, 17, 1000, 999, 16, 4096] {
        pool.resize(bytes(frames) + 1).unwrap();
        assert_frames(&pool, frames);
    }
}

#[test]
fn a_size_out_of_bounds_names_the_bound_and_changes_nothing() {
    let pool = small(64).build().unwrap();
    assert_eq!(pool.max_size(), bytes(64));
    let node = pool.nodes()[0];
    for (outcome, words) in [
        (pool.resize(bytes(65)), "max-size"),
        (pool.resize(u64::MAX), "max-size"),
        (pool.resize(0), "least size"),
        (pool.resize_nodes([(node, bytes(65))]), "max-size"),
        (pool.resize_nodes([(NodeId::new(999), bytes(32))]), "node 999"),
        (small(64).max_size(bytes(63)).build().map(drop), "max-size"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error}");
    }
    assert_frames(&pool, 64);
    pool.close().unwrap();
    assert_eq!(kind(pool.resize(bytes(32))), ErrorKind::Closed);
}

#[test]
fn memory_comes_with_growth_and_goes_with_a_shrink() {
    for huge_pages in [HugePages::Auto, HugePages::Off] {
        let builder = Pool::builder().size(32 * MIB).max_size(512 * MIB).huge_pages(huge_pages);
        let pool = builder.build().unwrap();
        let slack = 512 * MIB / 64 + 4 * MIB * pool.nodes().len() as u64;
        for size in [32, 200, 64, 128, 32].map(|size| size * MIB) {
            pool.resize(size).unwrap();
            let audit = pool.audit().unwrap();
            let resident: u64 =
                audit.regions.iter().flat_map(|it| &it.resident).map(|on| on.bytes).sum();
            assert!((size..size + slack).contains(&resident), "{size}: {audit}");
            assert!(audit.regions.iter().all(|it| it.placed_bytes() == it.bytes), "{audit}");
        }
    }
}

#[test]
fn a_frame_that_the_pool_could_have_costs_at_most_128_bytes() {
    let machine = numapool::topology::Topology::detect().unwrap();
    for frames in (1..64).map(|n| n * 43_691).chain([(1 << 20) + 1]) {
        let plan = Pool::builder().size(MIB).max_size(frames * 8192).plan(&machine).unwrap();
        let metadata = plan.layout().bytes() + plan.shared_bytes() - MIB;
        assert!(metadata <= 128 * frames + (64 << 10), "{metadata} bytes for {frames} frames");
    }
}

#[test]
fn growth_that_the_machine_cannot_supply_fails_with_the_cause() {
    let builder = Pool::builder().page_size(2 << 20).size(32 * MIB).max_size(1 << 41);
    let pool = builder.huge_pages(HugePages::Off).build().unwrap();
    let error = pool.resize(1 << 41).unwrap_err();
    assert!(error.kind() == ErrorKind::Memory && error.to_string().contains("room for"), "{error}");
    assert_eq!(pool.size(), 32 * MIB);
    pool.resize(64 * MIB).unwrap();
}

#[test]
fn the_hottest_pages_stay_wherever_they_lay_and_their_hints_are_harmless() {
    for &replacement in Replacement::ALL {
        let pool = small(1024).replacement(replacement).build().unwrap();
        let (file, spy) = numbered(&pool, 1024);
        // Those that were loaded last lie in the frames that go.
        let hints: Vec<_> = (0..1024).map(|page| file.read(page).unwrap().hint()).collect();
        (0..600).for_each(|_| read_all(&file, 900..1000));
        (0..3).for_each(|_| {
            (1000..1024).for_each(|page| stamp(&mut file.write(page).unwrap(), page))
        });
        read_all(&file, 500..600);
        spy.take_calls();

        pool.resize(bytes(224)).unwrap();
        read_all(&file, (500..600).chain(900..1024));
        assert_eq!(spy.take_calls(), [], "{replacement}");
        for (page, hint) in (0..).zip(hints) {
            assert_eq!(stamp_of(&file.read_hinted(page, hint).unwrap()), page);
        }
    }
}

#[test]
fn a_long_run_of_reads_outranks_a_short_one() {
    let pool = small(1024).build().unwrap();
    let (file, _spy) = numbered(&pool, 1024);
    (0..3).for_each(|_| read_all(&file, 0..1024));
    (0..20).for_each(|_| read_all(&file, 500..1024));
    pool.resize(bytes(512)).unwrap();
    assert_eq!(file.resident_pages().into_iter().filter(|&page| page >= 500).count(), 512);
}

#[test]
fn pages_in_use_are_told_from_those_that_once_were() {
    let pool = small(1024).build().unwrap();
    let (file, spy) = numbered(&pool, 1024);
    let (started, done) = (Barrier::new(2), AtomicBool::new(false));
    // The reader must get a turn within the shrink, which a busy machine may deny it now and then.
    let is_kept = (0..20).any(|_| {
        pool.resize(bytes(1024)).unwrap();
        (0..4).for_each(|_| read_all(&file, 0..1024));
        spy.take_calls();
        done.store(false, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| {
                started.wait();
                while !done.load(SeqCst) {
                    read_all(&file, (0..1024).step_by(16));
                }
            });
            started.wait();
            pool.resize(bytes(128)).unwrap();
            done.store(true, SeqCst);
        });
        spy.take_calls().is_empty()
    });
    assert!(is_kept);
}

#[test]
fn a_shrink_that_must_write_every_page_does_so_behind_the_log() {
    let durable = Arc::new(AtomicU64::new(0));
    let log = durable.clone();
    let flush = move |position| Ok(_ = log.fetch_max(position, SeqCst));
    let pool = small(2048).flush_log(flush).build().unwrap();
    let (file, spy) = numbered(&pool, 2048);
    spy.before(move |call| match call {
        Call::Write(first, pages) if first + pages as u64 > durable.load(SeqCst) => panic!("early"),
        _ => Ok(()),
    });
    for page in 0..2048 {
        let mut guard = file.write(page).unwrap();
        stamp(&mut guard, page + 5000);
        guard.set_log_position(page + 1);
    }
    pool.resize(bytes(16)).unwrap();
    assert!(pool.counters().checkpoint_writes >= 2048 - 16 && pool.counters().errors == 0);
    pool.checkpoint().unwrap();
    assert!((0..2048).all(|page| spy.stored(page) == page + 5000));
    assert_frames(&pool, 16);
}

#[test]
fn guards_and_pins_hold_a_shrink_up_until_they_go() {
    type Holder = for<'f> fn(&'f PageFile) -> Box<dyn std::fmt::Debug + 'f>;
    let holders: [Holder; 5] = [
        |file| Box::new(file.pin(200).unwrap()),
        |file| Box::new(file.read(200).unwrap()),
        |file| Box::new(file.write(200).unwrap()),
        |file| Box::new(file.read_owned(200).unwrap()),
        // This latch is in a reader's slot, where the descriptor does not show it.
        |file| {
            read_all(file, [200; 1000]);
            Box::new(file.read(200).unwrap())
        },
    ];
    for hold in holders {
        let pool = small(256).partitions(1).build().unwrap();
        let (file, _) = numbered(&pool, 256);
        read_all(&file, 0..256);
        let held = hold(&file);
        let error = pool.resize(bytes(16)).unwrap_err();
        let words = "the pool has 100.5 KiB after a resize to 8 KiB";
        assert!(error.to_string().starts_with(words), "{error}");
        assert!(
            error.to_string().contains("page 200")
                && error.to_string().contains("a guard or a pin"),
            "{error}"
        );
        assert_eq!((error.kind(), pool.frames()), (ErrorKind::Timeout, 201));
        drop(held);
        assert_frames(&pool, 201);
        pool.resize(bytes(16)).unwrap();
        assert_frames(&pool, 16);
    }
}

#[test]
fn a_failing_store_holds_a_shrink_up_and_loses_nothing() {
    let pool = small(256).build().unwrap();
    let (file, spy) = numbered(&pool, 256);
    (0..256).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 5000));
    spy.fail(|call| matches!(call, Call::Write(..)));
    let error = pool.resize(bytes(16)).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("numbered"), "{error}");
    assert_eq!(pool.frames(), 256);
    spy.heal();
    pool.resize(bytes(16)).unwrap();
    pool.checkpoint().unwrap();
    assert!((0..256).all(|page| spy.stored(page) == page + 5000));
}

#[test]
fn a_store_that_has_recovered_is_not_blamed() {
    let pool = small(256).partitions(1).wait_timeout(Duration::from_millis(500)).build().unwrap();
    let (file, spy) = numbered(&pool, 256);
    read_all(&file, 0..256);
    // The search for room for page 254 meets the failure, and does not come back to page 0.
    (0..3).for_each(|_| read_all(&file, 254..256));
    file.discard(0).unwrap();
    [0, 255].into_iter().for_each(|page| stamp(&mut file.write(page).unwrap(), page));
    let has_failed = Arc::new(AtomicBool::new(false));
    let once = has_failed.clone();
    spy.before(move |_| match once.swap(true, SeqCst) {
        false => Err(std::io::ErrorKind::StorageFull.into()),
        true => Ok(()),
    });
    let _guard = file.read(255).unwrap();
    let error = pool.resize(bytes(16)).unwrap_err();
    assert!(has_failed.load(SeqCst) && error.to_string().contains("a guard or a pin"), "{error}");
}

#[test]
fn a_store_that_hangs_does_not_hang_a_shrink() {
    let pool = small(256).background(true).writer(false).build().unwrap();
    let (file, spy) = numbered(&pool, 256);
    (0..256).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 5000));
    let gate = Arc::new(std::sync::RwLock::new(()));
    let (shut, passing) = (gate.write().unwrap(), gate.clone());
    spy.before(move |_| passing.read().map(drop).map_err(|_| std::io::ErrorKind::Other.into()));
    let error = pool.resize(bytes(16)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Timeout && error.to_string().contains("not returned"),
        "{error}"
    );
    drop(shut);
    while pool.resize(bytes(16)).is_err() {}
    assert!((0..256).all(|page| stamp_of(&file.read(page).unwrap()) == page + 5000));
}

#[test]
fn a_poisoned_page_moves_and_stays_poisoned() {
    let pool = small(256).partitions(1).build().unwrap();
    let (file, _) = numbered(&pool, 256);
    read_all(&file, 0..256);
    poison(&file, 250);
    pool.resize(bytes(16)).unwrap();
    assert_eq!(kind(file.read(250)), ErrorKind::Poisoned);
    file.discard(250).unwrap();
}

#[test]
fn pages_that_are_never_left_alone_do_not_stop_a_shrink() {
    let pool = small(256).partitions(1).wait_timeout(LONG).build().unwrap();
    let (file, _) = numbered(&pool, 256);
    let (done, writes) = (AtomicBool::new(false), AtomicU64::new(255));
    (0..3).for_each(|_| read_all(&file, 0..256));
    let work = |writing: bool| {
        while !done.load(SeqCst) {
            if writing {
                let mut guard = file.write(255).unwrap();
                assert_eq!(stamp_of(&guard), writes.fetch_add(1, SeqCst));
                stamp(&mut guard, writes.load(SeqCst));
            } else {
                let _guard = file.read(254).unwrap();
                thread::sleep(Duration::from_micros(200));
            }
        }
    };
    thread::scope(|scope| {
        for writing in [true, true, false, false, false] {
            scope.spawn(move || work(writing));
        }
        while writes.load(SeqCst) < 1000 {
            thread::yield_now();
        }
        let outcome = pool.resize(bytes(16));
        done.store(true, SeqCst);
        outcome.unwrap();
    });
    assert_eq!(stamp_of(&file.read(255).unwrap()), writes.into_inner());
}

#[test]
fn a_second_resize_waits_for_the_first() {
    let pool = resizable(256).partitions(1).wait_timeout(LONG).build().unwrap();
    let (file, _) = numbered(&pool, 256);
    read_all(&file, 0..256);
    let pin = file.pin(200).unwrap();
    thread::scope(|scope| {
        let first = scope.spawn(|| pool.resize(bytes(16)));
        while pool.frames() > 201 {
            thread::yield_now();
        }
        let second = scope.spawn(|| pool.resize(bytes(1000)));
        // Others go on meanwhile.
        read_all(&file, 0..256);
        thread::sleep(Duration::from_millis(20));
        assert_eq!(pool.frames(), 201);
        drop(pin);
        first.join().unwrap().and(second.join().unwrap()).unwrap();
    });
    assert_frames(&pool, 1000);
}

#[test]
fn a_shrink_drops_no_closed_file_under_the_latch_of_a_page() {
    struct OnDrop<F: Fn()>(F);
    impl<F: Fn()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            self.0();
        }
    }
    let pool = resizable(16).partitions(1).build().unwrap();
    let (file, spy) = numbered(&pool, 16);
    let (watched, (seen, was_free)) = (file.clone(), mpsc::channel());
    let probe = OnDrop(move || _ = seen.send(watched.try_read_cached(15).unwrap().is_some()));
    let log = Log::new(move |_| {
        let _dropped_with_the_log = &probe;
        Ok(())
    });
    let store = numapool::store::MemoryStore::with_size(PAGE as u64);
    let closed = pool.attach_with("closed", store, &FileOptions::new().log(log)).unwrap();
    // A guard makes its page outlast the file. It is too hot for any page but a dirty one to displace.
    (0..20).for_each(|_| drop(closed.read(0)));
    let guard = closed.read_owned(0).unwrap();
    drop((closed, guard));
    let _pins = Vec::from_iter((0..15).map(|page| file.pin(page).unwrap()));

    pool.resize(bytes(17)).unwrap();
    stamp(&mut file.write(15).unwrap(), 7);
    // Each write of the last frame's page changes it again, so it can only move under its latch.
    let rewritten = file.clone();
    spy.before(move |_| Ok(rewritten.write(15).map(|mut page| stamp(&mut page, 7))?));
    assert!(was_free.try_recv().is_err());
    pool.resize(bytes(16)).unwrap();
    spy.heal();
    assert_eq!((was_free.try_recv(), stamp_of(&file.read(15).unwrap())), (Ok(true), 7));
}

#[test]
fn closing_the_pool_ends_a_shrink_that_is_held_up() {
    let pool = small(256).wait_timeout(LONG).build().unwrap();
    let (file, spy) = numbered(&pool, 256);
    (0..256).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 5000));
    let shrinker = Arc::new(std::sync::OnceLock::new());
    let refused = shrinker.clone();
    spy.before(move |_| match refused.get() == Some(&thread::current().id()) {
        true => Err(std::io::ErrorKind::StorageFull.into()),
        false => Ok(()),
    });
    thread::scope(|scope| {
        let shrink = scope.spawn(|| {
            shrinker.set(thread::current().id()).unwrap();
            pool.resize(bytes(16))
        });
        while pool.counters().errors == 0 {
            thread::yield_now();
        }
        pool.close().unwrap();
        // Closing empties every frame, so the shrink may just get through.
        assert!(
            shrink
                .join()
                .unwrap()
                .map_or_else(|error| error.kind() == ErrorKind::Closed, |()| true)
        );
    });
    assert!((0..256).all(|page| spy.stored(page) == page + 5000));
}

#[test]
fn the_writer_begins_with_the_next_victim_while_a_shrink_is_held_up() {
    let builder = small(4096).partitions(1).replacement(Replacement::Clock);
    let pool = builder.wait_timeout(LONG).build().unwrap();
    let (file, spy) = numbered(&pool, 20_000);
    read_all(&file, 0..4096);
    thread::scope(|scope| {
        let _last_frame = file.pin(4095).unwrap();
        scope.spawn(|| pool.resize(bytes(16)).unwrap());
        let loaded = || pool.stats().partitions[0].loaded.iter().sum::<u64>();
        eventually("only the pinned page is in the way", || loaded() == 3968 + 1);
        // The first step leaves the hand 3968 frames. This takes it a little way into a later lap.
        let end = 4096 + 3 * 3968 + 64;
        (4096..end).for_each(|page| stamp(&mut file.write(page).unwrap(), page));
        spy.take_calls();
        pool.step_writer(pool.nodes()[0], Duration::from_millis(200)).unwrap();
        let first = spy.take_calls()[0];
        // Pages leave in the order in which they came.
        assert!(matches!(first, Call::Write(page, _) if page == end - 3968), "{first:?}");
        assert_eq!(pool.frames(), 4096);
    });
}

#[test]
fn rings_and_the_writer_follow_the_size() {
    let pool = resizable(4096).build().unwrap();
    let (file, _) = numbered(&pool, 4096);
    let mut ring = pool.ring(RingKind::BulkWrite);
    for frames in [64, 4096, 256] {
        pool.resize(bytes(frames)).unwrap();
        let before = pool.counters().ring_reuses;
        (0..4096).for_each(|page| file.discard(page).unwrap());
        (0..1000).for_each(|page| drop(ring.read(&file, page).unwrap()));
        assert_eq!(pool.counters().ring_reuses - before, 1000 - frames / 8);
    }
    let step_writer =
        |&node: &NodeId| _ = pool.step_writer(node, Duration::from_millis(200)).unwrap();
    for frames in [1024, 512] {
        pool.resize(bytes(frames)).unwrap();
        pool.reset_counters();
        for page in (0..4096).cycle().take(10_000) {
            stamp(&mut file.write(page).unwrap(), page);
            if page % 8 == 0 {
                pool.nodes().iter().for_each(step_writer);
            }
        }
        let counters = pool.counters();
        assert!(counters.writer_writes > 20 * counters.foreground_writes, "{counters}");
    }
}
