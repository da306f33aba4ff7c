//! Files without a store.

use std::time::Duration;

use numapool::{ErrorKind, Fill, FillableFile, Lookup, OwnedReadGuard, Result};

use crate::executor::*;
use crate::support::*;

#[track_caller]
fn missing(lookup: Result<Lookup>) -> Fill {
    let Lookup::Missing(fill) = lookup.unwrap() else { panic!("the page was found") };
    fill
}

#[track_caller]
fn found(lookup: Result<Lookup>) -> u64 {
    let Lookup::Found(page) = lookup.unwrap() else { panic!("the page was missing") };
    stamp_of(&page)
}

fn filled(mut fill: Fill, value: u64) -> OwnedReadGuard {
    stamp(&mut fill, value);
    fill.finish()
}

#[test]
fn askers_await_one_fill_and_the_next_takes_over_from_one_that_is_dropped() {
    let pool = small(16).build().unwrap();
    let file = pool.create_fillable("remote").unwrap();
    let mut first = missing(at_once(file.lookup_async(5)));
    let [second, mut third] = [(); 2].map(|()| Task::pending(file.lookup_async(5)));
    assert!(file.try_lookup(5).unwrap().is_none() && file.try_read(5).unwrap().is_none());
    first.fill(0xff);
    drop(first);

    let second = missing(second.finish());
    assert!(
        second.page() == 5 && second.iter().all(|&byte| byte == 0) && third.poll().is_pending()
    );
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| found(file.lookup(5)));
        scope.spawn(|| drop(filled(second, 55)));
        assert_eq!((found(third.finish()), blocked.join().unwrap()), (55, 55));
    });
    file.discard(5).unwrap();
    drop(missing(file.lookup(5)));
    has_every_frame(&pool);
}

#[test]
fn a_fill_may_take_longer_than_any_timeout() {
    let file = small(16).build().unwrap().create_fillable("slow").unwrap();
    let (fill, mut waiter) = (missing(file.lookup(0)), Task::pending(file.lookup_async(0)));
    for _ in 0..12 {
        std::thread::sleep(Duration::from_millis(100));
        assert!(waiter.poll().is_pending());
    }
    drop(filled(fill, 1));
    assert_eq!(found(waiter.finish()), 1);
}

#[test]
fn filled_pages_evict_and_are_evicted_and_never_show_another_files_bytes() {
    let pool = small(16).build().unwrap();
    let ((stored, spy), file) = (numbered(&pool, 16), pool.create_fillable("remote").unwrap());
    (0..16).for_each(|page| stored.write(page).unwrap().fill(0xff));
    let gate = Gate::before(&spy, writes);
    assert!(file.try_lookup(0).unwrap().is_none());
    let waiting = Task::pending(file.lookup_async(0));
    drop(gate);
    assert!(missing(waiting.finish()).iter().all(|&byte| byte == 0));

    for page in (0..100).map(|step| FillableFile::PAGES - 1 - step * 1_000_003) {
        let fill = missing(file.lookup(page));
        assert!(fill.len() == file.page_len() && fill.iter().all(|&byte| byte == 0));
        drop(filled(fill, page));
        assert_eq!(found(file.lookup(page)), page);
    }
    assert_eq!(kind(file.lookup(FillableFile::PAGES)), ErrorKind::PastEnd);
    pool.checkpoint().unwrap();
    assert!((0..16).all(|page| spy.stored(page) == u64::MAX));
    assert_eq!(spy.take_calls().into_iter().filter(|&call| reads(call)).count(), 16);
}

#[test]
fn retiring_waits_for_no_reader_and_no_fill() {
    for how in ["retire", "drop", "close the pool"] {
        let pool = small(16).wait_timeout(Duration::from_secs(3600)).build().unwrap();
        let file = pool.create_fillable("old").unwrap();
        let held = filled(missing(file.lookup(0)), 10);
        drop(filled(missing(file.lookup(1)), 11));
        let fill = missing(file.lookup(2));
        if how == "drop" {
            drop(file);
        } else {
            let waiter = Task::pending(file.lookup_async(2));
            if how == "retire" { file.retire() } else { pool.close() }.unwrap();
            assert_eq!([kind(waiter.finish()), kind(file.lookup(0))], [ErrorKind::Closed; 2]);
            assert_eq!(kind(file.try_read(0)), ErrorKind::Closed);
        }
        assert!(pool.stats().files.is_empty());
        assert_eq!(pool.stats().partitions.iter().flat_map(|part| &part.loaded).sum::<u64>(), 1);
        let late = filled(fill, 12);
        assert_eq!((stamp_of(&held), stamp_of(&late)), (10, 12));
        if how != "close the pool" {
            let next = pool.create_fillable("new").unwrap();
            (0..3).for_each(|page| drop(missing(next.lookup(page))));
            drop((held, late));
            has_every_frame(&pool);
        }
    }
}
