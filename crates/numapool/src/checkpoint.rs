//! A checkpoint that its caller paces.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use numapool_pacer::checkpoint_pause;

use crate::events::event;
use crate::inner::PoolInner;
use crate::{Progress, Result, thread};

/// A spread checkpoint takes steps about this far apart, of at most so many pages.
const STEP_TIME: Duration = Duration::from_millis(50);
const STEP_PAGES: f64 = 4096.0;

/// A checkpoint that has begun: it knows the pages that were dirty, and writes them in file order.
///
/// It promises nothing until it has finished. It holds no page between steps, and may be dropped.
#[must_use = "nothing is durable until it has finished"]
pub struct Checkpoint {
    pool: Arc<PoolInner>,
    inner: numapool_cache::Checkpoint,
}

impl Checkpoint {
    pub(crate) fn new(pool: &Arc<PoolInner>, inner: numapool_cache::Checkpoint) -> Self {
        event!(
            debug,
            "checkpoint of {} begins",
            numapool_ids::counted(inner.progress().total, "page")
        );
        Self { pool: pool.clone(), inner }
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.inner.progress()
    }

    /// Writes up to `pages` more. A page that fails does not stop it, so that as much as possible
    /// is saved; [`finish`](Self::finish) reports the first.
    pub fn step(&mut self, pages: usize) -> Result<Progress> {
        Ok(self.inner.step(&*thread::worker(&self.pool)?, pages))
    }

    /// Writes the rest at once, and syncs.
    pub fn finish(self) -> Result<()> {
        let pages = self.progress().total;
        let outcome = self.inner.finish(&*thread::worker(&self.pool)?);
        match &outcome {
            Ok(()) => {
                event!(info, "checkpoint of {} is durable", numapool_ids::counted(pages, "page"))
            }
            Err(error) => event!(error, "checkpoint failed: {error}"),
        }
        outcome
    }

    /// Writes the rest evenly over `time`, and syncs. `watch` is called after each step.
    pub fn finish_over(mut self, time: Duration, mut watch: impl FnMut(Progress)) -> Result<()> {
        let (start, before) = (Instant::now(), self.progress());
        let total = before.total - before.done;
        let step =
            (total as f64 * STEP_TIME.div_duration_f64(time)).clamp(1.0, STEP_PAGES) as usize;
        while self.progress().done < before.total {
            let progress = self.step(step)?;
            watch(progress);
            if progress.done < progress.total {
                std::thread::sleep(checkpoint_pause(
                    progress.done - before.done,
                    total,
                    start.elapsed(),
                    time,
                ));
            }
        }
        self.finish()
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
