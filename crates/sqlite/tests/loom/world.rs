//! One small file, a database or a WAL, with the WAL's index and its events. Each call is one step.
//!
//! The file's times never change, as within one tick of the clock, so only its events show a write.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use numapool_sync::Mutex;

use crate::ffi::{self, Code};
use crate::version::WalState;
use crate::wal_frames::read_frame;

pub(crate) const PAGE: usize = 64;
const PAGES: usize = 4;

pub(crate) struct World {
    pub(crate) file: Mutex<[u8; PAGES * PAGE]>,
    /// Those that are queued. Only a poll reads them, so none is ever read and yet untold.
    pub(crate) events: Mutex<u32>,
    /// How often the file was closed after writing, and how many of those events have been read.
    closes: Mutex<(u64, u64)>,
    /// With the page in each frame.
    pub(crate) index: Mutex<(WalState, Vec<u32>)>,
}

impl World {
    pub(crate) fn new() -> &'static Self {
        let (page_size, database_pages) = (PAGE as u32, PAGES as u32);
        let state = WalState { page_size, database_pages, ..WalState::default() };
        let (file, index) = (Mutex::new([0; PAGES * PAGE]), Mutex::new((state, Vec::new())));
        Box::leak(Box::new(Self { file, events: Mutex::new(0), closes: Mutex::default(), index }))
    }

    pub(crate) fn close(&self) -> Code {
        self.closes.lock().0 += 1;
        ffi::OK
    }
}

#[derive(Clone, Copy)]
pub(crate) struct StockFile(pub(crate) &'static World);

/// The models keep to SQLite's locks by the order of their steps.
impl StockFile {
    pub(crate) fn read(self, buffer: &mut [u8], offset: u64) -> Code {
        buffer.copy_from_slice(&self.0.file.lock()[offset as usize..][..buffer.len()]);
        ffi::OK
    }

    pub(crate) fn write(self, bytes: &[u8], offset: u64) -> Code {
        self.0.file.lock()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        self.truncate(0)
    }

    /// A checkpoint sets the size that the file already has, which only makes an event.
    pub(crate) fn truncate(self, _: u64) -> Code {
        *self.0.events.lock() += 1;
        ffi::OK
    }

    pub(crate) fn lock(self, _: i32) -> Code {
        ffi::OK
    }

    pub(crate) fn shm_lock(self, _: i32, _: i32, _: i32) -> Code {
        ffi::OK
    }
}

#[derive(Clone, Copy)]
pub(crate) struct WalIndex(pub(crate) &'static World);

impl WalIndex {
    pub(crate) fn state(self) -> Option<WalState> {
        Some(self.0.index.lock().0)
    }

    pub(crate) fn page_in(
        self,
        _: StockFile,
        frame: u32,
    ) -> std::result::Result<Option<u32>, Code> {
        Ok(self.0.index.lock().1.get(frame as usize).copied())
    }

    pub(crate) fn leftover_pages(self) -> Option<Vec<u32>> {
        Some(self.0.index.lock().1.clone())
    }
}

pub(crate) type Identity = ();
pub(crate) struct Inode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stat {
    pub(crate) links: u64,
}

impl Inode {
    pub(crate) fn open(_: &Path, (): Identity) -> Option<Self> {
        Some(Self)
    }

    pub(crate) fn is_local(&self) -> bool {
        true
    }

    pub(crate) fn stat(&self) -> Option<Stat> {
        Some(Stat { links: 1 })
    }
}

impl Stat {
    pub(crate) fn age(&self) -> Duration {
        Duration::ZERO
    }

    pub(crate) fn is_settled(&self) -> bool {
        false
    }
}

pub(crate) type Inotify = World;
pub(crate) struct Watch(&'static World);

pub(crate) struct Writes {
    pub(crate) any: bool,
    pub(crate) count: Option<u32>,
}

impl World {
    pub(crate) fn watch(&'static self, _: &Inode) -> Option<Watch> {
        Some(Watch(self))
    }

    pub(crate) fn watch_closes(&'static self, _: &Inode) -> Option<Watch> {
        Some(Watch(self))
    }

    pub(crate) fn is_drained(&self) -> bool {
        let (closes, read) = *self.closes.lock();
        closes == read && *self.events.lock() == 0
    }
}

impl Watch {
    pub(crate) fn poll(&self) -> Option<Writes> {
        let count = std::mem::take(&mut *self.0.events.lock());
        Some(Writes { any: count > 0, count: Some(count) })
    }

    pub(crate) fn closes(&self, is_drained: bool) -> Option<u64> {
        let (closes, read) = &mut *self.0.closes.lock();
        if !is_drained {
            *read = *closes;
        }
        Some(*read)
    }

    pub(crate) fn has_heard_nothing(&self) -> bool {
        true
    }

    pub(crate) fn start_counting(&self, _: &Path) {}

    pub(crate) fn stop_counting(&self) {}
}

pub(crate) struct Pool;

impl Pool {
    pub(crate) fn page_size(&self) -> usize {
        PAGE
    }
}

pub(crate) type Result<T> = std::result::Result<T, ()>;

/// The first byte of each page. As in the pool, whoever replaces a page waits for a load of it.
#[derive(Default)]
pub(crate) struct Pages([Mutex<Option<u8>>; PAGES]);

impl Pages {
    pub(crate) fn attach(_: &Pool, _: &Path) -> Option<Self> {
        Some(Self::default())
    }

    pub(crate) fn read(&self, stock: StockFile, page: usize) -> u8 {
        *self.0[page].lock().get_or_insert_with(|| stock.0.file.lock()[page * PAGE])
    }

    pub(crate) fn read_frame(&self, wal: StockFile, salt: [u32; 2], frame: u64) -> u8 {
        *self.0[frame as usize].lock().get_or_insert_with(|| {
            let mut page = [0; PAGE];
            read_frame(wal, salt, frame, &mut page).unwrap();
            page[0]
        })
    }

    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        *self.0[offset as usize / PAGE].lock() = Some(bytes[0]);
        Ok(())
    }

    pub(crate) fn discard(&self, bytes: Range<u64>) -> Result<()> {
        *self.0[bytes.start as usize / PAGE].lock() = None;
        Ok(())
    }

    pub(crate) fn discard_pages(&self, pages: &[u32], size: u64, _: u64) -> Result<()> {
        let bytes = |&page: &u32| u64::from(page - 1) * size..u64::from(page) * size;
        pages.iter().map(bytes).try_for_each(|bytes| self.discard(bytes))
    }

    pub(crate) fn truncate(&self, _: u64) -> Result<()> {
        Ok(())
    }

    pub(crate) fn is_outdated(
        &self,
        stock: StockFile,
        at: u64,
        _: usize,
    ) -> std::result::Result<bool, Code> {
        let stored = stock.0.file.lock()[at as usize];
        Ok(self.0[at as usize / PAGE].lock().is_some_and(|cached| cached != stored))
    }
}
