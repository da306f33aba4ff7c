//! One node's I/O threads.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, PoisonError};

use numapool_ids::NodeRank;
use numapool_store::{Job, Transfer, perform};

use super::crew::{Crew, contain};
use super::sync::{Condvar, Mutex, lock};

/// More than a cache ever has in flight, so that nothing waits in line behind a store that hangs.
/// A model must be able to reach the limit.
const MAX_THREADS: usize = if cfg!(loom) { 2 } else { 512 };

/// A queue, and threads that each do one blocking transfer at a time. One more starts whenever none is idle.
pub(super) struct Workers {
    node: NodeRank,
    crew: Arc<Crew>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
    /// Threads that wait, or were notified and have yet to take from the queue.
    idle: usize,
    closed: bool,
}

impl Workers {
    pub(super) fn new(node: NodeRank, crew: Arc<Crew>) -> Self {
        Self { node, crew, state: Mutex::default(), changed: Condvar::new() }
    }

    pub(super) fn submit(self: &Arc<Self>, transfer: Box<dyn Transfer>) {
        self.run(Box::new(|| perform(transfer)));
    }

    pub(super) fn run(self: &Arc<Self>, job: Job) {
        let mut state = lock(&self.state);
        let one_is_idle = state.idle > state.queue.len();
        if state.closed || !one_is_idle && self.grow(&mut state).is_err() {
            drop(state);
            contain(job);
            return;
        }
        state.queue.push_back(job);
        drop(state);
        if one_is_idle {
            self.changed.notify_one();
        }
    }

    /// The threads end once the queue is empty.
    pub(super) fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }

    /// Starts a thread on this node.
    pub(super) fn spawn(&self, role: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.crew.spawn(role, self.node, work)
    }

    fn grow(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        if state.threads < MAX_THREADS {
            let workers = Arc::clone(self);
            self.spawn("io", move || {
                while let Some(job) = workers.next() {
                    contain(job);
                }
            })?;
            state.threads += 1;
        }
        Ok(())
    }

    fn next(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        while state.queue.is_empty() && !state.closed {
            state.idle += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
        }
        state.queue.pop_front()
    }
}
