//! A file's calls for async tasks, and those that are sure not to wait.

use numapool_cache::File;

use super::page_file::PageFile;
use crate::place::Place;
use crate::{Checkpoint, OwnedReadGuard, ReadGuard, Result, WriteGuard, thread};

/// # Async tasks
/// These futures run on any executor. They are `Send`, no poll of them blocks, and they may be
/// dropped at any point. They wait for a guard or a read as long as that takes, so put your
/// runtime's timeout around them if you need one.
impl PageFile {
    /// As [`read`](Self::read), but `None` if the page is not in the pool or cannot be latched at
    /// once. It never waits, reads, writes or calls the log.
    #[inline]
    pub fn try_read_cached(&self, page: u64) -> Result<Option<ReadGuard<'_>>> {
        match thread::read_at_once(&self.file, self.place, page) {
            Some(guard) => Ok(Some(guard)),
            None => self.file.try_read_cached(&*self.worker()?, page),
        }
    }

    /// As [`write`](Self::write), but `None` if the page is not in the pool or cannot be latched at
    /// once. It never waits, reads, writes or calls the log.
    #[inline]
    pub fn try_write_cached(&self, page: u64) -> Result<Option<WriteGuard<'_>>> {
        match thread::write_at_once(&self.file, self.place, page) {
            Some(guard) => Ok(Some(guard)),
            None => self.file.try_write_cached(&*self.worker()?, page),
        }
    }

    /// Awaits shared access to a page, which is loaded if need be.
    #[inline]
    pub async fn read_async(&self, page: u64) -> Result<OwnedReadGuard> {
        if let Some(guard) = owned_hit(&self.file, self.place, page) {
            return Ok(guard);
        }
        self.file.read_async(|| self.worker(), page).await
    }

    /// As [`read`](Self::read), with a guard that borrows nothing. It blocks.
    ///
    /// The pool cannot tell which thread has such a guard. So a thread that holds one and asks to
    /// write the page waits for itself, and gets no [`Deadlock`](crate::ErrorKind::Deadlock).
    #[inline]
    #[allow(clippy::needless_question_mark)]
    pub fn read_owned(&self, page: u64) -> Result<OwnedReadGuard> {
        match owned_hit(&self.file, self.place, page) {
            Some(guard) => Ok(guard),
            None => Ok(self.read_owned_slowly(page)?),
        }
    }

    #[cold]
    #[inline(never)]
    fn read_owned_slowly(&self, page: u64) -> Result<OwnedReadGuard> {
        self.file.read_owned(&*self.worker()?, page)
    }

    /// Awaits the page and its write latch, runs `change`, and gives its result.
    ///
    /// `change` runs in the poll that completes the future, so a future that was dropped has changed
    /// nothing. It waits for every guard on the page, including one that its own task holds.
    ///
    /// ```
    /// # async fn example(file: &numapool::PageFile) -> numapool::Result<()> {
    /// let old = file.update(7, |page| std::mem::replace(&mut page[0], 42)).await?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub async fn update<T>(
        &self,
        page: u64,
        change: impl FnOnce(&mut WriteGuard<'_>) -> T,
    ) -> Result<T> {
        if let Some(mut guard) = thread::write_at_once(&self.file, self.place, page) {
            return Ok(change(&mut guard));
        }
        self.file.update(|| self.worker(), page, change).await
    }

    /// Awaits a [`checkpoint`](Self::checkpoint), which an I/O thread makes.
    ///
    /// Once that has begun it goes on even if the future is dropped. A failure then goes to
    /// [`on_error`](crate::Builder::on_error).
    pub async fn checkpoint_async(&self) -> Result<()> {
        // The thread gets no handle, so that dropping the last one still saves the file.
        let (pool, file) = (self.pool.clone(), self.file.clone());
        self.offload(move || Checkpoint::new(&pool, file.begin_checkpoint()?).finish()).await
    }

    /// Awaits a [`close`](Self::close), as [`checkpoint_async`](Self::checkpoint_async) does a
    /// checkpoint. Call it before you drop the last handle, since that drop blocks to save the file.
    pub async fn close_async(&self) -> Result<()> {
        self.offload(self.handle.closer()).await
    }

    async fn offload(&self, call: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let node = self.worker()?.node();
        self.file.offload(node, call).await
    }
}

/// `None` says nothing about the page.
#[inline(always)]
pub(super) fn owned_hit(file: &File, place: Place, page: u64) -> Option<OwnedReadGuard> {
    #[inline(never)]
    fn unlisted(file: &File, place: Place, page: u64) -> Option<OwnedReadGuard> {
        thread::read_owned_at_once(file, place, page)
    }
    match thread::read_listed_owned(file, place, page) {
        Some(guard) => Some(guard),
        // Unpacked and packed again, so that a listed page's guard need not pass through memory.
        None => Some(unlisted(file, place, page)?),
    }
}
