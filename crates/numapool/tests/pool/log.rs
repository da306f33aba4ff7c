//! Checkpoints, and what a write-ahead log needs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use numapool::{ErrorKind, PageFile, Pool, RingKind};

use crate::support::*;

fn change(file: &PageFile, page: u64, position: u64) -> bool {
    let mut guard = file.write(page).unwrap();
    let first = guard.is_first_change_since_checkpoint();
    stamp(&mut guard, position);
    guard.set_log_position(position);
    first
}

#[test]
fn a_checkpoint_writes_in_file_order_and_merges_neighbours() {
    let (file, spy) = numbered(&small(256).build().unwrap(), 40);
    [30, 4, 3, 20, 5, 31].into_iter().for_each(|page| file.write(page).unwrap()[9] = 1);
    spy.take_calls();
    file.checkpoint().unwrap();
    assert_eq!(
        spy.take_calls(),
        [Call::Write(3, 3), Call::Write(20, 1), Call::Write(30, 2), Call::Sync]
    );
}

#[test]
fn a_checkpoint_of_one_file_leaves_the_others_alone() {
    for pages in [4, 400] {
        let pool = small(1024).build().unwrap();
        let ((file, spy), (other, other_spy)) = (numbered(&pool, pages), numbered(&pool, pages));
        (0..pages).for_each(|page| {
            [&file, &other].iter().for_each(|file| stamp(&mut file.write(page).unwrap(), 777))
        });
        other_spy.take_calls();
        file.flush().unwrap();
        assert!(
            (0..pages).all(|page| spy.stored(page) == 777)
                && !spy.take_calls().contains(&Call::Sync)
        );
        file.checkpoint().unwrap();
        assert_eq!((spy.take_calls(), other_spy.take_calls()), (vec![Call::Sync], vec![]));
    }
}

#[test]
fn a_checkpoint_finds_a_few_dirty_pages_among_many_of_another_file() {
    let pool = small(1024).build().unwrap();
    let ((file, spy), (other, _)) = (numbered(&pool, 4), numbered(&pool, 800));
    for page in 0..4 {
        drop(file.read(page));
        (0..200).for_each(|at| stamp(&mut other.write(page * 200 + at).unwrap(), 777));
    }
    [0, 1, 3].into_iter().for_each(|page| stamp(&mut file.write(page).unwrap(), 777));
    spy.take_calls();
    let checkpoint = file.begin_checkpoint().unwrap();
    assert_eq!(checkpoint.progress().total, 3);
    checkpoint.finish().unwrap();
    assert_eq!(spy.take_calls(), [Call::Write(0, 2), Call::Write(3, 1), Call::Sync]);
}

#[test]
fn a_spread_checkpoint_reports_progress_and_does_not_hurry() {
    let pool = small(64).build().unwrap();
    let (file, spy) = numbered(&pool, 10);
    (0..10).for_each(|page| stamp(&mut file.write(page).unwrap(), 777));
    let (start, mut seen) = (Instant::now(), Vec::new());
    let watch = |progress: numapool::Progress| seen.push((progress.done, progress.total));
    pool.begin_checkpoint().unwrap().finish_over(Duration::from_millis(250), watch).unwrap();
    assert_eq!(seen, [2, 4, 6, 8, 10].map(|done| (done, 10)));
    assert!(start.elapsed() >= Duration::from_millis(195) && spy.stored(9) == 777);
}

#[test]
fn a_page_can_change_while_it_is_written_and_then_stays_dirty() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 1);
    change(&file, 0, 1);
    let (writer, once) = (file.clone(), AtomicBool::new(true));
    spy.before(move |call| {
        if matches!(call, Call::Write(..)) && once.swap(false, SeqCst) {
            on_another_thread(|| change(&writer, 0, 2));
        }
        Ok(())
    });
    file.checkpoint().unwrap();
    assert_eq!(spy.stored(0), 1);
    spy.heal();
    file.checkpoint().unwrap();
    assert_eq!(spy.stored(0), 2);
}

#[test]
fn no_page_precedes_its_log_on_any_path() {
    let durable = Arc::new(AtomicU64::new(0));
    let log = durable.clone();
    let flush = move |position| {
        log.fetch_max(position, SeqCst);
        Ok(())
    };
    let pool = small(64).flush_log(flush).build().unwrap();
    let (file, spy) = numbered(&pool, 1000);
    // Page n is changed at position n + 1.
    spy.before(move |call| match call {
        Call::Write(first, count) if first + count as u64 > durable.load(SeqCst) => {
            Err(std::io::Error::other("early"))
        }
        _ => Ok(()),
    });
    (0..200).for_each(|page| assert!(change(&file, page, page + 1)));
    pool.nodes()
        .iter()
        .for_each(|&node| assert!(pool.step_writer(node, Duration::from_secs(1)).is_ok()));
    let mut ring = pool.ring(RingKind::BulkWrite);
    (200..400).for_each(|page| ring.overwrite(&file, page).unwrap().set_log_position(page + 1));
    pool.checkpoint().unwrap();
    change(&file, 999, 1000);
    pool.close().unwrap();
    let counters = pool.counters();
    assert!(
        counters.foreground_writes > 0
            && counters.writer_writes > 0
            && counters.checkpoint_writes > 0
    );
    assert_eq!((counters.errors, spy.stored(999)), (0, 1000));
}

#[test]
fn a_log_that_fails_keeps_its_pages_dirty() {
    let broken = Arc::new(AtomicBool::new(true));
    let log = broken.clone();
    let flush =
        move |_| if log.load(SeqCst) { Err("the log's disk is full".into()) } else { Ok(()) };
    let (file, spy) = numbered(&small(16).flush_log(flush).build().unwrap(), 4);
    change(&file, 1, 0);
    let mut hint = file.write(3).unwrap();
    stamp(&mut hint, 30);
    hint.mark_unlogged();
    drop(hint);
    let error = file.checkpoint().unwrap_err();
    assert_eq!((error.kind(), error.page()), (ErrorKind::Log, Some(1)));
    assert!(error.to_string().contains("disk is full"));
    assert_eq!((spy.stored(1), spy.stored(3)), (1, 30));
    broken.store(false, SeqCst);
    file.checkpoint().unwrap();
    assert_eq!(spy.stored(1), 0);
}

#[test]
fn the_oldest_dirty_position_counts_what_is_written_and_not_synced() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 4);
    let oldest = || pool.oldest_dirty_position().unwrap();
    assert_eq!(oldest(), None);
    [(0, 10), (1, 20), (0, 30)]
        .into_iter()
        .for_each(|(page, position)| _ = change(&file, page, position));
    assert_eq!(oldest(), Some(10));
    file.flush().unwrap();
    assert_eq!(oldest(), Some(10));
    let checkpoint = pool.begin_checkpoint().unwrap();
    change(&file, 0, 40);
    checkpoint.finish().unwrap();
    assert_eq!(oldest(), Some(40));
    pool.checkpoint().unwrap();
    assert_eq!(oldest(), None);
}

#[test]
fn the_first_change_after_a_checkpoint_begins_is_told() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 2);
    assert_eq!(
        [change(&file, 0, 1), change(&file, 0, 2), change(&file, 1, 3)],
        [true, false, true]
    );
    let checkpoint = pool.begin_checkpoint().unwrap();
    drop(file.write(0));
    assert_eq!([change(&file, 0, 4), change(&file, 0, 5)], [true, false]);
    checkpoint.finish().unwrap();
    assert_eq!([change(&file, 0, 6), change(&file, 1, 7)], [false, true]);
}

#[test]
fn a_failure_in_the_writer_reaches_the_callback_and_the_next_checkpoint() {
    let (sender, errors) = mpsc::channel();
    let pool = small(64).on_error(move |error| _ = sender.send(error.kind())).build().unwrap();
    let (file, spy) = numbered(&pool, 200);
    (0..200).for_each(|page| stamp(&mut file.write(page).unwrap(), 777));
    spy.fail(|call| matches!(call, Call::Write(..)));
    pool.nodes()
        .iter()
        .for_each(|&node| assert!(pool.step_writer(node, Duration::from_secs(1)).is_ok()));
    assert_eq!(errors.try_recv(), Ok(ErrorKind::Io));
    assert!(pool.counters().errors > 0);
    spy.heal();
    assert_eq!(kind(pool.checkpoint()), ErrorKind::Io);
    pool.checkpoint().unwrap();
    assert!((0..200).all(|page| spy.stored(page) == 777));
}

/// The log has no image for such a write, and under a codec with nonces a tear would ruin the page.
#[test]
fn a_guard_that_changes_nothing_causes_no_second_write() {
    let endings: [fn(&PageFile); 4] = [
        |file| file.flush().unwrap(),
        |file| file.close().unwrap(),
        |file| (1..64).for_each(|page| drop(file.read(page).unwrap())),
        |file| {
            assert_eq!(kind(file.truncate(0)), ErrorKind::Io);
            file.flush().unwrap();
        },
    ];
    for (ending, outlasts_write) in endings.into_iter().flat_map(|end| [(end, false), (end, true)])
    {
        let pool = small(16).build().unwrap();
        let (file, spy) = numbered(&pool, 64);
        change(&file, 0, 7);
        let steps = Arc::new(Barrier::new(2));
        let in_write = steps.clone();
        spy.before(move |call| {
            if matches!(call, Call::Write(..)) {
                in_write.wait();
                in_write.wait();
            }
            Ok(())
        });
        std::thread::scope(|scope| {
            let checkpoint = scope.spawn(|| pool.checkpoint().unwrap());
            steps.wait();
            let _idle = Some(file.write(0).unwrap()).filter(|_| outlasts_write);
            steps.wait();
            checkpoint.join().unwrap();
        });
        spy.fail(|call| call == Call::Resize);
        spy.take_calls();
        ending(&file);
        assert!(!spy.take_calls().iter().any(|call| matches!(call, Call::Write(..))));
        assert_eq!(spy.stored(0), 7);
    }
}

/// A pool, and a way to take the positions that it has asked its log for.
fn logging_pool() -> (Pool, impl Fn() -> Vec<u64>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = calls.clone();
    let pool = small(64).flush_log(move |position| {
        log.lock().unwrap().push(position);
        Ok(())
    });
    (pool.build().unwrap(), move || std::mem::take(&mut *calls.lock().unwrap()))
}

#[test]
fn positions_may_start_again_and_files_may_have_different_logs() {
    let (pool, flushes) = logging_pool();
    let ((file, _), (other, _)) = (numbered(&pool, 4), numbered(&pool, 4));
    change(&file, 0, 5000);
    change(&other, 0, 70);
    change(&file, 1, 6000);
    file.discard(1).unwrap();
    pool.checkpoint().unwrap();
    assert_eq!(flushes(), [5000, 70, 6000]);

    change(&file, 0, 40);
    file.truncate(3).unwrap();
    assert_eq!(flushes(), [40]);
    pool.checkpoint().unwrap();
    assert!(flushes().is_empty(), "that position is durable now");
}

#[test]
fn stored_pages_are_destroyed_only_behind_the_log_of_every_file() {
    let destructions: [fn(&PageFile) -> numapool::Result<()>; 3] =
        [|file| file.truncate(1), |file| file.set_size(4 * PAGE as u64 - 1), PageFile::remove];
    for destroy in destructions {
        let (pool, flushes) = logging_pool();
        let ((source, _), (target, _)) = (numbered(&pool, 4), numbered(&pool, 4));
        change(&target, 0, 8);
        destroy(&source).unwrap();
        assert_eq!(flushes(), [8]);

        let (file, spy) = numbered(&small(16).flush_log(|_| Err("no".into())).build().unwrap(), 4);
        change(&file, 0, 8);
        assert_eq!(kind(destroy(&file)), ErrorKind::Log);
        assert_eq!((file.pages(), spy.stored(3)), (4, 3));
        file.abandon().unwrap();
    }
}

#[test]
fn once_a_file_has_positions_a_change_without_one_is_never_stored() {
    let mistakes: [fn(&PageFile); 3] = [
        |file| stamp(&mut file.write(1).unwrap(), 99),
        |file| drop(file.overwrite(1).unwrap()),
        |file| drop(file.overwrite(1).unwrap().downgrade()),
    ];
    for mistake in mistakes {
        let (file, spy) = numbered(&small(16).build().unwrap(), 4);
        // As in recovery.
        stamp(&mut file.write(2).unwrap(), 20);
        change(&file, 0, 1);
        drop(file.write(3).unwrap());
        mistake(&file);
        assert_eq!([kind(file.read(1)), kind(file.checkpoint())], [ErrorKind::Poisoned; 2]);
        assert_eq!((spy.stored(1), spy.stored(2)), (1, 20));

        file.overwrite(1).unwrap().mark_unlogged();
        file.close().unwrap();
        assert_eq!(spy.stored(1), 0);
    }
}

#[test]
fn the_oldest_position_covers_an_image_that_a_checkpoint_has_already_written() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 1);
    change(&file, 0, 1);
    let checkpoint = pool.begin_checkpoint().unwrap();
    assert!(change(&file, 0, 2));
    checkpoint.finish().unwrap();
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(2));
    assert!(!change(&file, 0, 3));
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(2));
}

#[test]
fn discarding_a_poisoned_page_does_not_hide_its_earlier_changes() {
    let mends: [fn(&PageFile); 3] = [
        |file| file.overwrite(1).unwrap().set_log_position(9),
        |file| file.truncate(1).unwrap(),
        |file| file.mark_recovered().unwrap(),
    ];
    for mend in mends {
        let pool = small(16).build().unwrap();
        let (file, _) = numbered(&pool, 2);
        change(&file, 1, 5);
        poison(&file, 1);
        let early = pool.begin_checkpoint().unwrap();
        file.discard(1).unwrap();
        change(&file, 1, 6);
        assert_eq!([kind(pool.checkpoint()), kind(file.close())], [ErrorKind::Poisoned; 2]);
        assert_eq!(pool.oldest_dirty_position().unwrap(), Some(5));

        mend(&file);
        assert_eq!(kind(early.finish()), ErrorKind::Poisoned);
        pool.close().unwrap();
    }
}

#[test]
fn the_oldest_position_does_not_pass_replayed_changes_that_are_not_durable() {
    let (pool, _) = logging_pool();
    let ((busy, _), (idle, spy)) = (numbered(&pool, 1), numbered(&pool, 1));
    stamp(&mut idle.write(0).unwrap(), 7);
    idle.mark_recovered().unwrap();
    change(&busy, 0, 100);
    spy.fail(|call| matches!(call, Call::Write(..)));
    assert_eq!(kind(pool.oldest_dirty_position()), ErrorKind::Io);

    spy.heal();
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(100));
    assert_eq!((spy.stored(0), spy.take_calls().pop()), (7, Some(Call::Sync)));
    change(&idle, 0, 90);
    assert_eq!((pool.oldest_dirty_position().unwrap(), spy.take_calls()), (Some(90), vec![]));
}

#[test]
fn replayed_changes_that_are_lost_again_keep_the_whole_log() {
    let (pool, _) = logging_pool();
    let (file, spy) = numbered(&pool, 1);
    stamp(&mut file.write(0).unwrap(), 7);
    file.mark_recovered().unwrap();
    change(&file, 0, 100);
    spy.fail(|call| call == Call::Sync);
    assert_eq!(kind(file.close()), ErrorKind::SyncFailed);
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(0));
}

#[test]
fn a_truncation_that_is_durable_costs_no_more_syncs_and_keeps_no_log() {
    let (pool, _) = logging_pool();
    let (file, spy) = numbered(&pool, 4);
    file.truncate(3).and_then(|()| pool.oldest_dirty_position()).unwrap();
    change(&file, 0, 9);
    file.flush().unwrap();
    spy.take_calls();
    assert_eq!((pool.oldest_dirty_position().unwrap(), spy.take_calls()), (Some(9), vec![]));

    spy.fail(|call| call == Call::Sync);
    assert_eq!(kind(file.close()), ErrorKind::SyncFailed);
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(9));
}

#[test]
fn the_oldest_position_does_not_pass_a_truncation_that_is_not_durable() {
    let (pool, _) = logging_pool();
    let (file, spy) = numbered(&pool, 4);
    change(&file, 0, 5);
    file.checkpoint().and_then(|()| file.truncate(3)).unwrap();
    change(&file, 0, 9);
    spy.take_calls();
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(9));
    assert_eq!(spy.take_calls(), [Call::Sync]);

    file.truncate(2).unwrap();
    spy.fail(|call| call == Call::Sync);
    assert_eq!(
        [kind(pool.oldest_dirty_position()), kind(file.close())],
        [ErrorKind::SyncFailed; 2]
    );
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(0));
}
