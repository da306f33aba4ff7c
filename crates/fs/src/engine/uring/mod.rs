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
mod ring;

use std::io;
use std::sync::Arc;

use numapool_store::Transfer;
use numapool_sync::without_signals;

use super::sync::thread;
use super::workers::Workers;
use driver::Driver;
#[cfg(loom)]
pub use kernel::refuse_rings_after;
use request::Request;
use ring::{Ring, unavailable};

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
        if let Err(transfer) = Request::new(transfer).and_then(|request| ring.queue(request, serve))
        {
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

fn serve(ring: &Ring) {
    match Driver::new(ring) {
        Ok(driver) => driver.run(),
        Err(error) => ring.fail(error),
    }
}
