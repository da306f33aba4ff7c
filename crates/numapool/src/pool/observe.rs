//! Asking a pool where its memory is, and what it has done.

use numapool_placement::{Audit, Report};

use super::handle::Pool;
use crate::stats::{Baseline, Counters, Stats};
use crate::{Error, ErrorKind, Result};

impl Pool {
    /// The placement that was asked for, the one that was got when the pool was built, and a notice
    /// for each fallback.
    pub fn placement(&self) -> &Report {
        self.inner.memory.report()
    }

    /// Asks the kernel where the pool's memory is now, and how much of it is in huge pages.
    pub fn audit(&self) -> Result<Audit> {
        self.inner.check_process()?;
        let failed = |cause| Error::new(ErrorKind::Io, "cannot audit the pool").caused_by(cause);
        self.inner.memory.audit().map_err(failed)
    }

    /// The totals alone, which are cheap to read.
    pub fn counters(&self) -> Counters {
        let Some(cache) = self.inner.own_cache() else { return Counters::default() };
        self.inner.baseline.lock().counters(cache)
    }

    /// A whole snapshot. It reads every descriptor and asks the kernel about the pool's own memory,
    /// so its cost follows the pool's size and not the program's. It holds nobody up.
    pub fn stats(&self) -> Stats {
        let Some(cache) = self.inner.own_cache() else { return Stats::empty() };
        let baseline = self.inner.baseline.lock().clone();
        baseline.stats(cache, &self.inner.memory, self.io_engine())
    }

    /// Starts or stops estimating the miss ratio at [other sizes](Stats::estimates), from a sample
    /// of the pages. Hits are slower meanwhile, so run it for as long as a typical load takes.
    pub fn set_estimate(&self, on: bool) {
        self.inner.own_cache().into_iter().for_each(|cache| cache.set_estimating(on));
    }

    /// Whether it is [estimating](Self::set_estimate).
    pub fn is_estimating(&self) -> bool {
        self.inner.cache.is_estimating()
    }

    /// Counts from zero again, the estimates too. The balancer and the writer are not disturbed.
    pub fn reset_counters(&self) {
        let Some(cache) = self.inner.own_cache() else { return };
        let mut baseline = self.inner.baseline.lock();
        *baseline = Baseline::now(cache);
        cache.reset_estimates();
    }
}
