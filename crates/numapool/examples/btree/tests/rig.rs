//! A simulated disk, and a fresh pool on it after each power cut.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use numapool::store::{Crc32c, FaultDisk};
use numapool::{FileOptions, Pool, Store};

use crate::Result;
use crate::log::Log;
use crate::tree::Tree;

pub(super) const FRAMES: u64 = 16;
/// Two sectors, so that a page can tear.
const PAGE: usize = 1024;

/// A part of the protocol to leave out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    NoImages,
    NoLogCallback,
}

pub(super) struct Rig {
    pub(super) disk: FaultDisk,
    flaw: Option<Flaw>,
    threads: bool,
}

impl Rig {
    pub(super) fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        Self { disk: FaultDisk::new(seed), flaw, threads: false }
    }

    /// Gives the pool its own threads, and frames for the guards of several clients.
    pub(super) fn with_threads(self) -> Self {
        Self { threads: true, ..self }
    }

    pub(super) fn open(&self) -> Result<Tree> {
        // Both handles come first, so that one power cut ends both.
        let (log, data) = (self.disk.open("log"), self.disk.open("tree"));
        let (log, records) = Log::open(log)?;
        let log = Arc::new(log);
        let frames = if self.threads { 2 * FRAMES } else { FRAMES };
        let mut pool = Pool::builder()
            .size(frames * PAGE as u64)
            .page_size(PAGE)
            .background(self.threads)
            .wait_timeout(Duration::from_secs(60));
        if self.flaw != Some(Flaw::NoLogCallback) {
            let log = log.clone();
            pool = pool.flush_log(move |position| Ok(log.flush(position)?));
        }
        let file = pool.build()?.attach_with("tree", data, &FileOptions::new().checksums(true))?;
        let images = self.flaw != Some(Flaw::NoImages);
        Ok(Tree { images, ..Tree::recover(file, log, &records)? })
    }

    pub(super) fn cut_within(&self, operations: u64, rng: &mut Rng) {
        self.disk.cut_power_at(self.disk.operations() + rng.u64(..operations));
    }

    /// Ends the threads that wait for a power cut, if the thread that would set it panics.
    pub(super) fn cut_on_unwind(&self) -> impl Drop {
        struct Cut<'d>(&'d FaultDisk);

        impl Drop for Cut<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.cut_power();
                }
            }
        }
        Cut(&self.disk)
    }

    /// How many pages on the disk fail their checksum.
    pub(super) fn torn_pages(&self) -> usize {
        let store = self.disk.open("tree");
        let mut bytes = vec![0; store.size().unwrap() as usize];
        assert_eq!(store.read_at(&mut bytes, 0).unwrap(), bytes.len());
        let pages = (0..).zip(bytes.chunks(PAGE));
        pages.filter(|(number, page)| Crc32c::verify(*number, page).is_err()).count()
    }
}
