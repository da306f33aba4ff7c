//! Copies are voided only while every write that they protect is synced.

use std::io;
use std::sync::Arc;

use numapool_cache::{Cache, FileSettings, Memory, MemoryStore, NodeRank, Settings, Store};
use numapool_store::Crc32c;
use numapool_sync::Mutex;

use crate::rig::{model, spawn};

const PAGE: usize = 16;
const NODE: NodeRank = NodeRank::new(0);

#[derive(Default)]
struct Exposure {
    copied: usize,
    written: usize,
    synced: usize,
}

struct Watched {
    bytes: MemoryStore,
    holds_copies: bool,
    exposure: Arc<Mutex<Exposure>>,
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
        let mut exposure = self.exposure.lock();
        match (self.holds_copies, offset) {
            (false, _) => exposure.written += 1,
            (true, 0) if exposure.synced < exposure.copied => {
                return Err(io::Error::other("too early"));
            }
            (true, 0) => {}
            (true, _) => exposure.copied += 1,
        }
        self.bytes.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        let mut exposure = self.exposure.lock();
        if !self.holds_copies {
            exposure.synced = exposure.written;
        }
        Ok(())
    }
}

#[test]
fn a_checkpoint_voids_no_copy_of_a_write_in_flight() {
    model(2, || {
        let exposure = Arc::new(Mutex::default());
        let store =
            |holds_copies, bytes| Watched { bytes, holds_copies, exposure: exposure.clone() };
        let cache =
            Cache::new(Settings::new(PAGE), Memory::heap(&[(NODE, 2)], vec![vec![10]])).unwrap();
        let settings = FileSettings::default()
            .codec(Arc::new(Crc32c))
            .double_write(Arc::new(store(true, MemoryStore::new())));
        let file =
            cache.open("toy", store(false, MemoryStore::with_size(PAGE as u64)), settings).unwrap();
        let [worker, other] = [(); 2].map(|()| cache.worker(NODE).unwrap());

        let checkpoint = file.begin_checkpoint().unwrap();
        file.write(&worker, 0).unwrap()[0] = 1;
        let flusher = spawn(move || file.flush(&other));
        checkpoint.finish(&worker).unwrap();
        flusher.join().unwrap().unwrap();
    });
}
