//! A page is written only while it has a durable copy, which lasts until that write is synced.

use std::io;
use std::sync::Arc;

use numapool_cache::{
    Cache, File, FileSettings, Memory, MemoryStore, NodeRank, Settings, Store, Worker,
};
use numapool_store::Crc32c;
use numapool_sync::Mutex;

use crate::rig::{model, spawn};

const NODE: NodeRank = NodeRank::new(0);

/// How many writes one store has had, and how many of them are synced.
#[derive(Clone, Copy, Default)]
struct Writes {
    made: usize,
    synced: usize,
}

const DATA: usize = 0;
const COPIES: usize = 1;

struct Watched {
    bytes: MemoryStore,
    role: usize,
    writes: Arc<Mutex<[Writes; 2]>>,
}

impl Store for Watched {
    fn size(&self) -> io::Result<u64> {
        self.bytes.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.bytes.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.bytes.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let mut writes = self.writes.lock();
        let is_reset = self.role == COPIES && offset == 0;
        if is_reset && writes[DATA].synced < writes[COPIES].made {
            return Err(io::Error::other("a copy is voided too early"));
        } else if self.role == DATA && writes[DATA].made >= writes[COPIES].synced {
            return Err(io::Error::other("a page is ahead of its copy"));
        }
        writes[self.role].made += usize::from(!is_reset);
        self.bytes.write_at(buffer, offset)
    }

    /// It covers only the writes that came before it began.
    fn sync(&self) -> io::Result<()> {
        let covered = self.writes.lock()[self.role].made;
        self.writes.lock()[self.role].synced = covered;
        Ok(())
    }
}

/// A file of three pages. Its copies are full after one append of small pages, and two of large ones.
fn open(page_size: usize) -> (File, [Worker; 2]) {
    let writes = Arc::new(Mutex::default());
    let store =
        |role, size| Watched { bytes: MemoryStore::with_size(size), role, writes: writes.clone() };
    let cache =
        Cache::new(Settings::new(page_size), Memory::heap(&[(NODE, 2)], vec![vec![10]])).unwrap();
    let settings =
        FileSettings::default().codec(Arc::new(Crc32c)).double_write(Arc::new(store(COPIES, 0)));
    let file = cache.open("toy", store(DATA, 3 * page_size as u64), settings).unwrap();
    (file, [(); 2].map(|()| cache.worker(NODE).unwrap()))
}

#[test]
fn a_checkpoint_voids_no_copy_of_a_write_in_flight() {
    model(2, || {
        let (file, [worker, other]) = open(16);
        let checkpoint = file.begin_checkpoint().unwrap();
        file.write(&worker, 0).unwrap()[0] = 1;
        let flusher = spawn(move || file.flush(&other));
        checkpoint.finish(&worker).unwrap();
        flusher.join().unwrap().unwrap();
    });
}

#[test]
fn writers_share_only_a_sync_that_covers_both_their_copies() {
    model(2, || {
        let (file, [worker, other]) = open(2048);
        file.write(&worker, 0).unwrap()[0] = 1;
        let mut first = file.begin_checkpoint().unwrap();
        file.write(&worker, 2).unwrap()[0] = 1;
        let flusher = spawn(move || file.flush(&other));
        first.step(&worker, 1);
        flusher.join().unwrap().unwrap();
        first.finish(&worker).unwrap();
    });
}
