//! Waking and cancelling tasks. A wake-up that is lost shows as a deadlock.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use loom::thread::JoinHandle;
use numapool_cache::{Affinity, ErrorKind, Lookup, NodeRank, Result, Settings};
use numapool_store::{Engine, Job, Transfer, perform};

use crate::disk::Call;
use crate::executor::{block_on, poll_up_to};
use crate::rig::{Rig, model, spawn, unless};

#[derive(Default)]
struct IoThreads(std::sync::Mutex<Vec<JoinHandle<()>>>);

impl Engine for IoThreads {
    fn submit(&self, node: NodeRank, transfer: Box<dyn Transfer>) {
        self.spawn(node, Box::new(|| perform(transfer)));
    }

    fn spawn(&self, _: NodeRank, job: Job) {
        let thread = spawn(job);
        self.0.lock().unwrap().push(thread);
    }
}

impl IoThreads {
    fn join(&self) {
        let threads = std::mem::take(&mut *self.0.lock().unwrap());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

impl Rig {
    fn for_tasks(frames: u32, adjust: fn(Settings) -> Settings) -> (Self, Arc<IoThreads>) {
        let threads = Arc::new(IoThreads::default());
        (Self::with(frames, |settings| adjust(settings).task_engine(threads.clone())), threads)
    }

    async fn read_async(&self, page: u64) -> Result<u8> {
        let worker = (&self.worker).into();
        let listed = self.file.read_listed_owned(worker, page);
        match listed.or_else(|| self.file.read_owned_at_once(worker, page)) {
            Some(guard) => Ok(guard[0]),
            None => Ok(self.file.read_async(|| Ok(&self.worker), page).await?[0]),
        }
    }

    async fn update(&self, page: u64) -> Result<()> {
        let change = |guard: &mut numapool_cache::WriteGuard<'_>| {
            guard[0] += 1;
            guard.mark_unlogged();
        };
        self.file.update(|| Ok(&self.worker), page, change).await
    }
}

#[test]
fn a_writer_wakes_the_task_that_waits_to_read() {
    model(3, || {
        let (rig, _) = Rig::for_tasks(1, |settings| settings);
        rig.read(0).unwrap();
        let writer = rig.spawn(|rig| rig.change(0).unwrap());
        assert!(matches!(block_on(rig.read_async(0)), Ok(10 | 11)));
        writer.join().unwrap();
    });
}

/// A cache of one frame, whose page 0 is listed.
fn with_listed_page() -> Rig {
    let (rig, _) = Rig::for_tasks(1, |settings| settings.toy_scale(1, Some(0)));
    (0..3).for_each(|_| _ = rig.read(0).unwrap());
    assert!(rig.file.read_listed((&rig.worker).into(), 0).is_some());
    rig
}

#[test]
fn try_write_waits_for_a_change_of_bias_and_the_cached_call_does_not() {
    static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
    for is_cached in [false, true] {
        model(2, move || {
            let rig = with_listed_page();
            rig.change(0).unwrap();
            // A pin keeps no writer out, but this one earns the bias back.
            let pinner = rig.spawn(|rig| drop(rig.file.pin(&rig.worker, 0).unwrap()));
            let guard = match is_cached {
                true => rig.file.try_write_cached(&rig.worker, 0),
                false => rig.file.try_write(&rig.worker, 0),
            };
            WAS_REFUSED.fetch_or(guard.unwrap().is_none(), Relaxed);
            pinner.join().unwrap();
        });
        assert_eq!(WAS_REFUSED.load(Relaxed), is_cached);
    }
}

#[test]
fn a_reader_in_a_slot_wakes_an_update() {
    model(3, || {
        let rig = with_listed_page();
        let reader = rig.spawn(|rig| assert!(matches!(rig.read(0), Ok(10 | 11))));
        block_on(rig.update(0)).unwrap();
        reader.join().unwrap();
    });
}

#[test]
fn an_owned_guard_keeps_an_update_out_and_wakes_it_from_any_thread() {
    for is_listed in [false, true] {
        model(3, move || {
            let rig = with_listed_page();
            let owned = match is_listed {
                true => rig.file.read_listed_owned((&rig.worker).into(), 0).unwrap(),
                false => rig.file.read_owned(&rig.worker, 0).unwrap(),
            };
            let sent = spawn(move || assert_eq!(owned[0], 10));
            block_on(rig.update(0)).unwrap();
            sent.join().unwrap();
            rig.has_all_frames();
        });
    }
}

#[test]
fn an_owned_read_of_a_listed_page_races_with_a_writer_and_with_an_evictor() {
    for evicts in [false, true] {
        model(2, move || {
            let rig = Rig::with(1, |settings| settings.toy_scale(1, Some(0)));
            (0..3).for_each(|_| _ = rig.read(0).unwrap());
            let other = match evicts {
                true => rig.spawn(|rig| rig.evict_for(1)),
                false => rig.spawn(|rig| rig.change(0).unwrap()),
            };
            let read = unless(ErrorKind::PoolFull, block_on(rig.read_async(0)));
            assert!(matches!(read, None | Some(10 | 11)));
            other.join().unwrap();
            rig.has_all_frames();
        });
    }
}

#[test]
fn a_cancelled_update_wakes_those_whom_it_held_back() {
    for is_task in [false, true] {
        model(3, move || {
            let (rig, _) = Rig::for_tasks(1, |settings| settings);
            let held = rig.file.read_owned(&rig.worker, 0).unwrap();
            let reader = match is_task {
                true => rig.spawn(|rig| block_on(rig.read_async(0))),
                false => rig.spawn(|rig| rig.read(0)),
            };
            assert!(poll_up_to(1, rig.update(0)).is_none());
            assert_eq!((reader.join().unwrap().unwrap(), held[0]), (10, 10));
        });
    }
}

#[test]
fn a_task_never_takes_or_awaits_the_next_page_of_its_frame() {
    for writes in [false, true] {
        model(2, move || {
            // Without I/O threads, to leave loom's budget to the frame.
            let rig = Rig::impatient(1);
            rig.read(0).unwrap();
            let twin = rig.twin();
            // It keeps the other page latched for good.
            let evictor = spawn(move || {
                unless(ErrorKind::PoolFull, twin.file.write(&twin.worker, 1)).map(std::mem::forget)
            });
            let change = |guard: &mut numapool_cache::WriteGuard<'_>| guard[0];
            let outcome = match writes {
                true => block_on(rig.file.update(|| Ok(&rig.worker), 0, change)),
                false => block_on(rig.read_async(0)),
            };
            assert!(unless(ErrorKind::PoolFull, outcome).is_none_or(|byte| byte == 10));
            evictor.join().unwrap();
        });
    }
}

#[test]
fn a_read_that_is_cancelled_or_fails_frees_its_frame_and_serves_the_next() {
    for fails in [false, true] {
        model(2, move || {
            let (rig, threads) = Rig::for_tasks(2, |settings| settings);
            fails.then(|| rig.disk.fail_next(Call::Read));
            poll_up_to(1, rig.read_async(0)).map(|outcome| unless(ErrorKind::Io, outcome));
            assert_eq!(block_on(rig.read_async(0)).unwrap(), 10);
            threads.join();
            assert_eq!(rig.disk.contents().reads, 1);
            rig.has_all_frames();
        });
    }
}

#[test]
fn a_task_that_waits_for_room_is_woken_when_a_cancelled_read_ends() {
    model(2, || {
        // So small a pool has room for one read of a file at a time.
        let (rig, threads) = Rig::for_tasks(2, |settings| settings);
        poll_up_to(1, rig.read_async(0));
        assert_eq!(block_on(rig.read_async(1)).unwrap(), 20);
        threads.join();
    });
}

/// Its reads do not end until the model performs them.
#[derive(Default)]
struct HungReads(std::sync::Mutex<Vec<Box<dyn Transfer>>>);

impl Engine for HungReads {
    fn submit(&self, _: NodeRank, transfer: Box<dyn Transfer>) {
        self.0.lock().unwrap().push(transfer);
    }

    fn spawn(&self, _: NodeRank, job: Job) {
        job();
    }
}

#[test]
fn room_passes_over_cancelled_tasks_while_another_read_hangs() {
    model(3, || {
        // There is room for two reads.
        let engine = Arc::new(HungReads::default());
        let rig = Rig::with(16, |it| it.task_engine(engine.clone()));
        let mut tasks = Vec::from([0, 1, 2, 2].map(|page| Box::pin(rig.read_async(page))));
        tasks.iter_mut().for_each(|task| assert!(poll_up_to(1, task).is_none()));
        let (mut read, mut reader) = (engine.0.lock().unwrap().pop(), None);
        let mut last = Box::pin(rig.read_async(2));
        let cancel_once_it_waits = poll_fn(|context| {
            let polled = last.as_mut().poll(context);
            if let Some(read) = read.take() {
                reader = Some(spawn(|| perform(read)));
                tasks.clear();
            }
            polled
        });
        assert!(poll_up_to(2, cancel_once_it_waits).is_none());
        reader.unwrap().join().unwrap();
        let begun = std::mem::take(&mut *engine.0.lock().unwrap());
        assert_eq!(begun.len(), 2);
        begun.into_iter().for_each(perform);
        assert_eq!(block_on(last).unwrap(), 30);
    });
}

#[test]
fn a_task_hears_that_its_file_is_abandoned_while_its_own_read_hangs() {
    abandon_while_a_task_reads(false);
}

#[test]
fn a_task_that_waits_for_room_hears_that_its_hung_file_is_abandoned() {
    abandon_while_a_task_reads(true);
}

fn abandon_while_a_task_reads(lacks_room: bool) {
    model(3, move || {
        let engine = Arc::new(HungReads::default());
        let rig = Rig::with(2, |it| it.wait_timeout(Duration::ZERO).task_engine(engine.clone()));
        let mut reading = Box::pin(rig.read_async(0));
        assert!(poll_up_to(1, &mut reading).is_none());
        if lacks_room {
            reading = Box::pin(rig.read_async(1));
        }
        let abandoner = rig.spawn(|rig| rig.file.abandon(&rig.worker).unwrap());
        assert_eq!(block_on(reading).unwrap_err().kind(), ErrorKind::Closed);
        abandoner.join().unwrap();
        let hung = std::mem::take(&mut *engine.0.lock().unwrap());
        hung.into_iter().for_each(perform);
        rig.has_all_frames();
    });
}

#[test]
fn a_frame_that_was_found_for_a_cancelled_task_is_given_back() {
    for polls in [1, 2] {
        model(2, move || {
            let (rig, threads) = Rig::for_tasks(1, |settings| settings);
            rig.change(0).unwrap();
            let changes =
                poll_up_to(polls, rig.update(1)).map_or(0, |done| done.map(|()| 1).unwrap());
            threads.join();
            rig.has_all_frames();
            assert_eq!(rig.checkpointed()[..2], [11, 20 + changes]);
        });
    }
}

#[test]
fn one_asker_fills_a_page_after_another_has_given_up() {
    model(1, || {
        let (rig, _) = Rig::for_tasks(2, |settings| settings);
        let file = rig.cache.open_fillable("remote", Affinity::Balanced).unwrap();
        let mut dropped = rig.fill_of(&file).unwrap();
        dropped[0] = 1;
        let ask = |rig: &Rig, file: &_| {
            let fill = rig.fill_of(file);
            fill.map(|mut fill| (std::mem::replace(&mut fill[0], 7), drop(fill.finish())))
        };
        let (twin, same) = (rig.twin(), file.clone());
        let other = spawn(move || ask(&twin, &same));
        drop(dropped);
        let filled = [ask(&rig, &file), other.join().unwrap()].into_iter().flatten();
        assert_eq!(Vec::from_iter(filled), [(0, ())]);
        rig.has_all_frames();
    });
}

#[test]
fn a_file_that_is_retired_during_a_look_up_keeps_no_frame() {
    model(3, || {
        let rig = Rig::new(1);
        let file = rig.cache.open_fillable("remote", Affinity::Balanced).unwrap();
        let (twin, retired) = (rig.twin(), file.clone());
        let retirer = spawn(move || retired.retire(&twin.worker));
        let lookup = block_on(file.lookup(|| Ok(&rig.worker), 0));
        if let Some(Lookup::Missing(fill)) = unless(ErrorKind::Closed, lookup) {
            assert_eq!(fill.finish()[0], 0);
        }
        retirer.join().unwrap();
        assert_eq!(file.try_read(&rig.worker, 0).unwrap_err().kind(), ErrorKind::Closed);
        rig.has_all_frames();
    });
}

impl Rig {
    /// The right to fill page 0, unless another has filled it with 7.
    fn fill_of(&self, file: &numapool_cache::FillableFile) -> Option<numapool_cache::Fill> {
        match block_on(file.lookup(|| Ok(&self.worker), 0)).unwrap() {
            Lookup::Missing(fill) => return Some(fill),
            Lookup::Found(page) => assert_eq!(page[0], 7),
        }
        None
    }
}
