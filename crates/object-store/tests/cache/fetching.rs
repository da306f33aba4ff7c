//! Which requests reach the store.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, poll_immediate};
use numapool_object_store::CachedStore;
use object_store::{Error, GetOptions, GetRange, ObjectStore, ObjectStoreExt};

use crate::support::{PAGE, Spy, both_kinds, part, path, pool};

#[tokio::test]
async fn adjacent_misses_are_one_request_and_hits_are_none() {
    for (make, heads) in both_kinds().into_iter().zip([4, 1]) {
        let (spy, bytes) = Spy::holding(100 * PAGE - 7).await;
        let store = make(&pool(256), spy.clone()).unwrap();
        let reads = [
            (10 * PAGE + 1..20 * PAGE - 1, vec![(10, 20)]),
            (12 * PAGE..12 * PAGE + 9, vec![]),
            // More pages than a reader may claim.
            (5..100 * PAGE - 7, vec![(0, 10), (20, 100)]),
            (0..100 * PAGE - 7, vec![]),
        ];
        for (range, requests) in reads {
            assert_eq!(
                store.get_range(&path(), range.clone()).await.unwrap(),
                part(&bytes, &range)
            );
            assert_eq!(spy.take_pages(), requests);
        }
        assert_eq!(spy.heads.load(SeqCst), heads);
    }
}

#[tokio::test]
async fn ranges_share_a_request_across_a_short_gap_that_is_not_cached() {
    let (spy, bytes) = Spy::holding(600 * PAGE).await;
    let store = CachedStore::immutable(&pool(1024), spy.clone()).unwrap();
    store.get_range(&path(), 20 * PAGE..21 * PAGE).await.unwrap();
    spy.take_pages();
    let ranges = [500, 3, 30, 9, 3].map(|page| page * PAGE + 5..(page + 1) * PAGE + 5);
    let found = store.get_ranges(&path(), &ranges).await.unwrap();
    assert_eq!(found, ranges.each_ref().map(|range| part(&bytes, range)));
    assert_eq!(spy.take_pages(), [(3, 11), (30, 32), (500, 502)]);
    store.get_range(&path(), 6 * PAGE..7 * PAGE).await.unwrap();
    assert_eq!(spy.take_pages(), []);
}

#[tokio::test]
async fn readers_share_a_request_and_take_over_one_that_is_dropped_or_fails() {
    let (spy, bytes) = Spy::holding(8 * PAGE).await;
    let (store, path) = (CachedStore::new(&pool(64), spy.clone()).unwrap(), path());
    let gate = spy.get_gate.write().await;
    let mut dropped = Box::pin(store.get_range(&path, 0..8 * PAGE));
    let mut others = pin!(join_all((0..4).map(|_| store.get_range(&path, 0..8 * PAGE))));
    assert!(poll_immediate(&mut dropped).await.is_none());
    assert!(poll_immediate(&mut others).await.is_none());
    assert_eq!(spy.take_pages(), [(0, 8)]);

    spy.fails_next_get.store(true, SeqCst);
    drop((dropped, gate));
    let (read, failed): (Vec<_>, Vec<_>) = others.await.into_iter().partition(Result::is_ok);
    assert!(read.into_iter().all(|read| read.unwrap() == bytes));
    assert!(matches!(failed[..], [Err(Error::Generic { store: "spy", .. })]), "{failed:?}");
    assert_eq!(spy.take_pages(), [(0, 8), (0, 8)]);
}

#[tokio::test]
async fn a_short_answer_is_an_error_and_is_not_kept() {
    let (spy, bytes) = Spy::holding(2 * PAGE).await;
    let store = CachedStore::new(&pool(64), spy.clone()).unwrap();
    spy.cuts_next_get.store(true, SeqCst);
    let error = store.get(&path()).await.unwrap_err();
    assert!(error.to_string().contains("got 8191 bytes"), "{error}");
    assert_eq!(store.get(&path()).await.unwrap().bytes().await.unwrap(), bytes);
}

#[tokio::test]
async fn every_form_of_range_reads_as_from_the_store() {
    for len in [0, 1, PAGE, 3 * PAGE + 5] {
        let (spy, _) = Spy::holding(len).await;
        let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
        let points = [0, 1, PAGE, PAGE + 1, len, u64::MAX];
        let bounded =
            points.iter().flat_map(|&start| points.map(|end| GetRange::Bounded(start..end)));
        let ranges =
            bounded.chain(points.map(GetRange::Offset)).chain(points.map(GetRange::Suffix));
        for range in ranges.map(Some).chain([None]) {
            let read = async |store: &dyn ObjectStore| {
                let answer =
                    store.get_opts(&path(), GetOptions::new().with_range(range.clone())).await;
                let answer = answer.map_err(|error| error.to_string())?;
                Ok::<_, String>((
                    answer.meta.clone(),
                    answer.range.clone(),
                    answer.bytes().await.unwrap(),
                ))
            };
            assert_eq!(read(&store).await, read(&spy.objects).await, "{range:?} of {len}");
        }
    }
}

#[tokio::test]
async fn an_object_larger_than_the_pool_is_streamed_in_parts() {
    let (spy, bytes) = Spy::holding((32 << 20) + 5).await;
    let store = CachedStore::new(&pool(64), spy.clone()).unwrap();
    let answer = store.get(&path()).await.unwrap();
    assert_eq!(spy.take_pages(), [(0, 4096)]);
    assert!(answer.bytes().await.unwrap() == bytes);
    assert_eq!(spy.take_pages(), [(4096, 8192), (8192, 8193)]);
}

#[tokio::test]
async fn bytes_that_are_kept_hold_little_of_the_pool_and_outlive_it() {
    let (spy, bytes) = Spy::holding(200 * PAGE).await;
    let (pool, mut kept) = (pool(64), Vec::new());
    let store = CachedStore::immutable(&pool, spy.clone()).unwrap();
    for range in (0..200).map(|page| page * PAGE + 1..page * PAGE + 9) {
        store.get_range(&path(), range.clone()).await.unwrap();
        kept.push((store.get_range(&path(), range.clone()).await.unwrap(), range));
    }
    let pinned = pool.stats().partitions.iter().flat_map(|part| part.pinned.clone()).sum::<u64>();
    assert_eq!((pinned, spy.take_pages().len()), (8, 200));

    pool.close_async().await.unwrap();
    assert_eq!(store.get(&path()).await.unwrap().bytes().await.unwrap(), bytes);
    drop((store, pool));
    assert!(kept.iter().all(|(kept, range)| *kept == part(&bytes, range)));
}

#[tokio::test]
async fn pages_that_are_taken_over_are_fetched_without_those_between_them() {
    let ((spy, bytes), pool, path) = (Spy::holding(3 * PAGE).await, pool(64), path());
    let store = CachedStore::immutable(&pool, spy.clone()).unwrap();
    let gate = spy.get_gate.write().await;
    let mut ends = [0..9, 2 * PAGE..3 * PAGE].map(|range| Box::pin(store.get_range(&path, range)));
    for end in &mut ends {
        assert!(poll_immediate(end).await.is_none());
    }
    drop(gate);
    let ranges = [0..3 * PAGE, 2 * PAGE..2 * PAGE + 9];
    let mut read = pin!(store.get_ranges(&path, &ranges));
    assert!(poll_immediate(&mut read).await.is_none());
    assert_eq!(spy.take_pages(), [(0, 1), (1, 2), (2, 3)]);

    // The reader has the middle page, and the pool loses it.
    pool.close().unwrap();
    drop(ends);
    assert!(read.await.unwrap() == ranges.each_ref().map(|range| part(&bytes, range)));
    assert_eq!(spy.take_pages(), [(0, 1), (2, 3)]);
}

#[tokio::test]
async fn a_reader_that_is_not_polled_holds_up_another_only_for_a_while() {
    let ((spy, bytes), path) = (Spy::holding(PAGE).await, path());
    let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
    let (gate, mut parked) = (spy.get_gate.write().await, pin!(store.get_range(&path, 0..9)));
    assert!(poll_immediate(&mut parked).await.is_none());
    drop(gate);
    let (limit, start) = (Duration::from_secs(30), Instant::now());
    let other = tokio::time::timeout(limit, store.get_range(&path, 9..20)).await;
    // The timeout's own wake-up must not be what ends the wait.
    assert!(start.elapsed() < limit);
    assert_eq!(other.unwrap().unwrap(), bytes[9..20]);
    assert_eq!(parked.await.unwrap(), bytes[..9]);
}
