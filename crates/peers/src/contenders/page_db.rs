//! `page-db`, on a copy of the data in its own format. It verifies a checksum on every miss.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use page_db::{
    BufferPool, Page, PageFile, PageFileOptions, PageId, PageResult, PageSize, PageStore,
};

use super::Contender;
use crate::data::{DataFile, PAGE, fill, word_at};

pub struct PageDb {
    pool: BufferPool<Arc<Counted>>,
    store: Arc<Counted>,
    copy: DataFile,
}

impl PageDb {
    pub fn new(data: &DataFile, capacity: usize) -> Result<Self> {
        let path = data.path.with_extension("page-db");
        // Its default is direct I/O, but the others' misses come from the page cache.
        let options = PageFileOptions::new().page_size(PageSize::new(PAGE)?).direct_io(false);
        let file = options.create(true).open(&path)?;
        let mut page = file.allocate_page();
        for number in file.page_count()?..data.pages {
            fill(number, page.payload_mut());
            file.write_page(PageId::new(number), &mut page)?;
        }
        let store = Arc::new(Counted { file, loads: AtomicU64::new(0) });
        let copy = DataFile::adopt(path, data.pages)?;
        Ok(Self { pool: BufferPool::new(store.clone(), capacity), store, copy })
    }
}

impl Contender for PageDb {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        let pinned = self.pool.fetch(PageId::new(page)).expect("page-db reads a page");
        word_at(pinned.read().payload(), offset)
    }

    fn loads(&self) -> u64 {
        self.store.loads.load(Ordering::Relaxed)
    }

    fn warm(&self, loading: bool) -> Result<()> {
        if loading { self.copy.warm() } else { Ok(()) }
    }
}

struct Counted {
    file: PageFile,
    loads: AtomicU64,
}

impl PageStore for Counted {
    fn page_size(&self) -> usize {
        self.file.page_size()
    }

    fn allocate_page(&self) -> Page {
        self.file.allocate_page()
    }

    fn read_into(&self, id: PageId, page: &mut Page) -> PageResult<()> {
        self.loads.fetch_add(1, Ordering::Relaxed);
        self.file.read_into(id, page)
    }

    fn write_page(&self, id: PageId, page: &mut Page) -> PageResult<()> {
        self.file.write_page(id, page)
    }

    fn sync(&self) -> PageResult<()> {
        self.file.sync()
    }
}
