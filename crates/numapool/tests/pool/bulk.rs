//! Scans, rings, batches and prewarming.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use numapool::{ErrorKind, FileOptions, IoEngine, PageFile, Pool, Replacement, RingKind};

use crate::support::*;

const ENGINES: [IoEngine; 3] = [IoEngine::Inline, IoEngine::Threads, IoEngine::Auto];

fn scanned(file: &PageFile, pages: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut scan = file.scan(pages);
    std::iter::from_fn(|| scan.next_page().unwrap().map(|page| stamp_of(&page))).collect()
}

#[test]
fn a_scan_gives_any_sequence_in_order_on_every_engine_and_kind_of_file() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = dir.path().join("numbered");
    let page = |number: u64| [number.to_le_bytes().as_slice(), &[0; 4088]].concat();
    std::fs::write(&path, (0..600).flat_map(page).collect::<Vec<_>>()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let runs = (0..200).flat_map(|_| {
        let start = random.u64(..570);
        start..start + random.u64(1..30)
    });
    let lists: [Vec<u64>; 5] =
        [vec![], (0..600).collect(), (0..600).rev().collect(), vec![5; 40], runs.collect()];
    for (engine, frames, direct) in ENGINES
        .into_iter()
        .flat_map(|engine| [(engine, 16, false), (engine, 512, false), (engine, 512, true)])
    {
        let pool =
            Pool::builder().size(frames * 4096).page_size(4096).io_engine(engine).build().unwrap();
        let file = match pool.open_with(&path, &FileOptions::new().direct(direct)) {
            Err(error) if error.to_string().contains("refuses direct I/O") => continue,
            file => file.unwrap(),
        };
        lists.iter().for_each(|list| assert_eq!(scanned(&file, list.iter().copied()), *list));
    }
}

#[test]
fn a_scan_merges_adjacent_misses_reads_each_once_and_sees_dirty_pages() {
    let pool = small(4096).build().unwrap();
    let (file, spy) = numbered(&pool, 1000);
    stamp(&mut file.overwrite(500).unwrap(), 7);
    assert_eq!(scanned(&file, 0..1000)[499..502], [499, 7, 501]);
    let sizes: Vec<_> = spy
        .take_calls()
        .iter()
        .map(|call| if let Call::Read(_, n) = call { *n } else { 0 })
        .collect();
    assert_eq!(sizes.iter().sum::<usize>(), 999);
    assert!(sizes.len() < 1000 / 16 + 10, "{sizes:?}");
    assert_eq!((pool.counters().misses, pool.counters().hits), (1000, 1));
}

#[test]
fn a_scan_keeps_its_depth_of_reads_in_flight() {
    let pool = small(4096).io_engine(IoEngine::Threads).build().unwrap();
    let (file, spy) = numbered(&pool, 1000);
    let (meeting, now, most) =
        (Barrier::new(8), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    spy.before(move |call| {
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        // These eight can only end together.
        if matches!(call, Call::Read(400..416, _)) {
            meeting.wait();
        }
        now.fetch_sub(1, SeqCst);
        Ok(())
    });
    let mut scan = file.scan((0..1000).step_by(2)).depth(8);
    while scan.next_page().unwrap().is_some() {}
    assert_eq!(most.load(SeqCst), 8);
}

#[test]
fn a_large_scan_and_every_ring_leave_a_hot_set_alone() {
    for rule in [Replacement::Probation, Replacement::Clock] {
        let pool = small(1000).replacement(rule).build().unwrap();
        let ((hot, _), (big, spy)) = (numbered(&pool, 700), numbered(&pool, 5000));
        (0..700).for_each(|page| drop(hot.read(page)));
        assert!(scanned(&big, 0..5000).into_iter().eq(0..5000));
        (0..5000).for_each(|page| big.discard(page).unwrap());
        for kind in [RingKind::BulkRead, RingKind::BulkWrite, RingKind::Vacuum] {
            let mut ring = pool.ring(kind);
            (0..5000)
                .for_each(|page| stamp(&mut ring.write(&big, page).unwrap(), page + kind as u64));
            assert!(big.resident_pages().len() <= 1000 / 8, "{rule}, {kind:?}");
            big.checkpoint().unwrap();
            assert!((0..5000).all(|page| spy.stored(page) == page + kind as u64));
            (0..5000).for_each(|page| big.discard(page).unwrap());
        }
        if pool.nodes().len() == 1 {
            assert_eq!(hot.resident_pages().len(), 700, "{rule}");
        }
    }
}

#[test]
fn a_reading_ring_leaves_a_page_that_needs_the_log_and_a_vacuum_ring_flushes_it() {
    for (kind, flushes) in [(RingKind::BulkRead, false), (RingKind::Vacuum, true)] {
        let pool = small(1024).flush_log(|_| Ok(())).build().unwrap();
        let (file, _) = numbered(&pool, 200);
        let mut ring = pool.ring(kind);
        (0..200).for_each(|page| ring.write(&file, page).unwrap().set_log_position(page));
        assert_eq!(
            (pool.counters().log_waits > 0, pool.counters().ring_reuses > 0),
            (flushes, flushes)
        );
    }
}

#[test]
fn scans_that_are_idle_dropped_or_forgotten_hold_no_frame() {
    for engine in [IoEngine::Inline, IoEngine::Threads] {
        let pool = small(64)
            .io_engine(engine)
            .wait_timeout(std::time::Duration::from_secs(60))
            .build()
            .unwrap();
        let (file, _) = numbered(&pool, 2000);
        let mut scans: Vec<_> = (0..100).map(|n| file.scan(n * 20..2000)).collect();
        for step in 0..10 {
            for (n, scan) in scans.iter_mut().enumerate() {
                assert_eq!(stamp_of(&scan.next_page().unwrap().unwrap()), n as u64 * 20 + step);
            }
        }
        std::mem::forget(scans.pop());
        scans.truncate(50);
        drop((0..64).map(|page| file.pin(page).unwrap()).collect::<Vec<_>>());
        pool.close().unwrap();
    }
}

#[test]
fn a_scan_that_is_asked_again_after_a_passing_failure_misses_no_page() {
    let pool = small(16).build().unwrap();
    let ((file, spy), (busy, _)) = (numbered(&pool, 10), numbered(&pool, 16));
    let pins: Vec<_> = (0..16).map(|page| busy.pin(page).unwrap()).collect();
    let mut scan = file.scan(0..10);
    (0..3).for_each(|_| assert_eq!(kind(scan.next_page()), ErrorKind::PoolFull));
    drop(pins);
    spy.fail(|_| true);
    assert_eq!(kind(scan.next_page()), ErrorKind::Io);
    spy.heal();
    let seen = std::iter::from_fn(|| scan.next_page().unwrap().map(|page| stamp_of(&page)));
    assert!(seen.eq(0..10));
}

#[test]
fn a_scan_reports_each_bad_page_and_goes_on() {
    for engine in [IoEngine::Inline, IoEngine::Threads] {
        let (file, spy) = numbered(&small(1024).io_engine(engine).build().unwrap(), 60);
        spy.fail(|call| matches!(call, Call::Read(first, count) if (first..first + count as u64).contains(&40)));
        let mut scan = file.scan((0..61).chain([u64::MAX, 3]));
        let mut failures = Vec::new();
        while let Some(outcome) = scan.next_page().transpose() {
            match outcome {
                Ok(page) => assert_eq!(stamp_of(&page), page.page()),
                Err(error) => failures.push((error.kind(), error.page().unwrap())),
            }
        }
        assert_eq!(
            failures,
            [(ErrorKind::Io, 40), (ErrorKind::PastEnd, 60), (ErrorKind::PastEnd, u64::MAX)]
        );
    }
}

#[test]
fn a_prefetch_loads_in_one_read_and_ignores_the_end() {
    let (file, spy) = numbered(&small(1024).build().unwrap(), 20);
    file.prefetch(10..u64::MAX);
    file.prefetch(u64::MAX - 1..u64::MAX);
    assert_eq!(
        (spy.take_calls(), file.resident_pages()),
        (vec![Call::Read(10, 10)], (10..20).collect())
    );
}

#[test]
fn an_engine_restarts_warm_from_the_list_of_resident_pages() {
    let (before, after) = (small(64).build().unwrap(), small(64).build().unwrap());
    let (file, spy) = numbered(&before, 1000);
    (0..1000).step_by(7).for_each(|page| drop(file.read(page)));
    let resident = file.resident_pages();
    assert_eq!(resident.len(), 64);
    let file = after.attach("again", spy).unwrap();
    assert_eq!(file.prewarm(resident.iter().copied()).unwrap(), 64);
    assert_eq!(file.resident_pages(), resident);
    assert_eq!(file.prewarm(990..u64::MAX).unwrap(), 10);
}

#[test]
fn a_batch_visits_hits_misses_and_repeats_in_order_and_stops_at_an_error() {
    let (file, _) = numbered(&small(16).build().unwrap(), 30);
    let mut random = fastrand::Rng::with_seed(2);
    for spread in [3, 30] {
        let mut pages: Vec<_> = (0..500).map(|_| random.u64(..spread)).collect();
        pages.extend([30, 0]);
        let mut seen = Vec::new();
        let outcome = file.read_batch(&pages, |index, bytes| seen.push((index, stamp_of(bytes))));
        assert_eq!(kind(outcome), ErrorKind::PastEnd);
        assert!(seen.into_iter().eq(pages[..500].iter().copied().enumerate()));
    }
}
