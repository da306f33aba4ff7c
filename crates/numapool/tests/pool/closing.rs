//! Truncating, closing and removing: what waits, what turns back, and what is kept.

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions};

use crate::support::*;

#[test]
fn every_handle_is_closed_with_its_pool() {
    let pool = small(16).background(true).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    stamp(&mut file.write(1).unwrap(), 10);
    (0..1000).for_each(|_| drop(file.read(0)));
    let other = pool.clone();
    pool.close().unwrap();
    assert_eq!(spy.stored(1), 10);
    let refusals = [
        kind(file.read(0)),
        kind(file.write(1)),
        kind(file.extend(1)),
        kind(file.truncate(0)),
        kind(file.checkpoint()),
        kind(file.scan(0..2).next_page()),
        kind(other.checkpoint()),
        kind(other.attach("late", spy)),
    ];
    assert_eq!(refusals, [ErrorKind::Closed; 8]);
    other.close().unwrap();
    file.close().unwrap();
}

#[test]
fn a_stale_handle_never_sees_the_next_file() {
    let pool = small(16).build().unwrap();
    let (stale, _) = numbered(&pool, 4);
    stamp(&mut stale.write(0).unwrap(), 99);
    stale.close().unwrap();
    let (next, _) = numbered(&pool, 4);
    assert_eq!(stamp_of(&next.read(0).unwrap()), 0);
    assert_eq!(kind(stale.read(0)), ErrorKind::Closed);
    drop(stale);
    assert_eq!(stamp_of(&numbered(&pool, 4).0.read(0).unwrap()), 0);
}

#[test]
fn waiting_for_a_guard_gives_up_names_the_page_and_loses_nothing() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 8);
    (0..8).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 10));
    let guard = file.write(5).unwrap();
    on_another_thread(|| {
        for error in
            [file.truncate(2), file.discard(5), pool.checkpoint(), file.close(), pool.close()]
        {
            let error = error.unwrap_err();
            assert_eq!((error.kind(), error.page()), (ErrorKind::Timeout, Some(5)));
        }
    });
    assert_eq!((file.pages(), spy.stored(7)), (8, 17));
    drop(guard);
    (0..8).for_each(|page| assert_eq!(stamp_of(&file.read(page).unwrap()), page + 10));
    pool.close().unwrap();
    assert_eq!(spy.stored(5), 15);
}

#[test]
fn a_failed_truncation_or_close_turns_back() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 8);
    stamp(&mut file.write(6).unwrap(), 60);
    spy.fail(|call| matches!(call, Call::Resize | Call::Write(..)));
    assert_eq!(
        [kind(file.truncate(2)), kind(file.extend(2)), kind(pool.close())],
        [ErrorKind::Io; 3]
    );
    assert_eq!((file.pages(), stamp_of(&file.read(6).unwrap())), (8, 60));
    spy.heal();
    pool.close().unwrap();
    assert_eq!(spy.stored(6), 60);
}

#[test]
fn truncated_pages_come_back_as_zeros() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 8);
    stamp(&mut file.write(6).unwrap(), 60);
    drop(file.read(7));
    file.truncate(4).unwrap();
    assert_eq!(file.extend(4).unwrap(), 4);
    file.checkpoint().unwrap();
    (4..8).for_each(|page| {
        assert_eq!((stamp_of(&file.read(page).unwrap()), spy.stored(page)), (0, 0))
    });
}

#[test]
fn a_failed_sync_is_final_until_the_file_is_recovered() {
    let pool = small(16).build().unwrap();
    let ((file, spy), (other, other_spy)) = (numbered(&pool, 4), numbered(&pool, 4));
    [&file, &other].iter().for_each(|file| stamp(&mut file.write(0).unwrap(), 5));
    spy.fail(|call| call == Call::Sync);
    assert_eq!(kind(pool.checkpoint()), ErrorKind::SyncFailed);
    assert_eq!(other_spy.take_calls().last(), Some(&Call::Sync));
    spy.heal();
    assert_eq!(
        [kind(file.checkpoint()), kind(file.read(3)), kind(file.close())],
        [ErrorKind::SyncFailed; 3]
    );
    assert_eq!(kind(file.read(0)), ErrorKind::Closed);
    assert_eq!([kind(file.close()), kind(pool.checkpoint())], [ErrorKind::SyncFailed; 2]);
    let reopened = pool.attach(file.name(), spy).unwrap();
    let early = pool.begin_checkpoint().unwrap();
    assert_eq!([kind(reopened.checkpoint()), kind(pool.checkpoint())], [ErrorKind::SyncFailed; 2]);
    reopened.mark_recovered().unwrap();
    assert_eq!(kind(early.finish()), ErrorKind::SyncFailed);
    pool.close().unwrap();
}

#[test]
fn closing_does_not_hide_a_failed_sync_from_the_log() {
    for abandons in [false, true] {
        let pool = small(16).build().unwrap();
        let (file, spy) = numbered(&pool, 4);
        spy.fail(|call| call == Call::Sync);
        file.write(0).unwrap().set_log_position(9);
        assert_eq!(kind(file.checkpoint()), ErrorKind::SyncFailed);
        spy.fail(|_| true);
        file.write(0).unwrap().set_log_position(3);
        assert_eq!(kind(file.close()), ErrorKind::SyncFailed);
        pool.attach("another", Spy::default()).unwrap().checkpoint().unwrap();

        let error = pool.checkpoint().unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::SyncFailed, Some(file.name())));
        assert_eq!(pool.oldest_dirty_position().unwrap(), Some(3));
        if abandons {
            file.abandon().unwrap();
            assert_eq!(pool.oldest_dirty_position().unwrap(), None);
            pool.close().unwrap();
        } else {
            assert_eq!([kind(pool.close()), kind(pool.close())], [ErrorKind::SyncFailed; 2]);
        }
    }
}

#[test]
fn a_checkpoint_syncs_what_only_eviction_wrote_and_nothing_else() {
    let pool = small(16).build().unwrap();
    let ((evicted, spy), (other, _)) = (numbered(&pool, 1), numbered(&pool, 16));
    pool.checkpoint().unwrap();
    stamp(&mut evicted.write(0).unwrap(), 5);
    let _all: Vec<_> = (0..16).map(|page| other.pin(page).unwrap()).collect();
    assert_eq!(spy.take_calls().last(), Some(&Call::Write(0, 1)));
    pool.checkpoint().unwrap();
    assert_eq!(spy.take_calls(), [Call::Sync]);
    pool.checkpoint().unwrap();
    assert_eq!(spy.take_calls(), []);
}

#[test]
fn a_removed_file_is_gone_and_its_changes_with_it() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).build().unwrap(), dir.path().join("gone"));
    let file = pool.create(&path).unwrap();
    file.extend(2).unwrap();
    stamp(&mut file.write(1).unwrap(), 5);
    file.remove().unwrap();
    assert!(!path.exists());

    let again = pool.create(&path).unwrap();
    again.extend(2).unwrap();
    assert_eq!(kind(file.remove()), ErrorKind::Closed);
    pool.close().unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), [0; 2 * PAGE]);
}

#[test]
fn a_guards_holder_may_open_or_resize_a_file_that_is_closing() {
    let dir = tempfile::tempdir().unwrap();
    let pool = small(16).wait_timeout(std::time::Duration::from_secs(20)).build().unwrap();
    let file = pool.create(dir.path().join("table")).unwrap();
    let guard = file.read(file.extend(2).unwrap()).unwrap();
    std::thread::scope(|scope| {
        let closer = scope.spawn(|| file.close());
        while file.extend(0).is_ok() {
            std::thread::yield_now();
        }
        let late = pool.open(file.name()).unwrap();
        assert_eq!([kind(late.truncate(1)), kind(late.extend(1))], [ErrorKind::Closed; 2]);
        drop(guard);
        closer.join().unwrap().unwrap();
    });
}

#[test]
fn a_file_whose_sync_failed_is_known_again_under_another_name() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let dir = tempfile::tempdir().unwrap();
    let (pool, link) = (small(16).build().unwrap(), dir.path().join("link"));
    let file = pool.create(dir.path().join("table")).unwrap();
    std::fs::hard_link(file.name(), &link).unwrap();
    // The filter ends with its thread.
    on_another_thread(move || {
        let calls = [(libc::SYS_fdatasync, Vec::new())].into();
        let (refusal, arch) = (SeccompAction::Errno(libc::EIO as u32), std::env::consts::ARCH);
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, refusal, arch.try_into().unwrap());
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        assert_eq!(kind(file.close()), ErrorKind::SyncFailed);
        assert_eq!(kind(file.remove()), ErrorKind::Closed);
    });
    for name in [&link, &dir.path().join("table")] {
        pool.open_with(name, &FileOptions::new().read_only(true)).unwrap().close().unwrap();
    }
    assert_eq!(kind(pool.checkpoint()), ErrorKind::SyncFailed);
    pool.open(&link).unwrap().mark_recovered().unwrap();
    pool.close().unwrap();
}

#[test]
fn recovering_one_store_answers_for_one_of_that_name() {
    let pool = small(16).build().unwrap();
    let stores = [(); 2].map(|()| numbered(&pool, 1)).map(|(file, spy)| {
        spy.fail(|call| call == Call::Sync);
        assert_eq!(kind(file.close()), ErrorKind::SyncFailed);
        spy.heal();
        (file.name().to_owned(), spy)
    });
    let reopen = |(name, spy)| {
        pool.attach(name, spy)
            .and_then(|file| file.mark_recovered())
            .and_then(|()| pool.checkpoint())
            .is_ok()
    };
    assert_eq!(stores.map(reopen), [false, true]);
}

#[test]
fn an_unrelated_file_does_not_answer_for_a_failed_sync() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).on_error(|_| {}).build().unwrap(), dir.path().join("table"));
    let spy = Spy::default();
    let file = pool.attach(&path, spy.clone()).unwrap();
    file.overwrite(file.extend(1).unwrap()).unwrap().set_log_position(5);
    spy.fail(|call| call == Call::Sync);
    assert_eq!(kind(file.close()), ErrorKind::SyncFailed);

    let created = pool.create(&path).unwrap();
    created.checkpoint().unwrap();
    created.remove().unwrap();
    let unrelated = || pool.attach(&path, MemoryStore::with_size(512)).unwrap();
    unrelated().abandon().unwrap();
    unrelated().remove().unwrap();
    drop(unrelated());
    assert_eq!(kind(pool.checkpoint()), ErrorKind::SyncFailed);

    spy.heal();
    let reopened = pool.attach(&path, spy).unwrap();
    reopened.mark_recovered().unwrap();
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(5), "recovery is not yet durable");
    pool.checkpoint().unwrap();
    assert_eq!(pool.oldest_dirty_position().unwrap(), None);
}

#[test]
fn a_file_that_was_opened_under_two_names_is_removed_by_neither() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, [live, old]) =
        (small(16).build().unwrap(), ["live", "old"].map(|n| dir.path().join(n)));
    let file = pool.create(&live).unwrap();
    std::fs::hard_link(&live, &old).unwrap();
    assert_eq!(
        [kind(pool.open(&old).unwrap().remove()), kind(file.remove())],
        [ErrorKind::Config; 2]
    );
    file.close().unwrap();
    pool.open(&old).unwrap().remove().unwrap();
    assert!(live.exists() && !old.exists());
}
