//! The requests that wait for one node's ring.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::{io, mem};

use numapool_store::Transfer;

use super::kernel::Bell;
use super::request::Request;
use crate::engine::sync::{Mutex, lock};
use crate::engine::workers::Workers;

/// What submitters and a ring's thread share.
pub(super) struct Ring {
    pub(super) workers: Arc<Workers>,
    inbox: Mutex<Inbox>,
    /// The ring is always reading it. It is set before its thread first listens.
    pub(super) bell: OnceLock<Bell>,
    pub(super) failure: OnceLock<io::Error>,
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
    pub(super) fn new(workers: Arc<Workers>) -> Self {
        Self { workers, inbox: Mutex::default(), bell: OnceLock::new(), failure: OnceLock::new() }
    }

    /// The first request starts a thread that runs `serve`.
    pub(super) fn queue(
        self: &Arc<Self>,
        request: Box<Request>,
        serve: fn(&Self),
    ) -> Result<(), Box<dyn Transfer>> {
        let mut inbox = lock(&self.inbox);
        if !inbox.started && !inbox.closed {
            let ring = Arc::clone(self);
            inbox.started = self.workers.spawn("ring", move || serve(&ring)).is_ok();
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

    pub(super) fn close(&self) {
        let mut inbox = lock(&self.inbox);
        inbox.closed = true;
        if mem::take(&mut inbox.listening) {
            self.wake();
        }
    }

    pub(super) fn wake(&self) {
        if let Some(bell) = self.bell.get() {
            bell.ring();
        }
    }

    /// Moves up to `room` requests to `batch`, and says whether more may come.
    pub(super) fn take(&self, room: usize, batch: &mut VecDeque<Box<Request>>) -> bool {
        let mut inbox = lock(&self.inbox);
        let count = room.min(inbox.requests.len());
        batch.extend(inbox.requests.drain(..count));
        // A full ring waits for a completion, not for requests.
        inbox.listening = count < room;
        !inbox.closed || !inbox.requests.is_empty()
    }

    pub(super) fn has_requests(&self) -> bool {
        !lock(&self.inbox).requests.is_empty()
    }

    /// Spares submitters a system call until the next `take`.
    pub(super) fn stop_listening(&self) {
        lock(&self.inbox).listening = false;
    }

    /// Leaves the requests that wait, and all later ones, to the workers.
    pub(super) fn fail(&self, cause: io::Error) {
        let _ = self.failure.set(unavailable(cause));
        self.close();
        let stranded = mem::take(&mut lock(&self.inbox).requests);
        stranded.into_iter().for_each(|request| self.workers.submit(request.into_transfer()));
    }
}

pub(super) fn unavailable(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("io_uring is unavailable: {cause}"))
}
