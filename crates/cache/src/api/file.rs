//! A file's handle.

use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, slice};

use numapool_descriptor::{Frame, LatchError, PinPolicy, ReadGroup, ReadLatch, Touch};
use numapool_ids::{NodeRank, PageId};
use numapool_sync::{Deadline, Spin};

use super::guard::{ReadGuard, WriteGuard};
use super::parts::FileInCache;
use super::pin::PagePin;
use super::scan::{self, Scan};
use crate::error::Result;
use crate::maintenance::{Checkpoint, Maintainer};
use crate::miss::{Exclusive, Overwrite, Pinned, Shared};
use crate::worker::{Counter, Worker};

/// A file that is open in a cache. Clones are the same file.
///
/// Calls take the calling thread's [`Worker`] of the same cache.
#[derive(Clone)]
pub struct File(pub(super) FileInCache);

/// Pages.
impl File {
    /// Shared access to a page, which is loaded if need be.
    pub fn read(&self, worker: &Worker, number: u64) -> Result<ReadGuard<'_>> {
        if let Some(guard) = self.read_listed(worker.into(), number) {
            return Ok(guard);
        }
        let latch = self.0.loader().fix(self.0.request(worker), number, Shared, Deadline::NEVER)?;
        Ok(ReadGuard::new(&self.0, latch))
    }

    /// Exclusive access to a page, which is loaded if need be.
    pub fn write(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        let mode = Exclusive(PinPolicy::Any);
        let latch = self.0.loader().fix(self.0.request(worker), number, mode, Deadline::NEVER)?;
        Ok(WriteGuard::new(&self.0, latch))
    }

    /// Exclusive access to a page of zeros in this page's place. Nothing is read.
    pub fn overwrite(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        let latch =
            self.0.loader().fix(self.0.request(worker), number, Overwrite, Deadline::NEVER)?;
        Ok(WriteGuard::zeroed(&self.0, latch))
    }

    /// As [`write`](Self::write), at a moment when nobody has the page pinned.
    pub fn write_alone(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        let mode = Exclusive(PinPolicy::NoPins);
        let latch = self.0.loader().fix(self.0.request(worker), number, mode, self.0.deadline())?;
        Ok(WriteGuard::new(&self.0, latch))
    }

    /// As [`read`](Self::read), but `None` in place of waiting for a latch.
    pub fn try_read(&self, worker: &Worker, number: u64) -> Result<Option<ReadGuard<'_>>> {
        Ok(self
            .0
            .loader()
            .try_fix(self.0.request(worker), number, Shared)?
            .map(|latch| ReadGuard::new(&self.0, latch)))
    }

    /// As [`write`](Self::write), but `None` in place of waiting for a latch.
    pub fn try_write(&self, worker: &Worker, number: u64) -> Result<Option<WriteGuard<'_>>> {
        let latch =
            self.0.loader().try_fix(self.0.request(worker), number, Exclusive(PinPolicy::Any))?;
        Ok(latch.map(|latch| WriteGuard::new(&self.0, latch)))
    }

    /// As [`write_alone`](Self::write_alone), but `None` in place of waiting.
    pub fn try_write_alone(&self, worker: &Worker, number: u64) -> Result<Option<WriteGuard<'_>>> {
        let latch = self.0.loader().try_fix(
            self.0.request(worker),
            number,
            Exclusive(PinPolicy::NoPins),
        )?;
        Ok(latch.map(|latch| WriteGuard::new(&self.0, latch)))
    }

    /// As [`read`](Self::read), but `None` in place of loading the page.
    pub fn read_cached(&self, worker: &Worker, number: u64) -> Result<Option<ReadGuard<'_>>> {
        let page = self.0.state.check_bounds(number)?;
        let (request, mut spin) = (self.0.request(worker), Spin::new());
        while let Some(frame) = self.0.buffers.find_exact(page) {
            if self.0.loader().sample(&request, frame, page) {
                continue;
            }
            match self.0.loader().acquire(&request, frame, page, Shared, Deadline::NEVER)? {
                Ok(latch) => return Ok(Some(ReadGuard::new(&self.0, latch))),
                // It is leaving the pool, or only its frame.
                Err(LatchError::Gone) => spin.pause(),
                Err(error) => return Err(self.0.state.latch_error(error, number)),
            }
        }
        Ok(None)
    }

    /// Pins a page, which is loaded if need be. It does not wait for a latch.
    pub fn pin(&self, worker: &Worker, number: u64) -> Result<PagePin<'_>> {
        if let Some(pin) = self.pin_listed(worker.into(), number) {
            return Ok(pin);
        }
        let pin = self.0.loader().fix(self.0.request(worker), number, Pinned, Deadline::NEVER)?;
        Ok(PagePin::new(&self.0, number, pin))
    }

    /// Shows `visit` each of `numbers` in order, with its index in the list.
    ///
    /// Up to 16 pages are latched together, so `visit` must not wait for any page's latch.
    #[inline]
    pub fn read_batch(
        &self,
        worker: &Worker,
        numbers: &[u64],
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let mut done = 0;
        while done < numbers.len() {
            // A hit that is to be sampled is left out, and read by itself.
            let most = worker.hits_until_sample().min(ReadGroup::CAPACITY as u64) as usize;
            let (before, group) = (done, &numbers[done..numbers.len().min(done + most)]);
            {
                let listed = ReadGroup::latch(&self.0.listed, worker.reader(), group);
                let is_whole = (0..group.len()).all(|index| listed.page(index).is_some());
                let others = (!is_whole).then(|| self.latch_unlisted(worker, group, &listed));
                let other = |index: usize| others.as_ref()?[index].as_ref().map(ReadLatch::bytes);
                // So little lies between these accesses that the CPU runs them side by side.
                for bytes in
                    (0..group.len()).map_while(|index| listed.page(index).or_else(|| other(index)))
                {
                    visit(done, bytes);
                    done += 1;
                }
            }
            worker.count(Counter::Hits, (done - before) as u64);
            // Waiting is safe only now that no other latch is held.
            if done - before < group.len() || group.is_empty() {
                done +=
                    self.read_window(worker, &numbers[done..], |at, page| visit(done + at, page))?;
            }
        }
        Ok(())
    }

    /// Starts the misses among the first of `numbers` together, and shows `visit` each page up to
    /// the last of those. Gives how many that was, which is at least one.
    #[cold]
    fn read_window(
        &self,
        worker: &Worker,
        numbers: &[u64],
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        let loader = self.0.loader();
        let upcoming = numbers.iter().copied().take(loader.window_len());
        let window = loader.load_window(worker, &self.0.state, upcoming);
        let count = window.end().max(1);
        for (index, &number) in numbers[..count].iter().enumerate() {
            let mut request = self.0.request(worker);
            request.strategy.touch = window.touch(index);
            let latch = loader.fix(request, number, Shared, Deadline::NEVER)?;
            visit(index, &ReadGuard::new(&self.0, latch));
        }
        Ok(count)
    }

    /// Latches the pages of `group` that `listed` lacks, up to the first that is not to be had at once.
    fn latch_unlisted(
        &self,
        worker: &Worker,
        group: &[u64],
        listed: &ReadGroup<'_>,
    ) -> [Option<ReadLatch<'_>>; ReadGroup::CAPACITY] {
        let (buffers, mut latches) = (&*self.0.buffers, [const { None }; ReadGroup::CAPACITY]);
        let pages = group.iter().map_while(|&number| PageId::new(self.0.id, number));
        let gaps = pages.enumerate().filter(|&(index, _)| listed.page(index).is_none());
        // A short loop for each step, so that many of its cache misses are under way at once.
        gaps.clone()
            .filter_map(|(_, page)| buffers.frames.get(buffers.guess(page)))
            .for_each(Frame::prefetch);
        for (index, page) in gaps {
            let Some(frame) = buffers.find(page) else { break };
            let Some(latch) = frame.try_read(worker.reader(), page, Touch::Use) else { break };
            buffers.note_request(frame.id(), page, Touch::Use);
            latches[index] = Some(latch.truncated(self.0.page_len));
        }
        latches
    }

    /// A scan over `pages`. It uses a ring if they are known to be more than a quarter of the pool.
    pub fn scan<I: Iterator<Item = u64>>(&self, pages: I) -> Scan<'_, I> {
        Scan::new(&self.0, pages)
    }

    /// Starts to load `pages`, as far as an eighth of the pool. It stops at a page for which no clean
    /// frame is at hand, or when the file has its share of the reads in flight.
    pub fn prefetch(&self, worker: &Worker, pages: Range<u64>) {
        self.prefetch_with(|| Some(worker), pages);
    }

    /// As [`prefetch`](Self::prefetch), asking for the worker anew for each read.
    #[doc(hidden)]
    pub fn prefetch_with<W: Deref<Target = Worker>>(
        &self,
        worker: impl Fn() -> Option<W>,
        pages: Range<u64>,
    ) {
        let start = |run| {
            worker().is_some_and(|worker| self.0.loader().prefetch(self.0.request(&worker), run))
        };
        scan::runs_to_prefetch(&self.0, pages).all(start);
    }

    /// Drops a page from the cache, with any change that was not yet written. The next read of it
    /// gets what the store has. If it was poisoned and had sound changes too, checkpoints fail
    /// until it is overwritten.
    pub fn discard(&self, worker: &Worker, number: u64) -> Result<()> {
        self.maintainer().discard(worker, &self.0.state, number)
    }
}

/// The file as a whole.
impl File {
    /// Adds `count` pages of zeros, and gives the number of the first.
    pub fn extend(&self, count: u64) -> Result<u64> {
        self.maintainer().extend(&self.0.state, count)
    }

    /// Keeps the first `pages` pages. If it fails, no page is lost.
    ///
    /// While it runs, the others already count as past the end.
    pub fn truncate(&self, worker: &Worker, pages: u64) -> Result<()> {
        self.maintainer().truncate(worker, &self.0.state, pages)
    }

    /// Cuts or grows a file without a codec to exactly `bytes`. If it fails, nothing has changed.
    pub fn set_size(&self, worker: &Worker, bytes: u64) -> Result<()> {
        self.maintainer().set_size(worker, &self.0.state, bytes, |last| {
            let mode = Exclusive(PinPolicy::NoWrite);
            self.0.loader().fix(self.0.request(worker), last, mode, self.0.deadline())
        })
    }

    /// Turns `pages` into zeros, and has the store give back their space. The file keeps its size.
    pub fn deallocate(&self, worker: &Worker, pages: Range<u64>) -> Result<()> {
        self.maintainer().deallocate(worker, &self.0.state, pages)
    }

    /// Hands this file's dirty pages to its store, and does not sync it.
    pub fn flush(&self, worker: &Worker) -> Result<()> {
        self.0.state.check_open()?;
        Checkpoint::flush(self.maintainer(), worker, &self.0.state)
    }

    /// Begins a checkpoint of this file.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        self.0.state.check_open()?;
        Ok(Checkpoint::begin(self.maintainer(), vec![self.0.state.clone()]))
    }

    /// Makes the file durable and takes it out of the cache.
    ///
    /// If that fails the file stays open and nothing is lost, with one exception: when writes were
    /// lost already there is nothing to try again, so it reports that and is closed. The cache's
    /// checkpoints then fail too, until the file is [recovered](Self::mark_recovered) or abandoned.
    pub fn close(&self, worker: &Worker) -> Result<()> {
        self.maintainer().close(worker, slice::from_ref(&self.0.state))
    }

    /// As [`close`](Self::close), for a file that nobody can use any more. So a guard that is still
    /// held was forgotten, and is waited for only a second.
    ///
    /// If the store or the log fails, the file stays open for another try. Changes that can never
    /// be saved are dropped, and fail the cache's checkpoints.
    #[doc(hidden)]
    pub fn close_unused(&self, worker: &Worker) -> Result<()> {
        self.maintainer().close_unused(worker, &self.0.state)
    }

    /// Takes the file out of the cache and drops what was not yet written, even if its store hangs.
    pub fn abandon(&self, worker: &Worker) -> Result<()> {
        self.maintainer().abandon(worker, &self.0.state)
    }

    /// As [`abandon`](Self::abandon), once `delete` has succeeded. It runs when the log is durable
    /// and nobody can use the file any more. If it fails, the file stays open with all its changes.
    #[doc(hidden)]
    pub fn remove(&self, worker: &Worker, delete: impl FnOnce() -> Result<()>) -> Result<()> {
        self.maintainer().remove(worker, &self.0.state, delete)
    }

    /// Says that the changes which this file had lost were made again, so that checkpoints which
    /// begin from now on can succeed.
    pub fn mark_recovered(&self) -> Result<()> {
        self.0.state.check_usable().map(|()| self.maintainer().files.mark_recovered(&self.0.state))
    }

    /// The name under which it was opened.
    pub fn name(&self) -> &Path {
        &self.0.state.name
    }

    /// The number of pages.
    #[inline]
    pub fn pages(&self) -> u64 {
        self.0.state.extent.pages()
    }

    /// The size of its store in bytes.
    pub fn size(&self) -> u64 {
        let storage = &self.0.state.storage;
        // The store grows before its new pages may be loaded.
        storage.len().min(self.pages().saturating_mul(storage.offset_of(1)))
    }

    /// The length of a guard: the page size, less what the codec reserves.
    #[inline]
    pub fn page_len(&self) -> usize {
        self.0.page_len
    }

    /// Whether it is closed for good, and not merely by a close that may yet turn back.
    pub fn is_closed(&self) -> bool {
        self.0.state.extent.is_closed()
    }

    /// How many of its pages each node has a frame for, by rank.
    pub fn resident_by_node(&self) -> Vec<u64> {
        let mut counts = vec![0; self.0.buffers.nodes()];
        self.0
            .buffers
            .frame_counts(self.0.id)
            .for_each(|(node, frames)| counts[node.index()] += frames as u64);
        counts
    }

    /// The numbers of its pages that are in the cache, in order.
    pub fn resident_pages(&self) -> Vec<u64> {
        let _pause = self.0.state.extent.pause_moves();
        let pages = self.0.buffers.pages_of(self.0.id);
        let mut numbers: Vec<_> = pages.iter().map(|(page, _)| page.number()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// The node whose memory held the page a moment ago, if any did. This is not a use of it.
    pub fn node_of(&self, number: u64) -> Option<NodeRank> {
        let frame = self.0.buffers.find_exact(PageId::new(self.0.id, number)?)?;
        Some(self.0.buffers.node_of(frame))
    }

    fn maintainer(&self) -> &Arc<Maintainer> {
        &self.0.layers.maintainer
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({:?}, {} pages)", self.name(), self.pages())
    }
}
