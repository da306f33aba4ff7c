//! A file's handle.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use numapool_cache::Worker;

use super::open_files::Handle;
use crate::inner::PoolInner;
use crate::place::Place;
use crate::{Checkpoint, FrameHint, NodeId, ReadGuard, Result, WriteGuard, thread};

/// Long lists go to the cache in parts, between which a thread that has moved is found.
const PAGES_PER_CALL: usize = 64;

/// A file of pages in a pool: page n at byte n × page size, and nothing else. Clones are the same file.
///
/// Dropping the last handle saves and closes the file. Call [`close`](Self::close) to get the
/// outcome; a failure in a drop goes to [`on_error`](crate::Builder::on_error) or standard error.
///
/// # Latching a page twice
/// A thread that has a read guard gets another on the same page at once, even past waiting
/// writers. Any other second guard would wait for the thread itself, and is an
/// [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock). This holds for the first 16 guards that a
/// thread has at once; beyond them, and between threads, the order of latching is yours to keep.
#[derive(Clone)]
pub struct PageFile {
    pub(super) file: numapool_cache::File,
    pub(super) pool: Arc<PoolInner>,
    /// The pool's, copied for hits.
    pub(super) place: Place,
    pub(super) handle: Arc<Handle>,
}

// A slow path's result is unpacked and packed again, so that a hit's need not pass through memory.
#[allow(clippy::needless_question_mark)]
impl PageFile {
    pub(crate) fn new(handle: Arc<Handle>) -> Self {
        Self {
            file: handle.file().clone(),
            pool: handle.pool().clone(),
            place: handle.pool().place,
            handle,
        }
    }

    /// Shared access to a page, which is loaded if need be.
    #[inline(always)]
    pub fn read(&self, page: u64) -> Result<ReadGuard<'_>> {
        match thread::read_at_once(&self.file, self.place, page) {
            Some(guard) => Ok(guard),
            None => Ok(self.read_slowly(page)?),
        }
    }

    /// As [`read`](Self::read), trying `hint` before the page table. Any hint is safe. Keep the
    /// guard's own [`hint`](ReadGuard::hint) for the next time.
    #[inline(always)]
    pub fn read_hinted(&self, page: u64, hint: FrameHint) -> Result<ReadGuard<'_>> {
        match thread::read_hinted_at_once(&self.file, self.place, page, hint) {
            Some(guard) => Ok(guard),
            None => Ok(self.read_slowly(page)?),
        }
    }

    #[cold]
    #[inline(never)]
    fn read_slowly(&self, page: u64) -> Result<ReadGuard<'_>> {
        self.file.read(&*self.worker()?, page)
    }

    /// Exclusive access to a page, which is loaded if need be.
    #[inline]
    pub fn write(&self, page: u64) -> Result<WriteGuard<'_>> {
        match thread::write_at_once(&self.file, self.place, page) {
            Some(guard) => Ok(guard),
            None => Ok(self.write_slowly(page)?),
        }
    }

    #[cold]
    #[inline(never)]
    fn write_slowly(&self, page: u64) -> Result<WriteGuard<'_>> {
        self.file.write(&*self.worker()?, page)
    }

    /// As [`read`](Self::read), but `None` in place of waiting for a latch.
    pub fn try_read(&self, page: u64) -> Result<Option<ReadGuard<'_>>> {
        self.file.try_read(&*self.worker()?, page)
    }

    /// As [`write`](Self::write), but `None` in place of waiting for a latch.
    pub fn try_write(&self, page: u64) -> Result<Option<WriteGuard<'_>>> {
        self.file.try_write(&*self.worker()?, page)
    }

    /// As [`read`](Self::read), but `None` in place of loading the page.
    pub fn read_cached(&self, page: u64) -> Result<Option<ReadGuard<'_>>> {
        self.file.read_cached(&*self.worker()?, page)
    }

    /// As [`write`](Self::write), at a moment when nobody has the page [pinned](Self::pin): for
    /// moving what a pinner may point into. It gives up after the wait timeout.
    pub fn write_alone(&self, page: u64) -> Result<WriteGuard<'_>> {
        self.file.write_alone(&*self.worker()?, page)
    }

    /// As [`write_alone`](Self::write_alone), but `None` in place of waiting.
    pub fn try_write_alone(&self, page: u64) -> Result<Option<WriteGuard<'_>>> {
        self.file.try_write_alone(&*self.worker()?, page)
    }

    /// Exclusive access to a page of zeros in this page's place. Nothing is read, so this also
    /// replaces a page that is torn or poisoned.
    pub fn overwrite(&self, page: u64) -> Result<WriteGuard<'_>> {
        self.file.overwrite(&*self.worker()?, page)
    }

    /// Shows `visit` each of `pages` in order, with its index in the list. Their memory accesses
    /// overlap, which is faster than reading them one by one. It stops at the first error.
    ///
    /// Up to 16 of the pages are latched at a time, so `visit` must not wait for a latch.
    #[inline]
    pub fn read_batch(&self, pages: &[u64], mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
        for (first, part) in (0..).step_by(PAGES_PER_CALL).zip(pages.chunks(PAGES_PER_CALL)) {
            self.file.read_batch(&*self.worker()?, part, |at, page| visit(first + at, page))?;
        }
        Ok(())
    }

    /// A hint that these pages are wanted soon. It starts to load up to an eighth of the pool, and
    /// ignores what fails or is past the end.
    ///
    /// It writes no page and never calls the log. It stops when no clean frame is at hand, or when
    /// the file has its share of the reads in flight.
    pub fn prefetch(&self, pages: Range<u64>) {
        self.file.prefetch_with(|| self.worker().ok(), pages);
    }

    /// Adds `count` pages of zeros, and gives the number of the first.
    pub fn extend(&self, count: u64) -> Result<u64> {
        self.pool.check_process()?;
        self.file.extend(count)
    }

    /// Keeps the first `pages` pages, once nobody holds any of the others. If it fails, no page is
    /// lost. While it runs, the others may already count as past the end.
    ///
    /// The log is first made durable up to every position that was given so far, in any of its files.
    ///
    /// [`extend`](Self::extend) waits for it. So a thread that extends the file while it holds one
    /// of those pages makes the truncation time out.
    pub fn truncate(&self, pages: u64) -> Result<()> {
        self.file.truncate(&*self.worker()?, pages)
    }

    /// Cuts or grows the file to exactly `bytes`, as [`truncate`](Self::truncate) and
    /// [`extend`](Self::extend) do by the page. A file with a codec has only whole pages.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.file.set_size(&*self.worker()?, bytes)
    }

    /// Gives the disk space of `pages` back to the file system. They then read as zeros, their unsaved
    /// changes are dropped, and the file keeps its size. The next checkpoint makes that durable.
    ///
    /// It waits for guards and flushes the log as [`truncate`](Self::truncate) does. After an error
    /// or a crash, any of these pages may be zeros or torn, so call it again.
    pub fn deallocate(&self, pages: Range<u64>) -> Result<()> {
        self.file.deallocate(&*self.worker()?, pages)
    }

    /// Drops a page from the pool, with any change that was not yet written. The next read of it
    /// gets what the store has.
    ///
    /// If the page was poisoned and had earlier changes too, checkpoints fail until it is overwritten.
    pub fn discard(&self, page: u64) -> Result<()> {
        self.file.discard(&*self.worker()?, page)
    }

    /// Hands this file's changes to the operating system, without syncing. They then outlive the
    /// process, though not a power cut.
    pub fn flush(&self) -> Result<()> {
        self.file.flush(&*self.worker()?)
    }

    /// Makes everything in this file that was changed before this call durable.
    pub fn checkpoint(&self) -> Result<()> {
        self.begin_checkpoint()?.finish()
    }

    /// As [`Pool::begin_checkpoint`](crate::Pool::begin_checkpoint), for this file.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        self.pool.check_process()?;
        Ok(Checkpoint::new(&self.pool, self.file.begin_checkpoint()?))
    }

    /// Makes the file durable and closes it for every handle, which gives back its descriptor and
    /// its lock. Closing again gives the same answer.
    ///
    /// If it fails, the file stays open and nothing is lost. The exceptions are
    /// [`SyncFailed`](crate::ErrorKind::SyncFailed) and [`Unsaved`](crate::ErrorKind::Unsaved):
    /// changes are lost already, and the file is closed so that it can be opened again and
    /// [recovered](Self::mark_recovered).
    pub fn close(&self) -> Result<()> {
        self.handle.closing(numapool_cache::File::close)
    }

    /// Says that you have made again, from your log or otherwise, the changes that this file had
    /// lost. Until then its checkpoints and the pool's fail, lest the log forget those changes.
    ///
    /// Call it on the reopened file. An attached store counts as reopened under the same name.
    /// Call it after replaying a crash too, so that
    /// [`oldest_dirty_position`](crate::Pool::oldest_dirty_position) does not pass those changes.
    pub fn mark_recovered(&self) -> Result<()> {
        self.pool.check_process().and_then(|()| self.file.mark_recovered())
    }

    /// Closes the file and drops the changes that were not yet written, or that a failed sync lost.
    ///
    /// It returns even if the store hangs. The file then stays locked, and cannot be opened again,
    /// until the calls that hang have returned.
    pub fn abandon(&self) -> Result<()> {
        self.handle.closing(numapool_cache::File::abandon)
    }

    /// Closes the file and deletes it, durably. An attached store is only abandoned.
    ///
    /// The log is first made durable up to every position that was given so far, in any of its files.
    pub fn remove(&self) -> Result<()> {
        self.handle.remove()
    }

    /// The size in bytes. It ends within the last page if the file was found or [set](Self::set_size)
    /// so, until something other than zeros is written past that end.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// The number of pages.
    pub fn pages(&self) -> u64 {
        self.file.pages()
    }

    /// The length of a guard: the page size, less what checksums or another codec reserve.
    pub fn page_len(&self) -> usize {
        self.file.page_len()
    }

    /// The name under which it was opened.
    pub fn name(&self) -> &Path {
        self.file.name()
    }

    /// The numbers of its pages that are in the pool, in order. Save them, and give them to
    /// [`prewarm`](Self::prewarm) to restart warm.
    pub fn resident_pages(&self) -> Vec<u64> {
        if self.pool.is_inherited() { Vec::new() } else { self.file.resident_pages() }
    }

    /// The node whose partition has the page, if it is in the pool. This is not a use of it.
    pub fn node_of(&self, page: u64) -> Option<NodeId> {
        // A forked child has no worker. Asking so makes no system call.
        self.worker().ok()?;
        self.file.node_of(page).map(|rank| self.pool.node_at(rank))
    }

    /// Tries to move a page to another frame of `partition`, as if its threads had called it. Tests
    /// use it, since it needs neither a second node nor a run of hits.
    #[doc(hidden)]
    pub fn move_page(&self, page: u64, partition: usize) -> Result<bool> {
        let partitions = self.pool.cache.allocator().partition_count();
        let partition = numapool_ids::PartitionId::from_index(partition % partitions);
        Ok(self.file.move_page(&*self.worker()?, page, partition))
    }

    #[inline]
    pub(crate) fn worker(&self) -> Result<Rc<Worker>> {
        thread::worker(&self.pool)
    }
}

impl fmt::Debug for PageFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PageFile({:?}, {} pages)", self.name(), self.pages())
    }
}

// A panic under a guard poisons its page, so no broken state is seen afterwards.
impl std::panic::UnwindSafe for PageFile {}
impl std::panic::RefUnwindSafe for PageFile {}

static_assertions::assert_impl_all!(PageFile: Clone, Send, Sync);
static_assertions::assert_not_impl_any!(ReadGuard<'static>: Send);
static_assertions::assert_not_impl_any!(WriteGuard<'static>: Send);
