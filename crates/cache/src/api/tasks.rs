//! A file's calls for async tasks.
//!
//! A task may move between threads, so each future takes a function that gives the worker of the
//! thread that polls it.

use std::future::poll_fn;
use std::ops::Deref;
use std::task::{Poll, ready};

use numapool_descriptor::{Frame, LatchError, PinPolicy, Touch};
use numapool_ids::{NodeRank, PageId};
use numapool_sync::Deadline;

use super::file::File;
use super::guard::{ReadGuard, WriteGuard};
use super::owned::OwnedReadGuard;
use crate::error::Result;
use crate::miss::{Exclusive, Fixed, Mode, Shared, TaskFix};
use crate::worker::{Worker, WorkerRef};

impl File {
    /// As [`read_listed`](Self::read_listed), with a guard that borrows nothing.
    #[doc(hidden)]
    #[inline(always)]
    pub fn read_listed_owned(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
    ) -> Option<OwnedReadGuard> {
        let latch =
            if reader.has_stopped() { None } else { self.0.listed.read_owned(reader, number) }?;
        reader.count_hits(1);
        Some(OwnedReadGuard::new(latch, number, self.0.page_len))
    }

    /// As [`read_at_once`](Self::read_at_once), with a guard that borrows nothing.
    #[doc(hidden)]
    #[inline]
    pub fn read_owned_at_once(
        &self,
        WorkerRef(reader): WorkerRef<'_>,
        number: u64,
    ) -> Option<OwnedReadGuard> {
        let (page, buffers) = (PageId::new(self.0.id, number)?, &*self.0.buffers);
        if !reader.is_of(&buffers.frames) || reader.has_stopped() {
            return None;
        }
        let frame = buffers.frames.get(buffers.guess(page))?;
        let latch = frame.try_read(reader, page, Touch::Use)?.into_owned(reader).ok()?;
        buffers.note_request(frame.id(), page, Touch::Use);
        reader.count_hits(1);
        Some(OwnedReadGuard::new(latch, number, self.0.page_len))
    }

    /// As [`read`](Self::read), but `None` in place of loading the page or of any wait.
    pub fn try_read_cached(&self, worker: &Worker, number: u64) -> Result<Option<ReadGuard<'_>>> {
        Ok(self.try_cached(worker, number, Shared)?.map(|latch| ReadGuard::new(&self.0, latch)))
    }

    /// As [`write`](Self::write), but `None` in place of loading the page or of any wait.
    pub fn try_write_cached(&self, worker: &Worker, number: u64) -> Result<Option<WriteGuard<'_>>> {
        self.0.state.check_writable()?;
        let latch = self.try_cached(worker, number, Exclusive(PinPolicy::Any))?;
        Ok(latch.map(|latch| WriteGuard::new(&self.0, latch)))
    }

    fn try_cached<'b, M: Mode<'b>>(
        &'b self,
        worker: &Worker,
        number: u64,
        mode: M,
    ) -> Result<Option<M::Hold>> {
        let page = self.0.state.check_bounds(number)?;
        let Some(frame) = self.find_for_hit(worker, page) else { return Ok(None) };
        let request = self.0.request(worker);
        match self.0.loader().acquire(&request, frame, page, mode, Deadline::NO_GRACE)? {
            Ok(hold) => Ok(Some(hold)),
            Err(LatchError::Gone | LatchError::Busy | LatchError::HeldByCaller) => Ok(None),
            Err(error) => Err(self.0.state.latch_error(error, number)),
        }
    }

    /// The page's frame, after any sample of the coming hit, which may move the page.
    pub(super) fn find_for_hit(&self, worker: &Worker, page: PageId) -> Option<Frame<'_>> {
        let frame = self.0.buffers.find_exact(page)?;
        match self.0.loader().sample(&self.0.request(worker), frame, page) {
            true => self.0.buffers.find_exact(page),
            false => Some(frame),
        }
    }

    /// As [`read`](Self::read), with a guard that borrows nothing.
    pub fn read_owned(&self, worker: &Worker, number: u64) -> Result<OwnedReadGuard> {
        let latch = self.0.loader().fix(self.0.request(worker), number, Shared, Deadline::NEVER)?;
        let latch = latch
            .into_owned(worker.reader())
            .map_err(|error| self.0.state.latch_error(error, number))?;
        Ok(OwnedReadGuard::new(latch, number, self.0.page_len))
    }

    /// As [`read_owned`](Self::read_owned), in polls of which none blocks.
    pub async fn read_async<W: Deref<Target = Worker>>(
        &self,
        worker: impl Fn() -> Result<W>,
        number: u64,
    ) -> Result<OwnedReadGuard> {
        self.read_as(&worker, number, Touch::Use).await
    }

    pub(super) fn read_as<W: Deref<Target = Worker>>(
        &self,
        worker: &impl Fn() -> Result<W>,
        number: u64,
        touch: Touch,
    ) -> impl Future<Output = Result<OwnedReadGuard>> {
        let mut fix = TaskFix::new(self.0.loader(), &self.0.state, number, touch);
        poll_fn(move |context| {
            Poll::Ready(match ready!(fix.poll_read(&*worker()?, context.waker()))? {
                Fixed::Held(latch) => Ok(OwnedReadGuard::new(latch, number, self.0.page_len)),
                Fixed::Unread(_) => Err(self.0.state.without_store()),
            })
        })
    }

    /// Awaits the page and its write latch, and runs `change` in the poll that ends the future.
    pub async fn update<W: Deref<Target = Worker>, T>(
        &self,
        worker: impl Fn() -> Result<W>,
        number: u64,
        change: impl FnOnce(&mut WriteGuard<'_>) -> T,
    ) -> Result<T> {
        self.update_as(&worker, number, Touch::Use, false, change).await
    }

    /// A change that `replaces` the page gets zeros, as from [`overwrite`](Self::overwrite).
    pub(super) fn update_as<W: Deref<Target = Worker>, T>(
        &self,
        worker: &impl Fn() -> Result<W>,
        number: u64,
        touch: Touch,
        replaces: bool,
        change: impl FnOnce(&mut WriteGuard<'_>) -> T,
    ) -> impl Future<Output = Result<T>> {
        let mut fix = TaskFix::new(self.0.loader(), &self.0.state, number, touch);
        let mut change = Some(change);
        poll_fn(move |context| {
            let worker = worker()?;
            let latch = ready!(fix.poll_write(&worker, context.waker(), replaces))?;
            let guard = if replaces { WriteGuard::zeroed } else { WriteGuard::new };
            let change = change.take().expect("a future is not polled after it has completed");
            Poll::Ready(Ok(change(&mut guard(&self.0, latch))))
        })
    }

    /// Runs a blocking call on this file, such as a checkpoint, on an I/O thread of `node`.
    ///
    /// Once it has begun it runs to its end. If the future is dropped, or fails because the file is
    /// abandoned meanwhile, a failure of the call goes to the host.
    pub async fn offload(
        &self,
        node: NodeRank,
        call: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let file = &self.0.state;
        let errand = self.0.layers.offload(&file.transfers, node, call);
        // A call that begins now cannot reach the store, and may succeed, as a second close does.
        if file.extent.is_abandoned() { errand.await } else { file.unless_abandoned(errand).await }
    }
}
