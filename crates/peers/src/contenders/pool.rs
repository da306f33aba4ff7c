//! numapool, through its public API and with its default settings.

use std::sync::Arc;

use anyhow::Result;
use numapool::{Builder, FileOptions, PageFile, Pool};

use super::Contender;
use crate::data::{DataFile, PAGE, word_at};
use crate::sequence::Access;

pub const BATCH: usize = 16;

pub fn builder(frames: u64) -> Builder {
    Pool::builder().page_size(PAGE).size(frames * PAGE as u64)
}

/// A pool in front of the data file.
pub struct Pooled {
    pub pool: Pool,
    pub file: PageFile,
    data: Arc<DataFile>,
}

impl Pooled {
    pub fn new(data: &Arc<DataFile>, frames: u64) -> Result<Self> {
        let pool = builder(frames).build()?;
        let file = pool.open_with(&data.path, &FileOptions::new().read_only(true))?;
        Ok(Self { pool, file, data: data.clone() })
    }

    pub fn read_in_batches(&self, accesses: &[Access]) {
        let mut pages = [0; BATCH];
        for batch in accesses.chunks(BATCH) {
            pages.iter_mut().zip(batch).for_each(|(page, access)| *page = access.page());
            let mut visited = 0;
            let visit = |index: usize, bytes: &[u8]| {
                batch[index].check(word_at(bytes, batch[index].offset()));
                visited += 1;
            };
            self.file.read_batch(&pages[..batch.len()], visit).expect("the pool reads a batch");
            assert_eq!(visited, batch.len());
        }
    }
}

impl Contender for Pooled {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        word_at(&self.file.read(page).expect("the pool reads a page"), offset)
    }

    fn loads(&self) -> u64 {
        self.pool.counters().misses
    }

    fn warm(&self, loading: bool) -> Result<()> {
        if loading { self.data.warm() } else { Ok(()) }
    }
}

/// A new file whose pages are all in the pool, and dirty. Dropping it writes nothing.
pub struct Resident {
    pub pool: Pool,
    pub file: PageFile,
}

impl Resident {
    pub fn new(
        builder: Builder,
        path: std::path::PathBuf,
        fill: impl Fn(u64, &mut [u8]),
    ) -> Result<Self> {
        let pool = builder.build()?;
        let resident = Self { file: pool.create(path)?, pool };
        resident.file.extend(resident.pool.frames() as u64)?;
        for page in 0..resident.file.pages() {
            fill(page, &mut resident.file.overwrite(page)?);
        }
        Ok(resident)
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // What cannot be removed now goes with the scratch directory.
        let _ = self.file.remove();
    }
}
