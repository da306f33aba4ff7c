//! A transaction must see every write that was complete when it began.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use loom::thread;
use numapool_sync::Mutex;

use crate::database::Database;
use crate::ffi::{self, SHM_EXCLUSIVE, SHM_LOCK, WAL_CHECKPOINT_LOCK};
use crate::session::{Session, Source};
use crate::version::WalState;
use crate::world::{Inode, PAGE, Pool, StockFile, WalIndex, World};

/// The page that checkpoints write, and one that only a program without locks does.
const LOGGED: usize = 1;
const OTHER: usize = 2;

#[derive(Clone)]
struct Rig {
    world: &'static World,
    database: Arc<Database>,
    invalidations: &'static AtomicU64,
    /// The pages whose writes are complete. Each is written once, from 0 to 1.
    written: Arc<Mutex<Vec<usize>>>,
}

impl Rig {
    fn connect(&self, is_wal: bool) -> Session {
        let source = Source::new(StockFile(self.world), "db".into(), Arc::new(Inode), false);
        let mut session = Session::new(source, self.database.clone());
        session.lock(1);
        if is_wal {
            session.mapped(WalIndex(self.world));
        }
        session
    }

    /// It loads both pages, as reading ahead may, even while a checkpoint is writing one.
    fn transaction(&self, session: &mut Session) {
        let written = self.written.lock().clone();
        let Some(pages) = session.pages(None).unwrap() else { return };
        for page in [LOGGED, OTHER] {
            let found = pages.read(StockFile(self.world), page);
            assert!(found == 1 || !written.contains(&page), "page {page} is stale");
        }
    }

    fn index(&self, change: impl FnOnce(&mut WalState)) {
        change(&mut self.world.index.lock().0);
    }

    /// Commits a change of [`LOGGED`] to the WAL, and has `copy` backfill it.
    fn checkpoint(&self, copy: impl FnOnce()) {
        {
            let (state, pages) = &mut *self.world.index.lock();
            (state.frames, state.commits, state.is_backfilling) = (1, 1, true);
            *pages = vec![LOGGED as u32 + 1];
        }
        copy();
        self.index(|state| (state.backfilled, state.is_backfilling) = (1, false));
        self.written.lock().push(LOGGED);
    }

    fn outside_checkpoint(&self, empties_wal: bool) {
        self.checkpoint(|| {
            StockFile(self.world).write(&[1; PAGE], (LOGGED * PAGE) as u64);
            StockFile(self.world).truncate(0);
        });
        if empties_wal {
            self.index(|state| (state.salt, state.frames, state.backfilled) = ([1, 1], 0, 0));
        }
    }

    fn own_checkpoint(&self, session: &mut Session) {
        self.own_checkpoint_and(session, || {});
    }

    /// Runs `last` after the checkpoint's writes, under its lock.
    fn own_checkpoint_and(&self, session: &mut Session, last: impl FnOnce()) {
        session.shm_lock(WAL_CHECKPOINT_LOCK, 1, SHM_LOCK | SHM_EXCLUSIVE);
        self.checkpoint(|| {
            session.set_batch(true);
            session.write(&[1; PAGE], (LOGGED * PAGE) as u64);
            session.set_batch(false);
            session.truncate(u64::MAX);
        });
        last();
        session.shm_lock(WAL_CHECKPOINT_LOCK, 1, SHM_EXCLUSIVE);
    }

    fn write_without_locks(&self) {
        StockFile(self.world).write(&[1; PAGE], (OTHER * PAGE) as u64);
        self.written.lock().push(OTHER);
    }
}

/// Runs `write` beside two transactions of a connection that has read before, and then a third.
fn beside_a_reader(keeps_pages: bool, write: fn(&Rig, &mut Session)) {
    model(move |rig| {
        let (mut reader, mut writer) = (rig.connect(true), rig.connect(true));
        rig.transaction(&mut reader);
        let other = rig.clone();
        let writing = thread::spawn(move || write(&other, &mut writer));
        (0..2).for_each(|_| rig.transaction(&mut reader));
        writing.join().unwrap();
        rig.transaction(&mut reader);
        assert!(reader.pages(None).unwrap().is_some());
        assert_eq!(rig.invalidations.load(Ordering::Relaxed) == 0, keeps_pages);
    });
}

fn model(body: impl Fn(Rig) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let (world, invalidations) = (World::new(), &*Box::leak(Box::default()));
        let database = Arc::new(Database::new(&Pool, (), world, invalidations));
        body(Rig { world, database, invalidations, written: Arc::default() });
    });
}

#[test]
fn our_checkpoint_keeps_the_pages_and_leaves_none_stale() {
    beside_a_reader(true, Rig::own_checkpoint);
}

#[test]
fn our_checkpoint_hides_no_write_before_or_after_it() {
    beside_a_reader(false, |rig, session| {
        rig.write_without_locks();
        rig.own_checkpoint(session);
    });
    beside_a_reader(false, |rig, session| {
        rig.own_checkpoint(session);
        rig.write_without_locks();
    });
}

#[test]
fn giving_up_our_lock_hides_no_write_since_our_last() {
    beside_a_reader(false, |rig, session| {
        rig.own_checkpoint_and(session, || rig.write_without_locks());
    });
}

#[test]
fn an_outside_checkpoint_keeps_the_other_pages_and_leaves_none_stale() {
    beside_a_reader(true, |rig, _| rig.outside_checkpoint(false));
    beside_a_reader(true, |rig, _| rig.outside_checkpoint(true));
}

#[test]
fn an_outside_checkpoint_hides_no_write_before_or_after_it() {
    beside_a_reader(false, |rig, _| {
        rig.write_without_locks();
        rig.outside_checkpoint(false);
    });
    beside_a_reader(false, |rig, _| {
        rig.outside_checkpoint(true);
        rig.write_without_locks();
    });
}

/// No connection has read yet, so the pages are attached and loaded while the checkpoint writes.
#[test]
fn pages_that_are_first_loaded_during_a_checkpoint_end_up_right() {
    for is_ours in [true, false] {
        model(move |rig| {
            let (mut reader, mut writer, other) =
                (rig.connect(true), rig.connect(true), rig.clone());
            let writing = thread::spawn(move || match is_ours {
                true => other.own_checkpoint(&mut writer),
                false => other.outside_checkpoint(false),
            });
            rig.transaction(&mut reader);
            writing.join().unwrap();
            rig.transaction(&mut reader);
        });
    }
}

/// The write without locks comes at any moment but that of our own.
#[test]
fn a_spill_to_the_file_hides_no_other_write() {
    model(|rig| {
        let (mut session, turn) = (rig.connect(false), Arc::new(Mutex::new(())));
        rig.transaction(&mut session);
        let (other, other_turn) = (rig.clone(), turn.clone());
        let writing = thread::spawn(move || {
            let _turn = other_turn.lock();
            other.write_without_locks();
        });
        session.lock(ffi::LOCK_EXCLUSIVE);
        for _ in 0..2 {
            let turn = turn.lock();
            session.write(&[1; PAGE], (LOGGED * PAGE) as u64);
            drop(turn);
            rig.written.lock().push(LOGGED);
            rig.transaction(&mut session);
        }
        session.committed();
        session.unlocking(ffi::LOCK_NONE);
        writing.join().unwrap();
        rig.transaction(&mut rig.connect(false));
    });
}
