//! A frame that is served from the pool must be the one that the WAL has.

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use crate::wal::{WalCache, WalPages};
use crate::world::{PAGE, Pool, StockFile, WalIndex, World};

/// Where each frame's page begins. Its header ends with the checksum, just before.
const PAGE_AT: [usize; 2] = [32 + 24, 32 + 24 + PAGE + 24];

#[derive(Clone)]
struct Rig {
    world: &'static World,
    cache: Arc<WalCache>,
}

impl Rig {
    fn spawn(&self, work: fn(&Self)) -> JoinHandle<()> {
        let rig = self.clone();
        thread::spawn(move || work(&rig))
    }

    /// Writes `frame`, and makes it the last that is committed. Its byte is its checksum too.
    fn commit(&self, frame: usize, byte: u8) {
        self.world.file.lock()[PAGE_AT[frame] - 1..][..2].fill(byte);
        let state = &mut self.world.index.lock().0;
        (state.frames, state.checksum) = (frame as u32 + 1, [0, byte.into()]);
    }

    /// A backup is copied over the WAL. No header shows that the first page is another.
    fn restore(&self, byte: u8) {
        self.world.file.lock()[PAGE_AT[0]] = byte;
        self.world.close();
    }

    fn begin(&self) -> WalPages {
        let (wal, state) = (StockFile(self.world), || WalIndex(self.world).state());
        self.cache.pages((&Pool, "db".as_ref()), (wal, ()), state).unwrap().unwrap()
    }

    /// The committed frames, as a new transaction reads them.
    fn read(&self) -> Vec<u8> {
        let (cached, now) = (self.begin(), WalIndex(self.world).state().unwrap());
        let frames = PAGE_AT.iter().filter_map(|&at| cached.frame(now, at as u64, PAGE));
        frames.map(|it| cached.pages.read_frame(StockFile(self.world), now.salt, it)).collect()
    }

    fn close_own_connection(&self) {
        self.cache.closing((), || self.world.close());
    }
}

/// It begins with one frame committed and cached.
fn model(body: fn(Rig)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let world = World::new();
        let rig = Rig { world, cache: Arc::new(WalCache::new(world)) };
        rig.commit(0, 1);
        assert_eq!(rig.read(), [1]);
        body(rig);
    });
}

#[test]
fn a_slow_reader_does_not_hide_that_a_frame_was_committed_again() {
    model(|rig| {
        let slow = rig.spawn(|rig| _ = rig.read());
        rig.commit(1, 2);
        assert_eq!(rig.read(), [1, 2]);
        slow.join().unwrap();
        // Recovery has dropped the second frame, and another transaction takes its place.
        rig.commit(1, 3);
        assert_eq!(rig.read(), [1, 3]);
    });
}

#[test]
fn commits_and_our_own_close_keep_the_frames() {
    model(|rig| {
        let before = rig.begin().pages;
        let other = rig.spawn(|rig| {
            rig.commit(1, 2);
            rig.close_own_connection();
        });
        assert!(Arc::ptr_eq(&before, &rig.begin().pages));
        other.join().unwrap();
        assert!(Arc::ptr_eq(&before, &rig.begin().pages));
    });
}

#[test]
fn a_restore_is_noticed_beside_a_reader_and_our_own_close() {
    model(|rig| {
        let others = [rig.spawn(|rig| _ = rig.read()), rig.spawn(Rig::close_own_connection)];
        rig.restore(9);
        assert_eq!(rig.read(), [9]);
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(rig.read(), [9]);
    });
}
