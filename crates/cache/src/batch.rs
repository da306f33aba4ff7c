//! Reading many pages with their memory accesses overlapped.

use numapool_descriptor::{ReadLatch, Touch};
use numapool_ids::PageId;

use crate::{Counter, File, Result, Worker};

/// As many as a worker has slots for.
const AT_ONCE: usize = 16;

impl File {
    /// Shows `visit` each of `numbers` in order, with its index in the list.
    ///
    /// Up to 16 pages are latched together, so `visit` must not wait for any page's latch.
    #[inline]
    pub fn read_batch(
        &self,
        worker: &Worker,
        numbers: &[u64],
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let mut done = 0;
        while done < numbers.len() {
            let group = &numbers[done..numbers.len().min(done + AT_ONCE)];
            let latches = self.latch_leading(worker, group);
            let before = done;
            // With no atomic operation between them, the CPU runs these accesses side by side.
            for latch in latches.iter().map_while(Option::as_ref) {
                visit(done, &latch.bytes()[..self.page_len]);
                done += 1;
            }
            drop(latches);
            worker.count(Counter::Hits, (done - before) as u64);
            // Waiting is safe only now that no other latch is held.
            if let Some(&number) = group.get(done - before) {
                visit(done, &self.read(worker, number)?);
                done += 1;
            }
        }
        Ok(())
    }

    /// Latches the pages of `group` up to the first that is not to be had at once.
    fn latch_leading(&self, worker: &Worker, group: &[u64]) -> [Option<ReadLatch<'_>>; AT_ONCE] {
        let cache = &*self.cache;
        let page = |number| PageId::new(self.id, number);
        let mut guesses = [None; AT_ONCE];
        for (guess, &number) in guesses.iter_mut().zip(group) {
            *guess = page(number).and_then(|page| cache.frames.get(cache.table.guess(page)));
            guess.inspect(|frame| frame.prefetch());
        }
        let mut latches = [const { None }; AT_ONCE];
        for ((latch, guess), &number) in latches.iter_mut().zip(&guesses).zip(group) {
            let Some((page, guess)) = page(number).zip(*guess) else { break };
            let frame = if guess.has(page) { Some(guess) } else { cache.find(page) };
            *latch = frame.and_then(|frame| frame.try_read(worker.reader(), page, Touch::Use));
            if latch.is_none() {
                break;
            }
        }
        latches
    }
}
