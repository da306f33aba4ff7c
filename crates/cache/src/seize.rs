//! Taking pages out of the pool, for a discard, a truncation or a close.
//!
//! Clean pages go at once, as nothing is lost with them. Dirty ones are only latched, so that the
//! caller can still turn back.

use numapool_descriptor::{Company, Frame, Refusal, Touch, WriteLatch};
use numapool_ids::PageId;
use numapool_sync::atomic::{Ordering, fence};
use numapool_sync::{Deadline, Spin};

use crate::file::FileState;
use crate::{Cache, Result, Worker};

/// Dirty pages, each latched with no pin and no write in flight.
pub(crate) type Seized<'c> = Vec<(PageId, WriteLatch<'c>)>;

impl Cache {
    /// Stops loads of `file` from page `from` on, and seizes those pages. The caller holds
    /// `resizing` or has set `closing`, and restores the limit if it turns back.
    pub(crate) fn seize_from(
        &self,
        worker: &Worker,
        file: &FileState,
        from: u64,
    ) -> Result<Seized<'_>> {
        file.limit.store(from, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        let end = file.pages.load(Ordering::Acquire);
        let resident: usize = self.frame_counts(file.id).sum();
        let pages = if end - from < resident as u64 {
            let ids = (from..end).filter_map(|number| PageId::new(file.id, number));
            ids.filter_map(|page| Some((page, self.find_surely(page)?))).collect()
        } else {
            self.pages_of(file.id).into_iter().filter(|(page, _)| page.number() >= from).collect()
        };
        self.seize(worker, file, pages)
    }

    pub(crate) fn seize<'c>(
        &'c self,
        worker: &Worker,
        file: &FileState,
        mut pages: Vec<(PageId, Frame<'c>)>,
    ) -> Result<Seized<'c>> {
        let (mut seized, deadline) = (Seized::new(), self.deadline());
        while let Some((page, frame)) = pages.pop() {
            let latch = |by| frame.write(worker.reader(), page, Touch::None, Company::Nobody, by);
            let outcome = match latch(Deadline::NOW) {
                Err(Refusal::Busy) if !deadline.has_passed() => {
                    // Letting go for a mere write would hand our pages to the next one, without end.
                    frame.await_write(page, deadline).and_then(|()| latch(Deadline::NOW)).or_else(
                        |_| {
                            // Whoever holds this page may be waiting for one of ours.
                            pages.extend(
                                seized.drain(..).map(|(page, latch)| (page, latch.frame())),
                            );
                            latch(deadline)
                        },
                    )
                }
                outcome => outcome,
            };
            match outcome {
                Ok(latch) if latch.found_clean() => self.discard(latch),
                Ok(mut latch) => {
                    latch.leave_unchanged();
                    seized.push((page, latch));
                }
                Err(Refusal::Gone) => {}
                Err(refusal) => return Err(file.refused(refusal, page.number())),
            }
        }
        Ok(seized)
    }

    /// Stops loads of `file`, and forgets each of its pages that nobody holds. The others stay until
    /// they are evicted.
    pub(crate) fn discard_unheld(&self, worker: &Worker, file: &FileState) {
        file.limit.store(0, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        let (deadline, mut spin) = (self.deadline(), Spin::new());
        for (page, frame) in self.pages_of(file.id) {
            while frame.status().is_in_transfer() && frame.has(page) && !deadline.has_passed() {
                spin.rest();
            }
            let latch =
                frame.write(worker.reader(), page, Touch::None, Company::Nobody, Deadline::NOW);
            latch.into_iter().for_each(|latch| self.discard(latch));
        }
    }

    /// Forgets a seized page, with its changes.
    pub(crate) fn discard(&self, latch: WriteLatch<'_>) {
        let frame = latch.frame();
        if !latch.found_clean() {
            self.partition_of(frame).dirty.remove(frame.place().1);
        }
        self.disown(frame);
        if let Some(vacant) = latch.discard() {
            self.release(vacant);
        }
    }
}
