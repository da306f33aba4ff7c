//! The threads that wait on behalf of tasks.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use numapool_ids::NodeRank;
use numapool_store::{Engine, Transfer, perform};
use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use numapool_sync::{Parking, Watch};

use super::answer::{Answer, Reply, question};
use crate::error::Result;

/// How often a task that waits for a page gets to look at its deadlines.
const TICK: Duration = Duration::from_millis(50);

/// Without an engine, the poll itself does the work.
pub(crate) struct Helpers {
    engine: Option<Arc<dyn Engine>>,
    clock: Arc<Clock>,
}

/// `std::task` has no timer, so an I/O thread sleeps for one tick whenever a task needs that.
#[derive(Default)]
struct Clock {
    ticks: AtomicU64,
    is_running: AtomicBool,
    parking: Parking,
}

impl Helpers {
    pub(crate) fn new(engine: Option<Arc<dyn Engine>>) -> Self {
        Self { engine, clock: Arc::default() }
    }

    pub(crate) fn submit(&self, node: NodeRank, transfer: Box<dyn Transfer>) {
        match &self.engine {
            Some(engine) => engine.submit(node, transfer),
            None => perform(transfer),
        }
    }

    /// Runs `work` on a thread of `node`, to its end even if the answer is dropped. All that it
    /// captured is dropped before the task wakes.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        node: NodeRank,
        work: impl FnOnce(&Reply<T>) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (reply, answer) = question();
        let job = move || {
            let result = work(&reply);
            reply.send(result);
        };
        match &self.engine {
            Some(engine) => engine.spawn(node, Box::new(job)),
            None => job(),
        }
        answer
    }

    /// Has `waker` woken within a tick. `None` if there is no thread to keep the time.
    pub(crate) fn watch_clock(&self, waker: &Waker) -> Option<Watch> {
        // No time passes in a model.
        let engine = self.engine.as_ref().filter(|_| !cfg!(loom))?;
        let Clock { ticks, is_running, parking } = &*self.clock;
        let watch = std::iter::repeat_with(|| parking.watch(ticks, ticks.load(SeqCst), waker));
        let watch = watch.flatten().next();
        if !is_running.swap(true, SeqCst) {
            let clock = self.clock.clone();
            engine.spawn(NodeRank::new(0), Box::new(move || clock.tick()));
        }
        watch
    }

    pub(crate) fn has_clock(&self) -> bool {
        self.engine.is_some()
    }
}

impl Clock {
    fn tick(&self) {
        std::thread::sleep(TICK);
        // First, so that a task which misses this tick starts the next.
        self.is_running.store(false, SeqCst);
        self.ticks.fetch_add(1, SeqCst);
        self.parking.wake_all(&self.ticks);
    }
}
