//! No read gives old bytes that it should not, or bytes of two versions.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use futures_util::future::poll_immediate;
use numapool_object_store::CachedStore;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt};

use crate::support::{PAGE, Spy, both_kinds, part, path, pool, random};

async fn whole(store: &CachedStore, path: &Path) -> object_store::Result<bytes::Bytes> {
    store.get(path).await?.bytes().await
}

#[tokio::test]
async fn every_kind_of_write_through_the_cache_is_seen() {
    let store = CachedStore::immutable(&pool(64), Spy::default()).unwrap();
    let (one, two) = (&Path::from("one"), &Path::from("two"));
    for (path, text) in [(one, "old"), (two, "two"), (one, "put")] {
        store.put(path, text.into()).await.unwrap();
        assert_eq!(whole(&store, path).await.unwrap(), text);
    }
    store.copy(one, two).await.unwrap();
    assert_eq!(whole(&store, two).await.unwrap(), "put");

    let mut upload = store.put_multipart(one).await.unwrap();
    upload.put_part("mul".into()).await.unwrap();
    assert_eq!(whole(&store, one).await.unwrap(), "put");
    upload.complete().await.unwrap();
    assert_eq!(whole(&store, one).await.unwrap(), "mul");

    store.rename(one, two).await.unwrap();
    assert_eq!(whole(&store, two).await.unwrap(), "mul");
    assert!(matches!(whole(&store, one).await, Err(Error::NotFound { .. })));
    store.delete(two).await.unwrap();
    assert!(matches!(store.head(two).await, Err(Error::NotFound { .. })));
}

#[tokio::test]
async fn the_changes_of_others_are_seen_by_default() {
    for hides_tags in [false, true] {
        let (spy, old) = Spy::holding(PAGE).await;
        spy.hides_tags.store(hides_tags, SeqCst);
        let store = CachedStore::new(&pool(64), spy.clone()).unwrap();
        for _ in 0..2 {
            assert_eq!(whole(&store, &path()).await.unwrap(), old);
        }
        assert_eq!(spy.take_pages().len(), if hides_tags { 2 } else { 1 });
        spy.put(&path(), random(1, PAGE).into()).await.unwrap();
        assert_eq!(whole(&store, &path()).await.unwrap(), random(1, PAGE));
        spy.delete(&path()).await.unwrap();
        assert!(matches!(whole(&store, &path()).await, Err(Error::NotFound { .. })));
    }
}

#[tokio::test]
async fn a_half_cached_object_that_has_changed_is_read_anew() {
    for (ignores_conditions, in_ranges) in [(false, false), (true, false), (true, true)] {
        let ((spy, _), new) = (Spy::holding(4 * PAGE).await, random(1, 4 * PAGE));
        spy.ignores_conditions.store(ignores_conditions, SeqCst);
        let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
        store.get_range(&path(), 0..2 * PAGE).await.unwrap();
        spy.put(&path(), new.clone().into()).await.unwrap();
        if in_ranges {
            let ranges = [0..9, 3 * PAGE..4 * PAGE];
            let found = store.get_ranges(&path(), &ranges).await.unwrap();
            assert_eq!(found, ranges.map(|range| part(&new, &range)));
        }
        assert_eq!(whole(&store, &path()).await.unwrap(), new);
    }
}

#[tokio::test]
async fn a_long_stream_fails_if_its_object_changes() {
    let (spy, _) = Spy::holding(17 << 20).await;
    let store = CachedStore::new(&pool(64), spy.clone()).unwrap();
    let answer = store.get(&path()).await.unwrap();
    spy.put(&path(), vec![0; 17 << 20].into()).await.unwrap();
    assert!(matches!(answer.bytes().await, Err(Error::Precondition { .. })));
}

#[tokio::test]
async fn a_version_that_is_learnt_late_does_not_outlive_a_write() {
    let ((spy, _), path) = (Spy::holding(PAGE).await, path());
    let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
    let (gate, mut late) = (spy.head_gate.write().await, pin!(store.head(&path)));
    assert!(poll_immediate(&mut late).await.is_none());
    store.put(&path, "new".into()).await.unwrap();
    drop(gate);
    assert_eq!(late.await.unwrap().size, PAGE);
    assert_eq!(store.head(&path).await.unwrap().size, 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn readers_beside_a_writer_see_one_version_that_is_recent_enough() {
    const LEN: u64 = 24 * PAGE + 9;
    for (make, writes_through) in both_kinds().into_iter().zip([false, true]) {
        let (spy, written) = (Arc::new(Spy::default()), Arc::new(AtomicU8::new(0)));
        let store = make(&pool(16), spy.clone()).unwrap();
        store.put(&path(), vec![0; LEN as usize].into()).await.unwrap();
        let read = |seed| {
            let (store, written, mut rng) =
                (store.clone(), written.clone(), fastrand::Rng::with_seed(seed));
            tokio::spawn(async move {
                let mut least = 0;
                while least < u8::MAX {
                    least = written.load(SeqCst);
                    let ranges = [(); 2]
                        .map(|()| rng.u64(..LEN))
                        .map(|start| start..rng.u64(start..LEN) + 1);
                    let found = store.get_ranges(&path(), &ranges).await.unwrap().concat();
                    assert!(
                        found[0] >= least && found == vec![found[0]; found.len()],
                        "seed {seed}"
                    );
                    tokio::task::yield_now().await;
                }
            })
        };
        let readers = Vec::from_iter((0..8).map(read));
        let writer: &dyn ObjectStore = if writes_through { &store } else { &*spy };
        for version in 1..=u8::MAX {
            writer.put(&path(), vec![version; LEN as usize].into()).await.unwrap();
            written.store(version, SeqCst);
            tokio::time::sleep(std::time::Duration::from_micros(1)).await;
        }
        for reader in readers {
            reader.await.unwrap();
        }
    }
}

#[tokio::test]
async fn an_object_without_tags_is_not_mixed_with_a_write_that_is_under_way() {
    let ((spy, _), new, path) = (Spy::holding(4 * PAGE).await, random(1, 4 * PAGE), path());
    spy.hides_tags.store(true, SeqCst);
    let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
    store.get_range(&path, 0..2 * PAGE).await.unwrap();
    let (gate, mut put) = (spy.put_gate.write().await, pin!(store.put(&path, new.clone().into())));
    assert!(poll_immediate(&mut put).await.is_none());
    assert!(whole(&store, &path).await.unwrap() == new);
    drop(gate);
    put.await.unwrap();

    spy.take_pages();
    for _ in 0..2 {
        assert!(whole(&store, &path).await.unwrap() == new);
    }
    assert_eq!(spy.take_pages(), [(0, 4)]);
}

#[tokio::test]
async fn a_long_stream_without_tags_fails_only_if_its_own_object_is_written() {
    let (spy, old) = Spy::holding(17 << 20).await;
    spy.hides_tags.store(true, SeqCst);
    let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
    let (early, late) = (store.get(&path()).await.unwrap(), store.get(&path()).await.unwrap());
    for other in 0..1000 {
        store.put(&Path::from(other.to_string()), "other".into()).await.unwrap();
    }
    assert!(early.bytes().await.unwrap() == old);
    store.put(&path(), vec![0; 17 << 20].into()).await.unwrap();
    assert!(matches!(late.bytes().await, Err(Error::Precondition { .. })));
}

#[tokio::test]
async fn ranges_of_an_object_that_keeps_changing_are_of_one_version_or_fail() {
    let (spy, _) = Spy::holding(2 << 20).await;
    spy.keeps_changing.store(true, SeqCst);
    let store = CachedStore::new(&pool(64), spy).unwrap();
    let near = store.get_ranges(&path(), &[0..9, PAGE..PAGE + 9]).await.unwrap();
    assert!(near[0].len() == 9 && near[0] == near[1]);
    let apart = store.get_ranges(&path(), &[0..9, (2 << 20) - 9..2 << 20]).await;
    assert!(matches!(apart, Err(Error::Precondition { .. })), "{apart:?}");
}

/// Runs `read`, and `meanwhile` before each of the first two answers to `HEAD` is delivered.
async fn during_two_heads<T>(
    spy: &Spy,
    read: impl Future<Output = T>,
    meanwhile: impl AsyncFn(usize),
) -> T {
    let (mut read, gate) = (pin!(read), spy.head_gate.write().await);
    assert!(poll_immediate(&mut read).await.is_none());
    meanwhile(0).await;
    // The lock is fair, so the gate shuts again right behind the first answer.
    let mut next_gate = pin!(spy.head_gate.write());
    assert!(poll_immediate(&mut next_gate).await.is_none());
    drop(gate);
    if let Some(outcome) = poll_immediate(&mut read).await {
        return outcome;
    }
    meanwhile(1).await;
    drop(next_gate.await);
    read.await
}

#[tokio::test]
async fn ranges_without_tags_do_not_fail_for_writes_that_are_over_or_to_other_objects() {
    let others = Vec::from_iter((0..1000).map(|other| Path::from(other.to_string())));
    for (written, requests) in [(others, 2..=2), (vec![path()], 4..=6)] {
        let ((spy, bytes), path) = (Spy::holding(2 << 20).await, path());
        spy.hides_tags.store(true, SeqCst);
        let store = CachedStore::immutable(&pool(64), spy.clone()).unwrap();
        let ranges = [0..9, (2 << 20) - 9..2 << 20];
        let write = async |_| {
            for path in &written {
                store.put(path, bytes.clone().into()).await.unwrap();
            }
        };
        let found = during_two_heads(&spy, store.get_ranges(&path, &ranges), write).await;
        assert_eq!(found.unwrap(), ranges.map(|range| part(&bytes, &range)));
        assert!(requests.contains(&spy.take_pages().len()));
    }
}

#[tokio::test]
async fn ranges_that_a_changing_object_has_lost_are_an_error() {
    let ((spy, _), path) = (Spy::holding(PAGE).await, path());
    let store = CachedStore::new(&pool(64), spy.clone()).unwrap();
    let replace = async |nth| _ = spy.put(&path, random(1, [PAGE, 20][nth]).into()).await.unwrap();
    let found = during_two_heads(&spy, store.get_ranges(&path, &[0..9, 90..99]), replace).await;
    assert!(matches!(found, Err(Error::Generic { .. })), "{found:?}");
}
