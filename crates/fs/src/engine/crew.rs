//! Starting and joining an engine's threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{io, mem};

use numapool_ids::NodeRank;
use numapool_sync::without_signals;

use super::sync::thread::{self, JoinHandle, ThreadId};
use super::sync::{Mutex, lock};

/// Every thread that one engine has started.
pub(super) struct Crew {
    on_start: Box<dyn Fn(NodeRank) + Send + Sync>,
    members: Mutex<Members>,
    /// Held while joining, so that a second caller waits as long as the first.
    joining: Mutex<()>,
}

#[derive(Default)]
struct Members {
    ids: Vec<ThreadId>,
    unjoined: Vec<JoinHandle<()>>,
}

impl Crew {
    pub(super) fn new(on_start: Box<dyn Fn(NodeRank) + Send + Sync>) -> Self {
        Self { on_start, members: Mutex::default(), joining: Mutex::default() }
    }

    /// Call it under the lock of a queue that is still open, so that no thread starts after `join`.
    pub(super) fn spawn(
        self: &Arc<Self>,
        role: &str,
        node: NodeRank,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let crew = Arc::clone(self);
        // Locked first: the new thread must find itself listed.
        let mut members = lock(&self.members);
        let builder = thread::Builder::new().name(format!("numapool-{role}{node}"));
        let run = move || {
            contain(|| (crew.on_start)(node));
            work();
        };
        let handle = without_signals(|| builder.spawn(run))?;
        members.ids.push(handle.thread().id());
        members.unjoined.push(handle);
        Ok(())
    }

    pub(super) fn detach(&self) {
        lock(&self.members).unjoined.clear();
    }

    /// Waits for every thread to end, unless the caller is one of them.
    pub(super) fn join(&self) {
        if lock(&self.members).ids.contains(&thread::current().id()) {
            return;
        }
        let _joining = lock(&self.joining);
        let unjoined = mem::take(&mut lock(&self.members).unjoined);
        for handle in unjoined {
            let _ = handle.join();
        }
    }
}

/// Runs a user's code and survives its panic, which the panic hook has already reported.
pub(super) fn contain<T>(code: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(code)).ok()
}
