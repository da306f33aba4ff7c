//! One io_uring per node.
//!
//! The kernel cancels a ring's requests when the thread that submitted them exits. So a user's thread only
//! queues its request, and the node's own thread submits it and outlives it.
//!
//! The ring does only the plain case. Whatever is short, interrupted or refused is done again through
//! the store by the node's workers, so both kinds of engine give the same results.
//!
//! The rules that the `unsafe` blocks cite:
//!
//! 1. A `Request` stands for the borrow that `Transfer::operation` took. While it exists, nothing else
//!    touches or frees the transfer, so the descriptor stays open and the buffers stay exclusive.
//! 2. From the push of its entry until its completion, a request is owned by that entry's user data.
//!    An entry that the kernel has not taken may be withdrawn, if the ring is never entered again.
//! 3. A ring's thread does not end before all its requests complete. The memory of any entry that it leaves behind leaks.

mod driver;
#[cfg_attr(loom, path = "modelled_kernel.rs")]
mod kernel;
mod request;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::{io, mem};

use numapool_store::Transfer;
use numapool_sync::without_signals;

use super::sync::{Mutex, lock, thread};
use super::workers::Workers;
use driver::Driver;
use kernel::Bell;
#[cfg(loom)]
pub use kernel::refuse_rings_after;
use request::Request;

pub(super) struct Rings(Box<[Arc<Ring>]>);

impl Rings {
    /// Sets up a ring and drops it, to meet now any refusal that would otherwise come on first use.
    pub(super) fn try_out() -> io::Result<()> {
        let try_out = || kernel::set_up(driver::ENTRIES).map(drop);
        // The end of a ring interrupts each thread that used it, as a signal would.
        let thread = without_signals(|| thread::Builder::new().spawn(try_out));
        let outcome = thread.and_then(|thread| thread.join().expect("setting up does not panic"));
        outcome.map_err(unavailable)
    }

    pub(super) fn new(workers: &[Arc<Workers>]) -> io::Result<Self> {
        kernel::check_allowed().map_err(unavailable)?;
        Ok(Self(workers.iter().map(|workers| Arc::new(Ring::new(Arc::clone(workers)))).collect()))
    }

    pub(super) fn submit(&self, node: usize, transfer: Box<dyn Transfer>) {
        let ring = &self.0[node];
        if let Err(transfer) = Request::new(transfer).and_then(|request| ring.queue(request)) {
            ring.workers.submit(transfer);
        }
    }

    /// Why a ring could not be set up, or was given up.
    pub(super) fn failure(&self) -> Option<&io::Error> {
        self.0.iter().find_map(|ring| ring.failure.get())
    }

    pub(super) fn close(&self) {
        self.0.iter().for_each(|ring| ring.close());
    }
}

/// What submitters and a ring's thread share.
struct Ring {
    workers: Arc<Workers>,
    inbox: Mutex<Inbox>,
    /// The ring is always reading it. It is set before its thread first listens.
    bell: OnceLock<Bell>,
    failure: OnceLock<io::Error>,
}

#[derive(Default)]
struct Inbox {
    requests: VecDeque<Box<Request>>,
    started: bool,
    /// The thread may sleep without another look here, so whoever clears this rings the bell.
    listening: bool,
    closed: bool,
}

impl Ring {
    fn new(workers: Arc<Workers>) -> Self {
        Self { workers, inbox: Mutex::default(), bell: OnceLock::new(), failure: OnceLock::new() }
    }

    fn queue(self: &Arc<Self>, request: Box<Request>) -> Result<(), Box<dyn Transfer>> {
        let mut inbox = lock(&self.inbox);
        if !inbox.started && !inbox.closed {
            let ring = Arc::clone(self);
            inbox.started = self.workers.spawn("ring", move || ring.serve()).is_ok();
        }
        if inbox.closed || !inbox.started {
            return Err(request.into_transfer());
        }
        inbox.requests.push_back(request);
        if mem::take(&mut inbox.listening) {
            drop(inbox);
            self.wake();
        }
        Ok(())
    }

    fn close(&self) {
        let mut inbox = lock(&self.inbox);
        inbox.closed = true;
        if mem::take(&mut inbox.listening) {
            self.wake();
        }
    }

    fn wake(&self) {
        if let Some(bell) = self.bell.get() {
            bell.ring();
        }
    }

    /// Moves up to `room` requests to `batch`, and says whether more may come.
    fn take(&self, room: usize, batch: &mut VecDeque<Box<Request>>) -> bool {
        let mut inbox = lock(&self.inbox);
        let count = room.min(inbox.requests.len());
        batch.extend(inbox.requests.drain(..count));
        // A full ring waits for a completion, not for requests.
        inbox.listening = count < room;
        !inbox.closed || !inbox.requests.is_empty()
    }

    /// Spares submitters a system call until the next `take`.
    fn stop_listening(&self) {
        lock(&self.inbox).listening = false;
    }

    fn serve(&self) {
        match Driver::new(self) {
            Ok(driver) => driver.run(),
            Err(error) => self.fail(error),
        }
    }

    /// Leaves the requests that wait, and all later ones, to the workers.
    fn fail(&self, cause: io::Error) {
        let _ = self.failure.set(unavailable(cause));
        self.close();
        let stranded = mem::take(&mut lock(&self.inbox).requests);
        stranded.into_iter().for_each(|request| self.workers.submit(request.into_transfer()));
    }
}

fn unavailable(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("io_uring is unavailable: {cause}"))
}
