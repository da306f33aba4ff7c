//! The parts of a task's miss that block, and that an I/O thread therefore does: finding a frame
//! when no clean one is at hand, and reading the page.
//!
//! The thread owns what it works on, so the task may be dropped at any moment.

use std::io::{self, IoSliceMut};
use std::sync::Arc;

use numapool_descriptor::Loading;
use numapool_ids::PageId;
use numapool_store::{Operation, Transfer};

use super::loader::{Loader, Request};
use super::strategy::AccessStrategy;
use super::victim::{VictimSearch, Victims};
use crate::buffers::{Buffers, DetachedLoads, OwnedPin, OwnedVictim, PendingLoad};
use crate::error::Result;
use crate::file::{Errand, FileState, Permit, Stores, read_failed};
use crate::task::{Answer, Reply, question};

/// What an I/O thread brings back.
pub(super) enum Help {
    Frame(OwnedVictim),
    Page(OwnedPin),
    /// Somebody else has given the page a frame meanwhile.
    Needless,
}

impl Loader {
    /// Has `work` done by an I/O thread on the asker's node, as a read of so many frames.
    pub(super) fn delegate<T: Send + 'static>(
        self: &Arc<Self>,
        Request { worker, file, .. }: &Request<'_, '_>,
        frames: usize,
        work: impl FnOnce(&Self, Request<'_, '_>, &Reply<T>) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (loader, file) = (self.clone(), Arc::clone(file));
        let node = worker.node_in(&self.buffers.frames);
        let permit = file.transfers.permit_errand(Errand::Read(frames));
        self.helpers.ask(node, move |reply| {
            let (_permit, strategy) = (permit, AccessStrategy::normal());
            let worker = &loader.flusher.workers.take(node, &loader.buffers.frames)?;
            work(&loader, Request { worker, file: &file, strategy }, reply)
        })
    }

    /// Finds a frame as a blocking miss does: by writing a victim, flushing the log or waiting.
    pub(super) fn ask_for_frame(
        self: &Arc<Self>,
        request: &Request<'_, '_>,
        page: PageId,
    ) -> Answer<Help> {
        self.delegate(request, 1, move |loader, mut request, reply| {
            let Request { worker, file, .. } = request;
            if file.extent.is_being_deallocated(page.number()) {
                file.lock_for_resize()?;
            }
            let mut search = VictimSearch::new(&loader.flusher, worker, file.id, Victims::Logged);
            while reply.is_awaited() && loader.buffers.find_exact(page).is_none() {
                file.check_bounds(page.number())?;
                if let Some(victim) = loader.find_victim(&mut request, page, &mut search)? {
                    return Ok(Help::Frame(OwnedVictim::new(&loader.buffers, victim)));
                }
                search.wait(file, page, loader.full_timeout, loader.wait_timeout)?;
            }
            Ok(Help::Needless)
        })
    }

    /// Has the engine read page `number` into its frame, whose bytes are prepared.
    pub(super) fn ask_for_page(
        &self,
        file: &Arc<FileState>,
        number: u64,
        load: PendingLoad<'_>,
    ) -> Result<Answer<Help>> {
        let stores = file.storage.stores().map_err(|error| error.in_file(&file.name))?;
        let (node, (reply, answer)) = (self.buffers.node_of(load.frame()), question());
        let read = PageRead {
            load: DetachedLoads::new(&self.buffers, [load].into_iter()),
            buffers: self.buffers.clone(),
            file: file.clone(),
            stores,
            number,
            len: file.storage.len(),
            _permit: file.transfers.permit_errand(Errand::Read(1)),
        };
        self.helpers.submit(node, Box::new(AwaitedRead(read, reply)));
        Ok(answer)
    }
}

struct PageRead {
    load: DetachedLoads,
    buffers: Arc<Buffers>,
    file: Arc<FileState>,
    stores: Arc<Stores>,
    number: u64,
    /// The store's length before the read.
    len: u64,
    _permit: Permit,
}

impl PageRead {
    fn finish(mut self, read: io::Result<usize>) -> Result<Help> {
        let (file, number) = (&self.file, self.number);
        let mut load = self.load.attach().pop().expect("it has one page");
        let decode = |read| file.storage.decode(number, load.bytes_mut(), read, self.len);
        file.verify_read(number, read.map_err(read_failed).and_then(decode))?;
        Ok(Help::Page(OwnedPin::new(&self.buffers, load.finish(Loading::into_pin))))
    }
}

/// Unlike a read ahead, it delivers its error, and its page pinned.
struct AwaitedRead(PageRead, Reply<Help>);

impl Transfer for AwaitedRead {
    fn operation(&mut self) -> Operation<'_> {
        let PageRead { load, file, stores, number, .. } = &mut self.0;
        let buffers = load.buffers().map(IoSliceMut::new).collect();
        Operation::read(&*stores.data, file.storage.offset_of(*number), buffers)
    }

    fn finish(self: Box<Self>, read: io::Result<usize>) {
        // The store and the permit go first: the task may close the file, or miss again, at once.
        let Self(page, reply) = *self;
        reply.send(page.finish(read));
    }
}
