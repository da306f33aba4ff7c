//! Reading many pages with their memory accesses overlapped.

use numapool_descriptor::{Frame, ReadGroup};
use numapool_ids::PageId;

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
            let (mut latches, before) = (ReadGroup::new(), done);
            self.latch_leading(worker, group, &mut latches);
            // So little lies between these accesses that the CPU runs them side by side.
            for bytes in latches.pages() {
                visit(done, &bytes[..len]);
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
    fn latch_leading<'f>(&'f self, worker: &Worker, group: &[u64], latches: &mut ReadGroup<'f>) {
        let (cache, reader) = (&*self.cache, worker.reader());
        let pages = || group.iter().map_while(|&number| PageId::new(self.id, number));
        let guess = |page| cache.frames.get(cache.table.guess(page));
        pages().filter_map(guess).for_each(Frame::prefetch);
        for page in pages() {
            let frame = guess(page).filter(|frame| frame.has(page)).or_else(|| cache.find(page));
            if !frame.is_some_and(|frame| latches.try_add(reader, frame, page)) {
                return;
            }
        }
    }
}
