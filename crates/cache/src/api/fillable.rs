//! A file without a store, whose pages its user fills.

use std::fmt;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};

use numapool_descriptor::{Loading, Touch};

use super::file::File;
use super::owned::OwnedReadGuard;
use crate::buffers::{DetachedLoads, Mapping, PendingLoad};
use crate::error::Result;
use crate::miss::{Fixed, TaskFix};
use crate::worker::{Counter, Worker};

/// Pages that come from the caller and are never written. Clones are the same file.
#[derive(Clone, Debug)]
pub struct FillableFile(pub(super) File);

/// What a look-up of a page found.
#[derive(Debug)]
#[must_use]
pub enum Lookup {
    /// The page is in the pool.
    Found(OwnedReadGuard),
    /// It is not, and the caller alone may fill it.
    Missing(Fill),
}

/// The sole right to fill a page, and its bytes, which start as zeros.
///
/// Others who look the page up wait until this is [finished](Self::finish). If it is dropped
/// instead, the bytes are thrown away and one of them gets the right. It may go to another thread.
#[must_use = "the page is filled only by `finish`"]
pub struct Fill {
    load: DetachedLoads,
    number: u64,
}

impl FillableFile {
    /// Awaits the page, or the right to fill it.
    pub async fn lookup<W: Deref<Target = Worker>>(
        &self,
        worker: impl Fn() -> Result<W>,
        number: u64,
    ) -> Result<Lookup> {
        let file = &self.0.0;
        let mut fix = TaskFix::new(file.loader(), &file.state, number, Touch::Use);
        let fixed = poll_fn(|context| fix.poll_read(&*worker()?, context.waker())).await?;
        Ok(match fixed {
            Fixed::Held(latch) => Lookup::Found(OwnedReadGuard::new(latch, number, file.page_len)),
            Fixed::Unread(load) => self.to_fill(load, number),
        })
    }

    /// As [`lookup`](Self::lookup), but `None` in place of waiting for a fill or for a frame.
    pub fn try_lookup(&self, worker: &Worker, number: u64) -> Result<Option<Lookup>> {
        if let Some(guard) = self.try_read(worker, number)? {
            return Ok(Some(Lookup::Found(guard)));
        }
        let (file, page) = (&self.0.0, self.0.0.state.check_bounds(number)?);
        if file.buffers.find(page).is_some() {
            return Ok(None);
        }
        Ok(match file.loader().map_at_once(&mut file.request(worker), page)? {
            Some(Mapping::New(load)) => Some(self.to_fill(load, number)),
            Some(Mapping::Existing(_)) => self.try_read(worker, number)?.map(Lookup::Found),
            None => None,
        })
    }

    /// The page, if it is filled and in the pool. It never waits.
    #[inline]
    pub fn try_read(&self, worker: &Worker, number: u64) -> Result<Option<OwnedReadGuard>> {
        let (file, page) = (&self.0.0, self.0.0.state.check_bounds(number)?);
        let Some(frame) = self.0.find_for_hit(worker, page) else { return Ok(None) };
        let latch = frame.try_read(worker.reader(), page, Touch::Use);
        Ok(latch.and_then(|latch| latch.into_owned(worker.reader()).ok()).map(|latch| {
            worker.count(Counter::Hits, 1);
            file.buffers.note_request(frame.id(), page, Touch::Use);
            OwnedReadGuard::new(latch, number, file.page_len)
        }))
    }

    /// Ends the file without waiting. Guards and fills stay valid, and their frames are used again
    /// once they are dropped.
    pub fn retire(&self, worker: &Worker) {
        self.0.0.layers.maintainer.retire(worker, &self.0.0.state);
    }

    /// The same file, for what all files have in common. Reading it as one with a store fails.
    pub fn as_file(&self) -> &File {
        &self.0
    }

    fn to_fill(&self, mut load: PendingLoad<'_>, number: u64) -> Lookup {
        // The frame still holds another page, perhaps of another file.
        load.bytes_mut().fill(0);
        let load = DetachedLoads::new(&self.0.0.buffers, [load].into_iter());
        Lookup::Missing(Fill { load, number })
    }
}

impl Fill {
    /// The page's number.
    pub fn page(&self) -> u64 {
        self.number
    }

    /// Makes the bytes the page's, and wakes those who wait for it.
    pub fn finish(mut self) -> OwnedReadGuard {
        let load = self.load.attach().pop().expect("a fill has one page");
        let latch = load.finish(Loading::into_owned);
        let page_len = latch.bytes().len();
        OwnedReadGuard::new(latch, self.number, page_len)
    }
}

impl Deref for Fill {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.load.first()
    }
}

impl DerefMut for Fill {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.load.buffers().next().expect("a fill has one page")
    }
}

impl fmt::Debug for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fill(page {})", self.number)
    }
}

static_assertions::assert_impl_all!(Fill: Send, Sync);
