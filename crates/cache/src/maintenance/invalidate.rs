//! Invalidation: taking pages out of the pool, for a discard, a truncation or a close.
//!
//! Clean pages go at once, as nothing is lost with them. Dirty ones are only latched, so that the
//! caller can still turn back.

use std::ops::Range;

use numapool_descriptor::{Frame, LatchError, PinPolicy, Touch, WriteLatch};
use numapool_ids::PageId;
use numapool_sync::{Deadline, Spin};

use super::maintainer::Maintainer;
use crate::error::Result;
use crate::file::FileState;
use crate::worker::Worker;

/// Dirty pages, each latched with no pin and no write in flight.
pub(super) type DirtyLatches<'c> = Vec<(PageId, WriteLatch<'c>)>;

impl Maintainer {
    /// Stops loads of `file` from page `from` on, invalidates the clean ones and latches the
    /// others. The caller is resizing the file, and restores the limit if it turns back.
    pub(super) fn invalidate_clean_from(
        &self,
        worker: &Worker,
        file: &FileState,
        from: u64,
    ) -> Result<DirtyLatches<'_>> {
        file.extent.stop_loads_from(from);
        self.invalidate_clean_in(worker, file, from..file.extent.pages())
    }

    /// The caller has stopped loads of `numbers`.
    pub(super) fn invalidate_clean_in(
        &self,
        worker: &Worker,
        file: &FileState,
        numbers: Range<u64>,
    ) -> Result<DirtyLatches<'_>> {
        let pages = if numbers.end - numbers.start < self.buffers.resident(file.id) as u64 {
            let ids = numbers.filter_map(|number| PageId::new(file.id, number));
            ids.filter_map(|page| Some((page, self.buffers.find_exact(page)?))).collect()
        } else {
            let pages = self.buffers.pages_of(file.id).into_iter();
            pages.filter(|(page, _)| numbers.contains(&page.number())).collect()
        };
        self.invalidate_clean(worker, file, pages)
    }

    pub(super) fn invalidate_clean<'c>(
        &'c self,
        worker: &Worker,
        file: &FileState,
        mut pages: Vec<(PageId, Frame<'c>)>,
    ) -> Result<DirtyLatches<'c>> {
        let (mut dirty, deadline) = (DirtyLatches::new(), self.deadline());
        while let Some((page, frame)) = pages.pop() {
            let latch = |by| frame.write(worker.reader(), page, Touch::None, PinPolicy::Nobody, by);
            let outcome = match latch(Deadline::NOW) {
                Err(LatchError::Busy) if !deadline.has_passed() => {
                    // Letting go for a mere write would hand our pages to the next one, without end.
                    frame.await_write(page, deadline).and_then(|()| latch(Deadline::NOW)).or_else(
                        |_| {
                            // Whoever holds this page may be waiting for one of ours.
                            pages
                                .extend(dirty.drain(..).map(|(page, latch)| (page, latch.frame())));
                            latch(deadline)
                        },
                    )
                }
                outcome => outcome,
            };
            match outcome {
                Ok(latch) if latch.found_clean() => self.buffers.invalidate(latch),
                Ok(mut latch) => {
                    latch.leave_unchanged();
                    dirty.push((page, latch));
                }
                Err(LatchError::Gone) => {}
                Err(LatchError::Busy) if frame.status().is_in_transfer() => {
                    return Err(file.stalled().at_page(page.number()));
                }
                Err(error) => return Err(file.latch_error(error, page.number())),
            }
        }
        Ok(dirty)
    }

    /// Stops loads of `file`, and forgets each of its pages that nobody holds. The others stay until
    /// they are evicted.
    pub(super) fn invalidate_unheld(&self, worker: &Worker, file: &FileState) {
        file.extent.stop_all_loads();
        let (deadline, mut spin) = (self.deadline(), Spin::new());
        for (page, frame) in self.buffers.pages_of(file.id) {
            while frame.status().is_in_transfer() && frame.has(page) && !deadline.has_passed() {
                spin.rest();
            }
        }
        self.buffers.forget_pages(worker.reader(), file.id);
    }
}
