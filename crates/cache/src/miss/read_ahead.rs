//! Loading a run of adjacent pages with one read, for somebody who will want them soon.
//!
//! This only ever helps or does nothing. A page that fails is unmapped, and whoever then asks for
//! it reads it again and gets the error.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::sync::Arc;

use numapool_descriptor::Loading;
use numapool_store::{Operation, Transfer, catch_panic, read_fully};

use super::loader::{Loader, Request};
use super::victim::{VictimSearch, Victims};
use crate::buffers::{DetachedLoads, Mapping, PendingLoad};
use crate::file::{FileState, Permit, Stores, read_failed};
use crate::worker::Counter;

/// The most pages in one read.
pub(crate) const RUN_PAGES: u64 = 32;

/// What came of reading ahead.
#[derive(Clone, Copy, Default)]
pub(crate) struct Started {
    /// A bit for each page of the run that this call loads.
    pub(crate) ours: u32,
    /// Whether a read is still under way.
    pub(crate) in_flight: bool,
    /// Whether every page had a frame or got one.
    pub(super) is_whole: bool,
}

impl Loader {
    /// Starts to load `pages` as far as that takes no waiting: not for a victim's write, and not for
    /// room among the reads in flight. False if it is no use asking for more just now.
    pub(crate) fn prefetch(&self, request: Request<'_, '_>, pages: Range<u64>) -> bool {
        self.start_at_once(request, pages).is_some_and(|started| started.is_whole)
    }

    pub(super) fn start_at_once(
        &self,
        request: Request<'_, '_>,
        pages: Range<u64>,
    ) -> Option<Started> {
        let has_room = request.file.transfers.has_room_to_read((pages.end - pages.start) as usize);
        has_room.then(|| self.load_run(request, pages, Victims::Clean))
    }

    /// Starts to load those of `pages` that are missing, for a scan that will wait for them anyway.
    pub(crate) fn read_ahead(&self, request: Request<'_, '_>, pages: Range<u64>) -> Started {
        self.load_run(request, pages, Victims::Logged)
    }

    fn load_run(
        &self,
        mut request: Request<'_, '_>,
        pages: Range<u64>,
        victims: Victims,
    ) -> Started {
        let Request { worker, file, .. } = request;
        let (mut started, mut search) =
            (Started::default(), VictimSearch::new(&self.flusher, worker, file.id, victims));
        let mut run = Vec::with_capacity(RUN_PAGES as usize);
        let mut next = pages.start;
        for number in pages.clone() {
            let Ok(page) = file.check_bounds(number) else { break };
            let mapping = match self.buffers.find(page) {
                Some(frame) => Ok(Some(Mapping::Existing(frame))),
                None => self.try_map(&mut request, page, &mut search),
            };
            match mapping {
                Ok(Some(Mapping::New(load))) => {
                    started.ours |= 1 << (number - pages.start);
                    run.push(load);
                }
                Ok(Some(Mapping::Existing(_))) => {
                    started.in_flight |= self.start(file, number, &mut run, victims)
                }
                Ok(None) | Err(_) => break,
            }
            next = number + 1;
        }
        started.in_flight |= self.start(file, next, &mut run, victims);
        started.is_whole = next == pages.end;
        worker.count(Counter::ReadAhead, started.ours.count_ones().into());
        started
    }

    /// Reads the pages of `run`, which end before page `end`. True if that goes on after the call.
    fn start(
        &self,
        file: &Arc<FileState>,
        end: u64,
        run: &mut Vec<PendingLoad<'_>>,
        victims: Victims,
    ) -> bool {
        let Some(node) = run.first().map(|first| self.buffers.node_of(first.frame())) else {
            return false;
        };
        let (storage, first, frames) = (&file.storage, end - run.len() as u64, run.len());
        let (len, offset) = (storage.len(), storage.offset_of(first));
        let Ok(stores) = storage.stores() else {
            run.clear();
            return false;
        };
        let mut buffers: Vec<_> =
            run.iter_mut().map(|load| IoSliceMut::new(load.bytes_mut())).collect();
        buffers.iter_mut().for_each(|buffer| storage.prepare_buffer(buffer));
        let engine = self.flusher.engine.as_ref();
        // Bytes that are already in memory are copied fastest by the thread that will read them.
        if engine.is_some() && storage.is_buffered {
            let read = catch_panic(|| stores.data.try_read_vectored_at(&mut buffers, offset));
            if read.as_ref().is_ok_and(|&read| read as u64 == storage.offset_of(frames as u64)) {
                finish_loads(file, first, run.drain(..), read, len);
                return false;
            }
        }
        match engine.map(|engine| (engine, file.transfers.permit_read(frames))) {
            Some((engine, Some(_permit))) => {
                let (loads, file) =
                    (DetachedLoads::new(&self.buffers, run.drain(..)), file.clone());
                engine.submit(node, Box::new(Read { loads, file, stores, first, len, _permit }));
                return true;
            }
            Some((_, None)) if victims == Victims::Clean => run.clear(),
            _ => {
                let read = catch_panic(|| read_fully(&*stores.data, &mut buffers, offset));
                finish_loads(file, first, run.drain(..), read, len);
            }
        }
        false
    }
}

/// Publishes the pages of `run` that `read` brought from a store of at least `len` bytes.
fn finish_loads<'b>(
    file: &FileState,
    first: u64,
    run: impl IntoIterator<Item = PendingLoad<'b>>,
    read: io::Result<usize>,
    len: u64,
) {
    let Ok(mut left) = read.map_err(|cause| file.failed(read_failed(cause))) else { return };
    for (number, mut load) in (first..).zip(run) {
        let read = left.min(load.bytes_mut().len());
        left -= read;
        if file.check_read().and(file.storage.decode(number, load.bytes_mut(), read, len)).is_ok() {
            load.finish(Loading::finish);
        }
    }
}

/// A run in the engine's hands. It keeps the frames and their memory until the engine is done.
struct Read {
    loads: DetachedLoads,
    file: Arc<FileState>,
    stores: Arc<Stores>,
    first: u64,
    len: u64,
    _permit: Permit,
}

impl Transfer for Read {
    fn operation(&mut self) -> Operation<'_> {
        let (storage, buffers) = (&self.file.storage, self.loads.buffers().map(IoSliceMut::new));
        Operation::read(&*self.stores.data, storage.offset_of(self.first), buffers.collect())
    }

    fn finish(mut self: Box<Self>, read: io::Result<usize>) {
        finish_loads(&self.file, self.first, self.loads.attach(), read, self.len);
    }
}
