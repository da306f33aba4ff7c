//! Async tasks: no poll blocks, and a future may be dropped anywhere.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use numapool::store::MemoryStore;
use numapool::{Builder, ErrorKind, FileOptions, IoEngine, Log, Lookup, PageFile};

use crate::executor::*;
use crate::support::*;

fn patient(frames: u64) -> Builder {
    small(frames).wait_timeout(Duration::from_secs(20)).full_timeout(Duration::from_secs(20))
}

async fn stamp_at(file: &PageFile, page: u64) -> numapool::Result<u64> {
    Ok(stamp_of(&file.read_async(page).await?))
}

#[test]
fn the_cached_calls_neither_load_nor_wait() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 4);
    assert!(
        file.try_read_cached(1).unwrap().is_none() && file.try_write_cached(1).unwrap().is_none()
    );
    assert_eq!(spy.take_calls(), []);

    let gate = Gate::before(&spy, reads);
    let loading = Task::pending(stamp_at(&file, 1));
    assert!(
        file.try_read_cached(1).unwrap().is_none() && file.try_write_cached(1).unwrap().is_none()
    );
    drop(gate);
    loading.finish().unwrap();

    let reading = file.try_read_cached(1).unwrap().unwrap();
    assert!(stamp_of(&reading) == 1 && file.try_write_cached(1).unwrap().is_none());
    drop(reading);
    let writing = file.try_write_cached(1).unwrap().unwrap();
    assert!(file.try_read_cached(1).unwrap().is_none());
    drop(writing);

    poison(&file, 2);
    assert_eq!(
        [kind(file.try_read_cached(2)), kind(file.try_write_cached(2))],
        [ErrorKind::Poisoned; 2]
    );
    assert_eq!(kind(file.try_read_cached(4)), ErrorKind::PastEnd);
    file.abandon().unwrap();
}

#[test]
fn an_owned_guard_outlives_its_thread_its_file_and_its_pool() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 4);
    stamp(&mut file.write(3).unwrap(), 33);
    let guards =
        [on_another_thread(|| file.read_owned(2).unwrap()), block_on(file.read_async(3)).unwrap()];
    assert_eq!(kind(file.close()), ErrorKind::Timeout);
    stamp(&mut file.write(0).unwrap(), 10);
    drop(file);
    assert_eq!((spy.stored(0), spy.stored(3)), (10, 33));
    spy.take_calls();
    let seen = on_another_thread(|| guards.map(|guard| (guard.page(), stamp_of(guard.as_ref()))));
    assert_eq!((seen, spy.take_calls()), ([(2, 2), (3, 33)], vec![]));
}

#[test]
fn an_owned_guard_leaves_out_the_checksum() {
    let options = FileOptions::new().checksums(true);
    let file =
        small(16).build().unwrap().attach_with("summed", MemoryStore::new(), &options).unwrap();
    file.extend(1).unwrap();
    let lengths = [at_once(file.read_async(0)), at_once(file.read_async(0)), file.read_owned(0)];
    assert_eq!(lengths.map(|guard| guard.unwrap().len()), [PAGE - 8; 3]);
}

#[test]
fn tasks_share_a_read_and_each_hears_of_a_failure() {
    let pool = patient(64).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    let gate = Gate::before(&spy, reads);
    let tasks = Vec::from_iter((0..5).map(|_| Task::pending(stamp_at(&file, 2))));
    drop(gate);
    assert!(finish_all(tasks).into_iter().all(|stamp| stamp.unwrap() == 2));
    assert_eq!(spy.take_calls(), [Call::Read(2, 1)]);
    assert_eq!((pool.counters().misses, pool.counters().hits), (1, 4));

    spy.fail(reads);
    for outcome in finish_all((0..5).map(|_| Task::new(stamp_at(&file, 3))).collect()) {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.page()), (ErrorKind::Io, Some(3)));
    }
    has_every_frame(&pool);
}

#[test]
fn a_read_goes_on_when_the_task_that_began_it_is_dropped() {
    let pool = patient(16).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    let gate = Gate::before(&spy, reads);
    let [first, second] = [(); 2].map(|()| Task::pending(stamp_at(&file, 1)));
    drop((first, gate));
    assert_eq!((second.finish().unwrap(), spy.take_calls()), (1, vec![Call::Read(1, 1)]));
    has_every_frame(&pool);
}

#[test]
fn a_page_in_the_kernels_cache_is_read_in_the_first_poll() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(dir.path().join("file"), [7; 40 * PAGE + 9]).unwrap();
    let pool = small(256).io_engine(IoEngine::Threads).build().unwrap();
    let file = pool.open(dir.path().join("file")).unwrap();
    let store = numapool::fs::OpenOptions::new().create(dir.path().join("probe")).unwrap();
    let probe =
        numapool::Store::try_read_vectored_at(&store, &mut [std::io::IoSliceMut::new(&mut [0])], 0);
    if probe.is_err() {
        return eprintln!("skipped: this file system refuses RWF_NOWAIT");
    }
    assert_eq!(at_once(file.read_async(0)).unwrap()[..], [7; PAGE]);
    assert_eq!(at_once(file.read_async(40)).unwrap()[8..10], [7, 0]);
    assert_eq!(at_once(file.update(1, |page| page[0])).unwrap(), 7);
    assert_eq!(at_once(file.read_at_async(5, &mut [0; 30 * PAGE])).unwrap(), 30 * PAGE);
}

#[test]
fn direct_reads_come_through_every_engine() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let bytes = Vec::from_iter((0..300u64).flat_map(|page| page.to_le_bytes().repeat(512)));
    std::fs::write(dir.path().join("file"), bytes).unwrap();
    for engine in [IoEngine::Auto, IoEngine::Threads, IoEngine::Inline] {
        let pool = patient(512).page_size(4096).background(true).io_engine(engine).build().unwrap();
        let Ok(file) = pool.open_with(dir.path().join("file"), &FileOptions::new().direct(true))
        else {
            return eprintln!("skipped: this file system refuses direct I/O");
        };
        let stamps = finish_all((0..300).map(|page| Task::new(stamp_at(&file, page))).collect());
        assert!(stamps.into_iter().map(Result::unwrap).eq(0..300));
    }
}

#[test]
fn a_dirty_victim_and_its_log_are_left_to_an_io_thread() {
    let pool = patient(16).build().unwrap();
    let (spy, (flushed, flushes)) = (Spy::default(), mpsc::channel());
    let log = Log::new(move |_| Ok(flushed.send(thread::current().id())?));
    let file = pool.attach_with("logged", spy.clone(), &FileOptions::new().log(log)).unwrap();
    file.extend(32).unwrap();
    (0..16).for_each(|page| file.overwrite(page).unwrap().set_log_position(page));

    let gate = Gate::before(&spy, writes);
    let kept = Task::pending(file.update(20, |page| page.set_log_position(99)));
    let dropped = Task::pending(file.read_async(21));
    gate.await_calls(2);
    drop((dropped, gate));
    kept.finish().unwrap();
    let threads = Vec::from_iter(flushes.try_iter());
    assert!(!threads.is_empty() && !threads.contains(&thread::current().id()));
    has_every_frame(&pool);
}

#[test]
fn a_full_pool_is_awaited_until_a_frame_is_free_or_the_timeout() {
    let (file, _) = numbered(&patient(16).build().unwrap(), 32);
    let mut guards = Vec::from_iter((0..16).map(|page| file.read_owned(page).unwrap()));
    let task = Task::pending(stamp_at(&file, 20));
    guards.pop();
    assert_eq!(task.finish().unwrap(), 20);

    let (file, _) = numbered(&small(16).build().unwrap(), 32);
    let _guards = Vec::from_iter((0..16).map(|page| file.read_owned(page).unwrap()));
    let error = block_on(file.read_async(20)).unwrap_err();
    assert_eq!((error.kind(), error.shortage().unwrap().pinned), (ErrorKind::PoolFull, 16));
}

#[test]
fn pages_that_wait_for_a_busy_executor_do_not_make_the_pool_full() {
    let pool = patient(16).full_timeout(Duration::ZERO).build().unwrap();
    let (file, spy) = numbered(&pool, 32);
    let answered = |page| {
        let gate = Gate::before(&spy, reads);
        let task = Task::pending(stamp_at(&file, page));
        drop(gate);
        task.await_wake();
        task
    };
    let mut queued = Vec::from_iter((0..16).map(answered));
    queued.push(Task::pending(stamp_at(&file, 16)));
    // Time for the last one to find every frame pinned.
    thread::sleep(Duration::from_millis(100));
    assert!(finish_all(queued).into_iter().map(Result::unwrap).eq(0..17));
    assert_eq!(spy.take_calls().len(), 17);
}

#[test]
fn tasks_on_a_store_that_hangs_hold_only_their_files_share_of_the_pool() {
    let pool = patient(64).build().unwrap();
    let ((hung, spy), (healthy, _)) = (numbered(&pool, 200), numbered(&pool, 200));
    let gate = Gate::before(&spy, reads);
    let mut tasks = Vec::from_iter((0..200).map(|page| Task::pending(stamp_at(&hung, page))));
    gate.await_calls(8);
    assert!((0..200).all(|page| block_on(stamp_at(&healthy, page)).unwrap() == page));
    assert_eq!(gate.held(), 8);
    // Those who are woken first never come, and the others are served all the same.
    let served = tasks.split_off(100);
    drop(tasks.drain(..8));
    drop(gate);
    assert!(finish_all(served).into_iter().map(Result::unwrap).eq(100..200));
}

#[test]
fn room_that_a_woken_task_does_not_use_goes_to_the_next_while_other_reads_hang() {
    let (file, spy) = numbered(&patient(64).build().unwrap(), 64);
    let gate = Gate::before(&spy, reads);
    let _hung = Vec::from_iter((0..7).map(|page| Task::pending(stamp_at(&file, page))));
    gate.await_calls(7);
    for (page, dropped) in [(10, 0), (20, 5)] {
        // It replaces the first gate, which still holds its calls.
        let last_gate = Gate::before(&spy, reads);
        let last = Task::pending(stamp_at(&file, page + 1));
        last_gate.await_calls(1);
        let mut waiting = Vec::from_iter((0..20).map(|_| Task::pending(stamp_at(&file, page))));
        drop(last_gate);
        last.finish().unwrap();
        waiting.drain(..dropped);
        assert!(finish_all(waiting).into_iter().all(|found| found.unwrap() == page));
    }
}

#[test]
fn abandoning_a_hung_file_fails_the_tasks_that_wait_for_room() {
    let (file, spy) = numbered(&small(64).build().unwrap(), 64);
    let gate = Gate::before(&spy, reads);
    let _hung = Vec::from_iter((0..8).map(|page| Task::pending(stamp_at(&file, page))));
    gate.await_calls(8);
    let mut bytes = [0; 4 * PAGE];
    let waiting = vec![
        Task::pending(async { file.read_async(10).await.map(drop) }),
        Task::pending(file.update(11, |_| ())),
        Task::pending(async { file.read_at_async(20 * PAGE as u64, &mut bytes).await.map(drop) }),
    ];
    file.abandon().unwrap();
    assert_eq!(Vec::from_iter(finish_all(waiting).into_iter().map(kind)), [ErrorKind::Closed; 3]);
    assert_eq!(gate.held(), 8);
}

#[test]
fn abandoning_a_hung_file_fails_the_tasks_whose_own_errands_hang() {
    let pool = small(256).build().unwrap();
    let (file, spy) = numbered(&pool, 64);
    let (gate, mut bytes) = (Gate::before(&spy, |_| true), [0; 4 * PAGE]);
    let hung = vec![
        Task::pending(async { file.read_async(10).await.map(drop) }),
        Task::pending(file.update(11, |_| ())),
        Task::pending(async { file.read_at_async(20 * PAGE as u64, &mut bytes).await.map(drop) }),
        Task::pending(file.checkpoint_async()),
        Task::pending(file.write_at_async(64 * PAGE as u64, &[7])),
    ];
    gate.await_calls(5);
    file.abandon().unwrap();
    for error in finish_all(hung).into_iter().map(Result::unwrap_err) {
        assert_eq!((error.kind(), error.file()), (ErrorKind::Closed, Some(file.name())));
    }
    block_on(file.close_async()).unwrap();
    drop(gate);
    has_every_frame(&pool);
}

#[test]
fn abandoning_a_hung_file_fails_the_task_whose_victim_is_being_written() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 17);
    (0..16).for_each(|page| stamp(&mut file.write(page).unwrap(), 7));
    let gate = Gate::before(&spy, writes);
    let hung = Task::pending(stamp_at(&file, 16));
    gate.await_calls(1);
    file.abandon().unwrap();
    assert_eq!(kind(hung.finish()), ErrorKind::Closed);
    drop(gate);
    has_every_frame(&pool);
}

#[test]
fn closing_a_file_fails_its_task_that_waits_for_the_threads_of_hung_files() {
    let pool = patient(4096).build().unwrap();
    // A file's first read needs only a thread, and reads get 256 of those.
    let files = Vec::from_iter((0..256).map(|_| numbered(&pool, 1)));
    let _gates = Vec::from_iter(files.iter().map(|(_, spy)| Gate::before(spy, reads)));
    let _hung = Vec::from_iter(files.iter().map(|(file, _)| Task::pending(stamp_at(file, 0))));
    let (file, _) = numbered(&pool, 1);
    let waiting = Task::pending(stamp_at(&file, 0));
    file.close().unwrap();
    assert_eq!(kind(waiting.finish()), ErrorKind::Closed);
}

#[test]
fn a_task_gives_up_on_anothers_read_that_hangs() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 4);
    let _gate = Gate::before(&spy, reads);
    let _first = Task::pending(file.read_async(1));
    assert_eq!(kind(block_on(file.read_async(1))), ErrorKind::Timeout);
    drop(_gate);
}

#[test]
fn tasks_wait_for_guards_of_their_own_thread() {
    let (file, _) = numbered(&patient(16).build().unwrap(), 4);
    let mut writing = file.write(1).unwrap();
    let reader = Task::pending(stamp_at(&file, 1));
    stamp(&mut writing, 11);
    drop(writing);
    assert!(reader.is_woken());
    assert_eq!(reader.finish().unwrap(), 11);

    // So many reads that the guard is noted only in the thread's slot.
    (0..1000).for_each(|_| drop(file.read(2)));
    let reading = file.read(2).unwrap();
    let writer = Task::pending(file.update(2, |page| stamp(page, 22)));
    drop(reading);
    assert!(writer.is_woken());
    writer.finish().unwrap();
    assert_eq!(stamp_of(&file.read(2).unwrap()), 22);
}

#[test]
fn a_dropped_update_changes_nothing_and_lets_readers_in() {
    let (file, spy) = numbered(&patient(16).build().unwrap(), 4);
    let held = file.read_owned(1).unwrap();
    let update = Task::pending(file.update(1, |page| stamp(page, 9)));
    let behind = Task::pending(stamp_at(&file, 1));
    drop(update);
    assert!(behind.is_woken() && file.try_read_cached(1).unwrap().is_some());
    assert_eq!(behind.finish().unwrap(), 1);

    let gate = Gate::before(&spy, reads);
    let update = Task::pending(file.update(2, |page| stamp(page, 9)));
    drop(gate);
    update.await_wake();
    drop((update, held));
    file.close().unwrap();
    assert!(!spy.take_calls().into_iter().any(writes));
}

#[test]
fn an_update_is_not_starved_by_readers_that_overlap() {
    let (file, _) = numbered(&patient(16).build().unwrap(), 4);
    let held = file.read_owned(1).unwrap();
    let update = Task::pending(file.update(1, |page| stamp(page, 9)));
    let mut next = Task::pending(stamp_at(&file, 1));
    drop(held);
    // The reader is polled first, unless this thread was held up for so long that it may pass.
    if next.poll().is_pending() {
        update.finish().unwrap();
        assert_eq!(next.finish().unwrap(), 9);
    }
}

#[test]
fn a_waiting_writer_never_deadlocks_a_reader_that_owns_a_guard() {
    let (file, _) = numbered(&patient(16).build().unwrap(), 4);
    let held = file.read_owned(1).unwrap();
    let update = Task::pending(file.update(1, |page| stamp(page, 9)));
    assert_eq!(block_on(stamp_at(&file, 1)).unwrap(), 1);
    drop(update);

    // This thread cannot poll the update while it blocks.
    let update = Task::pending(file.update(1, |page| stamp(page, 9)));
    assert_eq!(stamp_of(&file.read(1).unwrap()), 1);
    drop(update);

    thread::scope(|scope| {
        scope.spawn(|| stamp(&mut file.write(1).unwrap(), 9));
        eventually("the writer waits", || file.try_read_cached(1).unwrap().is_none());
        assert_eq!(stamp_of(&file.read_owned(1).unwrap()), 1);
        assert_eq!(block_on(stamp_at(&file, 1)).unwrap(), 1);
        drop(held);
    });
    assert_eq!(at_once(stamp_at(&file, 1)).unwrap(), 9);
}

#[test]
fn an_update_that_panics_poisons_its_page_for_every_waiter() {
    let (file, _) = numbered(&patient(16).build().unwrap(), 4);
    let held = file.read_owned(1).unwrap();
    let update = Task::pending(file.update(1, |page| {
        stamp(page, 9);
        std::panic::resume_unwind(Box::new("on purpose"));
    }));
    let (reader, writer) =
        (Task::pending(file.read_async(1)), Task::pending(file.update(1, |_| ())));
    drop(held);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| update.finish())).is_err());
    assert_eq!([kind(reader.finish()), kind(writer.finish())], [ErrorKind::Poisoned; 2]);
    file.abandon().unwrap();
}

#[test]
fn a_read_only_or_closed_file_refuses_tasks() {
    let (pool, options) = (small(16).build().unwrap(), FileOptions::new().read_only(true));
    let file = pool.attach_with("kept", MemoryStore::with_size(PAGE as u64), &options).unwrap();
    drop(at_once(file.read_async(0)).unwrap());
    assert_eq!(kind(at_once(file.update(0, |_| ()))), ErrorKind::ReadOnly);
    assert_eq!(kind(file.try_write_cached(0)), ErrorKind::ReadOnly);
    assert_eq!(kind(at_once(file.read_async(u64::MAX))), ErrorKind::PastEnd);
    block_on(pool.close_async()).unwrap();
    assert_eq!(kind(at_once(file.read_async(0))), ErrorKind::Closed);
    assert_eq!(kind(block_on(file.checkpoint_async())), ErrorKind::Closed);
}

#[test]
fn a_checkpoint_and_a_close_are_awaited_while_the_thread_goes_on() {
    let pool = patient(16).background(true).writer(false).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    stamp(&mut file.write(1).unwrap(), 11);
    let gate = Gate::before(&spy, |call| call == Call::Sync);
    let checkpoints =
        vec![Task::pending(file.checkpoint_async()), Task::pending(pool.checkpoint_async())];
    drop(gate);
    assert!(finish_all(checkpoints).iter().all(Result::is_ok) && spy.stored(1) == 11);

    stamp(&mut file.write(2).unwrap(), 22);
    let held = file.read_owned(2).unwrap();
    let close = Task::pending(file.close_async());
    drop(held);
    close.finish().unwrap();
    assert_eq!((spy.stored(2), kind(file.read(2))), (22, ErrorKind::Closed));
    block_on(pool.close_async()).unwrap();
}

#[test]
fn more_checkpoints_than_there_are_threads_all_end() {
    let pool = patient(1024).background(true).build().unwrap();
    let files = Vec::from_iter((0..300).map(|_| numbered(&pool, 3).0));
    let save = async |file: &PageFile| {
        file.update(0, |page| page[9] = 1).await?;
        file.update(2, |page| page[9] = 1).await?;
        file.checkpoint_async().await
    };
    let tasks = files.iter().chain([&files[0]; 400]).map(|file| Task::new(save(file)));
    finish_all(tasks.collect()).into_iter().for_each(Result::unwrap);
}

#[test]
fn the_failure_of_a_dropped_checkpoint_is_reported() {
    let heard = Arc::new(AtomicBool::new(false));
    let hears = heard.clone();
    let pool =
        patient(16).on_error(move |error| hears.store(error.kind() == ErrorKind::Io, SeqCst));
    let (file, spy) = numbered(&pool.build().unwrap(), 4);
    stamp(&mut file.write(1).unwrap(), 11);
    spy.fail(writes);
    assert_eq!(kind(block_on(file.checkpoint_async())), ErrorKind::Io);
    assert!(!heard.load(SeqCst));

    let held = file.write(1).unwrap();
    drop((Task::pending(file.checkpoint_async()), held));
    eventually("the failure is reported", || heard.load(SeqCst));
    spy.heal();
    block_on(file.close_async()).unwrap();
    assert_eq!(spy.stored(1), 11);
}

#[test]
fn dropping_the_last_handle_saves_the_file_while_a_dropped_checkpoint_goes_on() {
    let pool = patient(16).build().unwrap();
    let (file, spy) = numbered(&pool, 4);
    stamp(&mut file.write(1).unwrap(), 11);
    let gate = Gate::before(&spy, |call| call == Call::Sync);
    drop(Task::pending(file.checkpoint_async()));
    gate.await_calls(1);
    stamp(&mut file.write(2).unwrap(), 22);
    thread::scope(|scope| {
        let dropper = scope.spawn(|| {
            drop(file);
            spy.stored(2)
        });
        eventually("the drop saves the page", || spy.stored(2) == 22);
        drop(gate);
        assert_eq!(dropper.join().unwrap(), 22);
    });
}

#[test]
fn owned_guards_on_a_hot_page_keep_writers_out_and_outlive_the_pool() {
    for is_written in [false, true] {
        let (file, _) = numbered(&small(16).build().unwrap(), 4);
        (0..1000).for_each(|_| drop(block_on(file.read_async(1))));
        // More than a thread has slots for, from a thread that then ends.
        let read = || Vec::from_iter((0..20).map(|_| at_once(file.read_async(1)).unwrap()));
        let mut guards = on_another_thread(read);
        guards.truncate(2);
        if is_written {
            assert!(file.try_write(1).unwrap().is_none());
            assert!(file.read(1).unwrap().try_upgrade().is_err());
            file.abandon().unwrap_err();
        }
        drop(file);
        on_another_thread(|| guards.into_iter().for_each(|guard| assert_eq!(stamp_of(&guard), 1)));
    }
}

#[test]
fn a_shrink_takes_no_frame_from_a_guard_in_a_slot_a_fill_or_an_answer() {
    for holder in ["guard", "fill", "answer"] {
        let pool = small(16).max_size(17 * PAGE as u64).build().unwrap();
        let ((file, spy), remote) = (numbered(&pool, 17), pool.create_fillable("remote").unwrap());
        // So that the next page gets the frame that the shrink wants.
        let pins = Vec::from_iter((0..16).map(|page| file.pin(page).unwrap()));
        pool.resize(17 * PAGE as u64).unwrap();
        let is_held = |pins| {
            drop(pins);
            assert_eq!(kind(pool.resize(16 * PAGE as u64)), ErrorKind::Timeout, "{holder}");
        };
        let guard = match holder {
            "guard" => {
                (0..1000).for_each(|_| drop(file.read(16)));
                let guard = at_once(file.read_async(16)).unwrap();
                is_held(pins);
                guard
            }
            "fill" => {
                let Ok(Lookup::Missing(mut fill)) = remote.lookup(0) else { panic!() };
                is_held(pins);
                stamp(&mut fill, 16);
                fill.finish()
            }
            _ => {
                let (gate, task) = (Gate::before(&spy, reads), Task::pending(file.read_async(16)));
                drop(gate);
                task.await_wake();
                is_held(pins);
                task.finish().unwrap()
            }
        };
        assert_eq!(stamp_of(&guard), 16);
        drop(guard);
        pool.resize(16 * PAGE as u64).unwrap();
        has_every_frame(&pool);
    }
}
