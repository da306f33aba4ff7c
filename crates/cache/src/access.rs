//! The ways of asking for a page.

use numapool_descriptor::{Company, Frame, Loading, Refusal, Touch};
use numapool_ids::PageId;
use numapool_sync::{Deadline, Spin};

use crate::load::Claim;
use crate::{
    Affinity, Counter, File, FrameHint, ReadGuard, Result, Ring, Worker, WorkerRef, WriteGuard,
};

/// How a request treats the pool.
pub(crate) struct Manner<'r> {
    pub(crate) touch: Touch,
    pub(crate) ring: Option<&'r mut Ring>,
    /// In place of the file's.
    pub(crate) affinity: Option<Affinity>,
}

impl<'r> Manner<'r> {
    pub(crate) fn ordinary() -> Self {
        Self { touch: Touch::Use, ring: None, affinity: None }
    }

    pub(crate) fn through(ring: &'r mut Ring) -> Self {
        Self { touch: Touch::Bulk, ring: Some(ring), affinity: None }
    }
}

pub(crate) enum Found<'a, T> {
    /// The page was there, and this is what came of asking for it.
    Resident(Result<T, Refusal>),
    /// It was not. The caller must fill this frame or abandon it.
    Absent(Loading<'a>),
}

impl File {
    /// A read guard if that takes no more than a hit: one table read and one latch operation.
    /// `None` says nothing about the page, and is also the answer to another cache's worker.
    #[inline(always)]
    pub fn read_at_once<'w>(
        &self,
        worker: impl Into<WorkerRef<'w>>,
        number: u64,
    ) -> Option<ReadGuard<'_>> {
        let page = PageId::new(self.id, number)?;
        self.read_hinted_at_once(worker, number, FrameHint(self.cache.table.guess(page)))
    }

    /// As [`read_at_once`](Self::read_at_once), with `hint` in place of the table.
    #[inline(always)]
    pub fn read_hinted_at_once<'w>(
        &self,
        worker: impl Into<WorkerRef<'w>>,
        number: u64,
        hint: FrameHint,
    ) -> Option<ReadGuard<'_>> {
        let page = PageId::new(self.id, number)?;
        let WorkerRef(reader) = worker.into();
        let latch = self.cache.frames.get(hint.0)?.read_at_once(reader, page)?;
        reader.count_hits(1);
        Some(ReadGuard::new(self, latch))
    }

    /// As [`read_at_once`](Self::read_at_once), for writing.
    #[inline]
    pub fn write_at_once<'w>(
        &self,
        worker: impl Into<WorkerRef<'w>>,
        number: u64,
    ) -> Option<WriteGuard<'_>> {
        let WorkerRef(reader) = worker.into();
        let allowed = !self.state.read_only && reader.is_of(&self.cache.frames);
        let page = PageId::new(self.id, number).filter(|_| allowed)?;
        let latch = self.cache.find(page)?.write_at_once(reader, page)?;
        reader.count_hits(1);
        Some(WriteGuard::new(self, latch))
    }

    /// Shared access to a page, which is loaded if need be.
    pub fn read(&self, worker: &Worker, number: u64) -> Result<ReadGuard<'_>> {
        self.read_as(worker, number, Manner::ordinary())
    }

    /// Exclusive access to a page, which is loaded if need be.
    pub fn write(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        self.write_as(worker, number, Manner::ordinary())
    }

    /// Exclusive access to a page of zeros in this page's place. Nothing is read.
    pub fn overwrite(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        self.overwrite_as(worker, number, Manner::ordinary())
    }

    /// As [`read`](Self::read), but `None` in place of waiting for a latch.
    pub fn try_read(&self, worker: &Worker, number: u64) -> Result<Option<ReadGuard<'_>>> {
        self.unless_busy(number, self.read_by(worker, number, Manner::ordinary(), Deadline::NOW)?)
    }

    /// As [`write`](Self::write), but `None` in place of waiting for a latch.
    pub fn try_write(&self, worker: &Worker, number: u64) -> Result<Option<WriteGuard<'_>>> {
        self.unless_busy(
            number,
            self.write_by(worker, number, Manner::ordinary(), Company::Any, Deadline::NOW)?,
        )
    }

    /// As [`write`](Self::write), at a moment when nobody has the page pinned.
    pub fn write_alone(&self, worker: &Worker, number: u64) -> Result<WriteGuard<'_>> {
        self.write_by(worker, number, Manner::ordinary(), Company::NoPins, self.cache.deadline())?
            .map_err(|refusal| self.state.refused(refusal, number))
    }

    /// As [`write_alone`](Self::write_alone), but `None` in place of waiting.
    pub fn try_write_alone(&self, worker: &Worker, number: u64) -> Result<Option<WriteGuard<'_>>> {
        self.unless_busy(
            number,
            self.write_by(worker, number, Manner::ordinary(), Company::NoPins, Deadline::NOW)?,
        )
    }

    /// As [`read`](Self::read), but `None` in place of loading the page.
    pub fn read_cached(&self, worker: &Worker, number: u64) -> Result<Option<ReadGuard<'_>>> {
        let page = self.state.admit(number)?;
        let Some(frame) = self.cache.find_surely(page) else { return Ok(None) };
        match counting_waits(worker, Deadline::NEVER, |by| {
            frame.read(worker.reader(), page, Touch::Use, by)
        }) {
            Ok(latch) => {
                worker.count(Counter::Hits, 1);
                Ok(Some(ReadGuard::new(self, latch)))
            }
            Err(Refusal::Gone) => Ok(None),
            Err(refusal) => Err(self.state.refused(refusal, number)),
        }
    }

    /// A page that the caller read ahead, if it has come and is still there. It counts as no use.
    #[inline]
    pub(crate) fn read_loaded(&self, worker: &Worker, number: u64) -> Option<ReadGuard<'_>> {
        let page = self.state.admit(number).ok()?;
        let latch = self.cache.find(page)?.try_read(worker.reader(), page, Touch::None)?;
        Some(ReadGuard::new(self, latch))
    }

    pub(crate) fn read_as(
        &self,
        worker: &Worker,
        number: u64,
        manner: Manner<'_>,
    ) -> Result<ReadGuard<'_>> {
        self.read_by(worker, number, manner, Deadline::NEVER)?
            .map_err(|refusal| self.state.refused(refusal, number))
    }

    pub(crate) fn write_as(
        &self,
        worker: &Worker,
        number: u64,
        manner: Manner<'_>,
    ) -> Result<WriteGuard<'_>> {
        self.write_by(worker, number, manner, Company::Any, Deadline::NEVER)?
            .map_err(|refusal| self.state.refused(refusal, number))
    }

    pub(crate) fn overwrite_as(
        &self,
        worker: &Worker,
        number: u64,
        manner: Manner<'_>,
    ) -> Result<WriteGuard<'_>> {
        self.state.check_writable()?;
        let (reader, touch) = (worker.reader(), manner.touch);
        let take = |frame, page, by| Frame::write(frame, reader, page, touch, Company::Any, by);
        let latch = match self.find_or_claim(worker, number, manner, Deadline::NEVER, take)? {
            Found::Resident(latch) => {
                latch.map_err(|refusal| self.state.refused(refusal, number))?
            }
            Found::Absent(loading) => loading.into_write(reader),
        };
        Ok(WriteGuard::new(self, latch).zeroed())
    }

    fn read_by(
        &self,
        worker: &Worker,
        number: u64,
        manner: Manner<'_>,
        deadline: Deadline,
    ) -> Result<Result<ReadGuard<'_>, Refusal>> {
        let (reader, touch) = (worker.reader(), manner.touch);
        let take = |frame, page, by| {
            Frame::try_read(frame, reader, page, touch)
                .map_or_else(|| frame.read(reader, page, touch, by), Ok)
        };
        let latch = match self.find_or_claim(worker, number, manner, deadline, take)? {
            Found::Resident(latch) => latch,
            Found::Absent(loading) => Ok(self.fill(number, loading)?.into_read(reader)),
        };
        Ok(latch.map(|latch| ReadGuard::new(self, latch)))
    }

    pub(crate) fn write_by(
        &self,
        worker: &Worker,
        number: u64,
        manner: Manner<'_>,
        company: Company,
        deadline: Deadline,
    ) -> Result<Result<WriteGuard<'_>, Refusal>> {
        self.state.check_writable()?;
        let (reader, touch) = (worker.reader(), manner.touch);
        let take = |frame, page, by| Frame::write(frame, reader, page, touch, company, by);
        let latch = match self.find_or_claim(worker, number, manner, deadline, take)? {
            Found::Resident(Ok(latch)) if latch.frame().status().is_poisoned() => {
                Err(Refusal::Poisoned)
            }
            Found::Resident(latch) => latch,
            Found::Absent(loading) => Ok(self.fill(number, loading)?.into_write(reader)),
        };
        Ok(latch.map(|latch| WriteGuard::new(self, latch)))
    }

    /// Applies `take` to the page's frame, or claims a frame for the page if it has none.
    #[inline]
    pub(crate) fn find_or_claim<'a, T>(
        &'a self,
        worker: &Worker,
        number: u64,
        mut manner: Manner<'_>,
        deadline: Deadline,
        take: impl Fn(Frame<'a>, PageId, Deadline) -> Result<T, Refusal>,
    ) -> Result<Found<'a, T>> {
        let mut spin = Spin::new();
        loop {
            let page = self.state.admit(number)?;
            let frame = match self.cache.find(page) {
                Some(frame) => frame,
                None => match self.claim(worker, page, &mut manner)? {
                    Claim::Ours(loading) => return Ok(Found::Absent(loading)),
                    Claim::Theirs(frame) => frame,
                },
            };
            match counting_waits(worker, deadline, |by| take(frame, page, by)) {
                // It is being evicted, or its load failed.
                Err(Refusal::Gone) => spin.pause(),
                outcome => {
                    // A scan counted its own page as a miss when it read ahead.
                    worker.count(
                        Counter::Hits,
                        u64::from(outcome.is_ok() && manner.touch != Touch::None),
                    );
                    return Ok(Found::Resident(outcome));
                }
            }
        }
    }

    pub(crate) fn unless_busy<T>(
        &self,
        number: u64,
        outcome: Result<T, Refusal>,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(guard) => Ok(Some(guard)),
            Err(Refusal::Busy | Refusal::HeldByCaller) => Ok(None),
            Err(refusal) => Err(self.state.refused(refusal, number)),
        }
    }
}

#[inline]
fn counting_waits<T>(
    worker: &Worker,
    deadline: Deadline,
    take: impl Fn(Deadline) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    match take(Deadline::NOW) {
        Err(Refusal::Busy) if !deadline.has_passed() => {
            worker.count(Counter::LatchWaits, 1);
            take(deadline)
        }
        outcome => outcome,
    }
}
