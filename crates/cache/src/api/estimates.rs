//! What a cache would miss at other sizes.

use numapool_estimator::Estimate;

use super::cache::Cache;
use crate::worker::{Counter, Counts};

impl Cache {
    /// Starts or stops estimating. Requests for the sampled pages are slower meanwhile.
    pub fn set_estimating(&self, on: bool) {
        let mut since = self.estimating_since.lock();
        match (on, since.is_some()) {
            (true, false) => *since = Some(self.start_estimator()),
            (false, true) => {
                self.buffers().estimator.stop();
                *since = None;
            }
            _ => {}
        }
    }

    /// Whether it is estimating.
    pub fn is_estimating(&self) -> bool {
        self.buffers().estimator.is_running()
    }

    /// The miss ratios at a quarter, a half, twice and four times the size, since estimating began,
    /// the size changed or they were [reset](Self::reset_estimates). `None` before any request.
    pub fn estimates(&self) -> Option<[Estimate; 4]> {
        let since = self.estimating_since.lock();
        let counts = self.counts() - (*since)?;
        let misses = counts[Counter::Misses];
        self.buffers().estimator.estimates(counts[Counter::Hits] + misses, misses)
    }

    /// Makes the estimates about the requests from now on. The modelled caches stay warm.
    pub fn reset_estimates(&self) {
        if let Some(since) = &mut *self.estimating_since.lock() {
            self.buffers().estimator.reset();
            *since = self.counts();
        }
    }

    /// For a cache whose size has changed.
    pub(super) fn restart_estimates(&self) {
        if let Some(since) = &mut *self.estimating_since.lock() {
            *since = self.start_estimator();
        }
    }

    fn start_estimator(&self) -> Counts {
        let buffers = self.buffers();
        let frames = buffers.partitions().flat_map(|(id, _)| buffers.frames_of(id));
        let resident = frames.filter_map(|frame| {
            let page = frame.page().filter(|&page| buffers.estimator.samples(page))?;
            frame.unlist();
            Some((page, frame.status().usage()))
        });
        buffers.estimator.start(self.frames() as u64, buffers.allocator.replacement(), resident);
        self.counts()
    }

    fn counts(&self) -> Counts {
        self.worker_groups().iter().fold(Counts::default(), |sum, group| sum + group.counts)
    }
}
