//! Bulk work: scans and rings.

use std::fmt;
use std::sync::Arc;

use crate::inner::PoolInner;
use crate::{Affinity, ErrorKind, PageFile, ReadGuard, Result, RingKind, WriteGuard};

/// Hands out a sequence of pages, which it reads ahead, adjacent ones together.
///
/// It pins nothing but the guards that you hold, and may be dropped at any point.
#[must_use]
pub struct Scan<'f, I> {
    file: &'f PageFile,
    scan: numapool_cache::Scan<'f, I>,
}

impl PageFile {
    /// Reads a range or any other sequence of pages, loading them ahead of their use.
    ///
    /// ```
    /// # let pool = numapool::Pool::builder().size(1 << 20).build()?;
    /// # let file = pool.attach("example", numapool::store::MemoryStore::with_size(1 << 22))?;
    /// let (mut scan, mut sum) = (file.scan(0..file.pages()), 0);
    /// while let Some(page) = scan.next_page()? {
    ///     sum += u64::from(page[0]);
    /// }
    /// # assert_eq!(sum, 0);
    /// # Ok::<(), numapool::Error>(())
    /// ```
    pub fn scan<I: IntoIterator<Item = u64>>(&self, pages: I) -> Scan<'_, I::IntoIter> {
        Scan { file: self, scan: self.file.scan(pages.into_iter()) }
    }
}

impl<'f, I: Iterator<Item = u64>> Scan<'f, I> {
    /// Whether to load into a small ring on the thread's node, and so leave the rest of the pool
    /// alone. Default: if the sequence is known to be longer than a quarter of the pool.
    pub fn ring(self, on: bool) -> Self {
        Self { scan: self.scan.ring(on), ..self }
    }

    /// The most reads in flight, from 1 to 1,024. Default: 32.
    pub fn depth(self, depth: usize) -> Self {
        Self { scan: self.scan.depth(depth), ..self }
    }

    /// Where the pages should go, in place of the file's affinity or the ring's own node. It is an
    /// error to name a node that the pool does not have.
    pub fn affinity(self, affinity: Affinity) -> Result<Self> {
        Ok(Self { scan: self.scan.affinity(affinity.in_pool(&self.file.pool)?), ..self })
    }

    /// The next page, or `None` at the end.
    ///
    /// After an error the next call tries the same page again. It leaves the page out only if the
    /// error was about that page, as a bad sector or checksum is, and it still cannot be read.
    pub fn next_page(&mut self) -> Result<Option<ReadGuard<'f>>> {
        self.scan.next_page(&*self.file.worker()?)
    }
}

impl<I> fmt::Debug for Scan<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scan").field(&self.scan).finish()
    }
}

/// A few frames that bulk work uses over and over, so that it does not flush the pool. They come
/// from the calling thread's node, and are never more than an eighth of the pool.
pub struct Ring {
    pool: Arc<PoolInner>,
    ring: numapool_cache::Ring,
}

impl Ring {
    pub(crate) fn new(pool: &Arc<PoolInner>, kind: RingKind) -> Self {
        Self { pool: pool.clone(), ring: pool.cache.ring(kind) }
    }

    /// As [`PageFile::read`], loading into the ring.
    pub fn read<'f>(&mut self, file: &'f PageFile, page: u64) -> Result<ReadGuard<'f>> {
        self.for_file(file)?.read(&*file.worker()?, &file.file, page)
    }

    /// As [`PageFile::write`], loading into the ring.
    pub fn write<'f>(&mut self, file: &'f PageFile, page: u64) -> Result<WriteGuard<'f>> {
        self.for_file(file)?.write(&*file.worker()?, &file.file, page)
    }

    /// As [`PageFile::overwrite`], in a frame of the ring.
    pub fn overwrite<'f>(&mut self, file: &'f PageFile, page: u64) -> Result<WriteGuard<'f>> {
        self.for_file(file)?.overwrite(&*file.worker()?, &file.file, page)
    }

    fn for_file(&mut self, file: &PageFile) -> Result<&mut numapool_cache::Ring> {
        if !Arc::ptr_eq(&self.pool, &file.pool) {
            return Err(crate::Error::new(ErrorKind::Config, "the ring is of another pool")
                .in_file(file.name()));
        }
        Ok(&mut self.ring)
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").finish_non_exhaustive()
    }
}
