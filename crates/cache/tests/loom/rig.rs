//! A toy cache with one file, and threads that use it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use loom::thread::{self, JoinHandle};
use numapool_allocator::Replacement;
use numapool_cache::{Cache, ErrorKind, File, FileSettings, Memory, Result, Settings, Worker};
use numapool_ids::NodeRank;

use crate::disk::Disk;

/// The file's pages at the start.
pub(crate) const PAGES: [u8; 3] = [10, 20, 30];

const NODE: NodeRank = NodeRank::new(0);
/// Loom's own stacks are too small for building a cache.
const STACK_WORDS: usize = 1 << 15;

thread_local!(static CHILD_FIRST: Cell<bool> = const { Cell::new(false) });

/// Loom does not move a thread that only reads behind a later one, so each gets to go first.
pub(crate) fn model(preemptions: usize, body: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 5_000;
    for child_first in [false, true] {
        CHILD_FIRST.set(child_first);
        builder.check(move || spawn(body).join().unwrap());
    }
}

pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let child = thread::Builder::new().stack_size(STACK_WORDS).spawn(work).unwrap();
    CHILD_FIRST.get().then(thread::yield_now);
    child
}

/// `None` if it failed in the one way that the model allows.
pub(crate) fn unless<T>(allowed: ErrorKind, outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_eq!(error.kind(), allowed, "{error}")).ok()
}

/// The cache as one thread sees it.
pub(crate) struct Rig {
    pub(crate) cache: Arc<Cache>,
    pub(crate) file: File,
    pub(crate) disk: Disk,
    pub(crate) worker: Worker,
}

impl Rig {
    pub(crate) fn new(frames: u32) -> Self {
        Self::with(frames, |settings| settings)
    }

    /// As `new`, but it gives up in place of waiting for a guard or searching again for a frame.
    pub(crate) fn impatient(frames: u32) -> Self {
        Self::with(frames, |settings| settings.wait_timeout(Duration::ZERO))
    }

    pub(crate) fn with(frames: u32, adjust: impl FnOnce(Settings) -> Settings) -> Self {
        let disk = Disk::holding(&PAGES);
        let log = disk.clone();
        let settings = Settings::new(1)
            .allocator(numapool_allocator::Settings::default().replacement(Replacement::Clock))
            .toy_scale(1, None)
            .full_timeout(Duration::ZERO)
            .flush_log(move |position| {
                let mut contents = log.contents();
                contents.logged = contents.logged.max(position);
                Ok(())
            });
        let memory = Memory::heap(&[(NODE, frames)], vec![vec![10]]);
        let cache = Cache::new(adjust(settings), memory).unwrap();
        let file = cache.open("toy", disk.clone(), FileSettings::default()).unwrap();
        let rig = Self { worker: cache.worker(NODE).unwrap(), cache, file, disk };
        // A new file owes a sync, which would hide a duty that went missing.
        rig.checkpoint().unwrap();
        rig
    }

    /// With two files, a checkpoint uses the summaries of the partitions, and not that of the file.
    pub(crate) fn open_another(&self, bytes: &[u8]) -> File {
        self.cache.open("other", Disk::holding(bytes), FileSettings::default()).unwrap()
    }

    pub(crate) fn twin(&self) -> Self {
        let (cache, file, disk) = (self.cache.clone(), self.file.clone(), self.disk.clone());
        Self { worker: cache.worker(NODE).unwrap(), cache, file, disk }
    }

    pub(crate) fn spawn<T: Send + 'static>(&self, work: fn(&Self) -> T) -> JoinHandle<T> {
        let twin = self.twin();
        spawn(move || work(&twin))
    }

    pub(crate) fn read(&self, page: u64) -> Result<u8> {
        let at_once = self.file.read_at_once((&self.worker).into(), page);
        Ok(at_once.map_or_else(|| self.file.read(&self.worker, page), Ok)?[0])
    }

    /// Adds one to the page. The new byte is also the change's log position.
    pub(crate) fn change(&self, page: u64) -> Result<()> {
        let at_once = self.file.write_at_once((&self.worker).into(), page);
        let mut guard = at_once.map_or_else(|| self.file.write(&self.worker, page), Ok)?;
        guard[0] += 1;
        let position = guard[0].into();
        guard.set_log_position(position);
        Ok(())
    }

    /// In a cache of one frame, evicts any other page unless that is in use.
    pub(crate) fn evict_for(&self, page: u64) {
        if let Some(byte) = unless(ErrorKind::PoolFull, self.read(page)) {
            assert_eq!(byte, PAGES[page as usize]);
        }
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.file.flush(&self.worker)
    }

    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.cache.begin_checkpoint()?.finish(&self.worker)
    }

    /// What would survive a crash right after a checkpoint.
    pub(crate) fn checkpointed(&self) -> Vec<u8> {
        self.checkpoint().unwrap();
        self.disk.synced()
    }

    /// Checks that no frame was lost, by latching as many pages of a new file.
    pub(crate) fn has_all_frames(&self) {
        let file = self.open_another(&[1, 2]);
        let pages = 0..self.cache.frames() as u64;
        let guards: Vec<_> = pages.map(|page| file.read(&self.worker, page).unwrap()).collect();
        assert!(guards.iter().all(|guard| u64::from(guard[0]) == guard.page() + 1));
    }
}
