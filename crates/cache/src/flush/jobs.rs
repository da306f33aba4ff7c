//! Work that I/O threads do for a file, and waiting for it.

use std::sync::Arc;

use numapool_ids::NodeRank;
use numapool_sync::atomic::{AtomicU64, Ordering};
use numapool_sync::{Deadline, Parking};

use super::flusher::Flusher;
use crate::file::FileState;
use crate::worker::Tally;

/// So many files are worked on at once, not counting those that are slow.
const FILES_AT_ONCE: usize = 16;

/// Jobs that are waited for together. Clones are the same jobs.
#[derive(Clone, Default)]
pub(crate) struct Jobs(Arc<(AtomicU64, Parking)>);

/// Ends a job, even one that panics or is never run.
struct Running(Jobs);

impl Jobs {
    /// Runs `job` on a thread of `node`. False if there is no engine, or no thread for `file`.
    pub(crate) fn spawn(
        &self,
        flusher: &Flusher,
        file: &FileState,
        node: NodeRank,
        job: impl FnOnce(Tally<'_>) + Send + 'static,
    ) -> bool {
        let Some(engine) = &flusher.engine else { return false };
        let Some(permit) = file.transfers.permit_job() else { return false };
        self.0.0.fetch_add(1, Ordering::Relaxed);
        let (running, workers) = (Running(self.clone()), flusher.workers.clone());
        let run = move || {
            job(Tally::OfNode(&workers, node));
            drop((permit, running));
        };
        engine.spawn(node, Box::new(run));
        true
    }

    /// Whether all have ended by `deadline`, those that they spawned included.
    pub(crate) fn wait(&self, deadline: Deadline) -> bool {
        let (running, parking) = &*self.0;
        loop {
            match running.load(Ordering::Acquire) {
                0 => return true,
                _ if deadline.has_passed() => return false,
                count => parking.wait(running, count, deadline),
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let (running, parking) = &*self.0.0;
        if running.fetch_sub(1, Ordering::Release) == 1 {
            parking.wake_all(running);
        }
    }
}

/// Starts each of `work`, which is lazy, once an earlier one has ended or `pause` has tired of it.
pub(crate) fn side_by_side<T>(work: impl Iterator<Item = T>, pause: impl Fn(&T)) -> Vec<T> {
    let mut started = Vec::new();
    for next in work {
        started.push(next);
        started.len().checked_sub(FILES_AT_ONCE).into_iter().for_each(|at| pause(&started[at]));
    }
    started
}
