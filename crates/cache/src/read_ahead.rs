//! Loading a run of adjacent pages with one read, for somebody who will want them soon.
//!
//! This only ever helps or does nothing. A page that fails is unmapped, and whoever then asks for
//! it reads it again and gets the error.

use std::io::{self, IoSliceMut};
use std::ops::Range;

use numapool_descriptor::{Detached, Loading};
use numapool_store::{Operation, Transfer, read_fully};

use crate::access::Manner;
use crate::error::foreign;
use crate::evict::Patience;
use crate::load::Claim;
use crate::{Counter, File, Worker};

/// The most pages in one read.
pub(crate) const RUN_PAGES: u64 = 32;

/// What came of reading ahead.
#[derive(Clone, Copy, Default)]
pub(crate) struct Started {
    /// A bit for each page of the run that this call loads.
    pub(crate) ours: u32,
    /// Whether a read is still under way.
    pub(crate) in_flight: bool,
}

impl File {
    /// Starts to load those of `pages` that are missing, as far as frames are to be had at once.
    pub(crate) fn read_ahead(
        &self,
        worker: &Worker,
        pages: Range<u64>,
        manner: &mut Manner<'_>,
    ) -> Started {
        let (mut started, mut patience) = (Started::default(), Patience::default());
        let mut run = Vec::with_capacity(RUN_PAGES as usize);
        let mut next = pages.start;
        for number in pages.clone() {
            let Ok(page) = self.state.admit(number) else { break };
            let claim = match self.cache.find(page) {
                Some(frame) => Ok(Some(Claim::Theirs(frame))),
                None => self.try_claim(worker, page, manner, &mut patience),
            };
            match claim {
                Ok(Some(Claim::Ours(loading))) => {
                    started.ours |= 1 << (number - pages.start);
                    run.push(loading);
                }
                Ok(Some(Claim::Theirs(_))) => started.in_flight |= self.start(number, &mut run),
                Ok(None) | Err(_) => break,
            }
            next = number + 1;
        }
        started.in_flight |= self.start(next, &mut run);
        worker.count(Counter::ReadAhead, started.ours.count_ones().into());
        started
    }

    /// Reads the pages of `run`, which end before page `end`. True if that goes on after the call.
    fn start<'a>(&'a self, end: u64, run: &mut Vec<Loading<'a>>) -> bool {
        let Some(node) = run.first().map(|first| self.cache.partition_of(first.frame()).node)
        else {
            return false;
        };
        let (first, expected) = (end - run.len() as u64, self.size());
        let (store, offset) = (&*self.state.storage.store, self.offset_of(first));
        let wanted = run.len() * self.cache.page_size();
        let mut buffers: Vec<_> =
            run.iter_mut().map(|page| IoSliceMut::new(page.bytes_mut())).collect();
        buffers.iter_mut().for_each(|buffer| self.prepare_buffer(buffer));
        let Some(engine) = &self.cache.engine else {
            let read = foreign(|| read_fully(store, &mut buffers, offset));
            self.conclude(first, run.drain(..), read, expected);
            return false;
        };
        // Bytes that are already in memory are copied fastest by the thread that will read them.
        if self.state.storage.buffered {
            let read = foreign(|| store.try_read_vectored_at(&mut buffers, offset));
            if read.as_ref().is_ok_and(|&read| read == wanted) {
                self.conclude(first, run.drain(..), read, expected);
                return false;
            }
        }
        let pages = run.drain(..).map(Loading::detach).collect();
        engine.submit(
            node,
            Box::new(Read { file: self.clone(), first, expected, pages, outcome: None }),
        );
        true
    }

    fn conclude<'a>(
        &'a self,
        first: u64,
        run: impl Iterator<Item = Loading<'a>>,
        read: io::Result<usize>,
        expected: u64,
    ) {
        let mut left =
            read.map_err(|cause| self.cache.count_error(self.read_failed(first, cause))).ok();
        for (number, mut loading) in (first..).zip(run) {
            let read = left.map(|left| left.min(self.cache.page_size()));
            left = left.zip(read).map(|(left, read)| left - read);
            match read.map(|read| self.accept(number, loading.bytes_mut(), read, expected)) {
                Some(Ok(())) => loading.finish(),
                _ => self.cache.abandon(loading),
            }
        }
    }
}

/// A run in the engine's hands. It keeps the frames and their memory until the engine is done.
struct Read {
    file: File,
    first: u64,
    expected: u64,
    pages: Vec<Detached>,
    outcome: Option<io::Result<usize>>,
}

impl Transfer for Read {
    fn operation(&mut self) -> Operation<'_> {
        let buffers = self.pages.iter_mut().map(|page| IoSliceMut::new(page.bytes_mut())).collect();
        Operation::read(&*self.file.state.storage.store, self.file.offset_of(self.first), buffers)
    }

    fn finish(mut self: Box<Self>, result: io::Result<usize>) {
        self.outcome = Some(result);
    }
}

// Here and not in `finish`, so that an engine that drops a transfer leaves nobody waiting.
impl Drop for Read {
    fn drop(&mut self) {
        let outcome =
            self.outcome.take().unwrap_or_else(|| Err(io::Error::other("the engine dropped it")));
        let run = self.pages.drain(..).map(|page| page.attach(&self.file.cache.frames));
        self.file.conclude(self.first, run, outcome, self.expected);
    }
}
