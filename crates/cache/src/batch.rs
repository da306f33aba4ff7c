//! Reading many pages with their memory accesses overlapped.

use numapool_descriptor::{Frame, ReadGroup};
use numapool_ids::{FrameId, PageId};

use crate::{Counter, File, Result, Worker};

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
        let (mut done, len) = (0, self.page_len);
        while done < numbers.len() {
            let group = &numbers[done..numbers.len().min(done + ReadGroup::CAPACITY)];
            let before = done;
            {
                let mut latches = ReadGroup::new(&self.cache.frames, worker.reader());
                self.latch_leading(group, &mut latches);
                // So little lies between these accesses that the CPU runs them side by side.
                for bytes in latches.pages() {
                    visit(done, &bytes[..len]);
                    done += 1;
                }
            }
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
    fn latch_leading(&self, group: &[u64], latches: &mut ReadGroup<'_>) {
        let cache = &*self.cache;
        let pages = || group.iter().map_while(|&number| PageId::new(self.id, number));
        // One short loop for each step, so that many of its cache misses are under way at once.
        let mut guesses = [FrameId::new(0); ReadGroup::CAPACITY];
        guesses.iter_mut().zip(pages()).for_each(|(id, page)| *id = cache.table.guess(page));
        guesses[..group.len()]
            .iter()
            .filter_map(|&id| cache.frames.get(id))
            .for_each(Frame::prefetch);
        for (guess, page) in guesses.into_iter().zip(pages()) {
            if !latches.try_add(guess, page) && !self.find_and_add(page, latches) {
                return;
            }
        }
    }

    #[cold]
    fn find_and_add(&self, page: PageId, latches: &mut ReadGroup<'_>) -> bool {
        self.cache.find(page).is_some_and(|frame| latches.try_add(frame.id(), page))
    }
}
