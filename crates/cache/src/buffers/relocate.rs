//! Moving a page to another frame, with all that the cache knows of it.
//!
//! The page is in the table throughout, so nobody loads it a second time. Nothing here waits: a
//! move is refused if the page is held, or while its file pauses moves.

use std::sync::Arc;

use numapool_descriptor::{Frame, Vacant, WriteLatch};
use numapool_ids::PageId;

use super::mapping::Buffers;
use crate::file::FileState;

impl Buffers {
    /// Moves `page` from `frame` into the unmapped `target`. Gives the old frame, now unmapped, or
    /// else `target` back.
    pub(crate) fn move_page<'b>(
        &self,
        frame: Frame<'b>,
        page: PageId,
        target: Vacant<'b>,
    ) -> Result<Vacant<'b>, Vacant<'b>> {
        let Some(file) = self.file_of(frame, page) else { return Err(target) };
        // This may drop the target's last file, with its codec and its log, so it comes before anybody waits.
        self.assign_file(target.frame(), Some(&file));
        let Some(_pass) = file.extent.begin_move(page.number()) else { return Err(target) };
        let Some(moving) = frame.begin_move(page) else { return Err(target) };
        let remap = self.hand_over(frame, target.frame(), &file, page, moving.is_dirty());
        Ok(moving.move_to(target, remap).expect("nobody waits in a vacant frame"))
    }

    /// As [`move_page`](Self::move_page), under a latch that was taken with `PinPolicy::Nobody`.
    /// The old frame is left to a sweeper if threads were waiting in it.
    pub(crate) fn move_latched<'b>(
        &self,
        mut latch: WriteLatch<'b>,
        target: Vacant<'b>,
    ) -> Result<Option<Vacant<'b>>, Vacant<'b>> {
        latch.leave_unchanged();
        let page = latch.frame().page().expect("a latched frame has its page");
        let Some(file) = self.file_of(latch.frame(), page) else { return Err(target) };
        let Some(_pass) = file.extent.begin_move(page.number()) else { return Err(target) };
        let remap =
            self.hand_over(latch.frame(), target.frame(), &file, page, !latch.found_clean());
        Ok(latch.move_to(target, remap))
    }

    /// Makes two pages change frames. False if neither moved. The first is taken first, and so
    /// should be the less used.
    pub(crate) fn exchange(&self, pair: [(Frame<'_>, PageId); 2]) -> bool {
        let exchange = || {
            let [(frame, page), (other_frame, other_page)] = pair;
            let (file, other_file) =
                (self.file_of(frame, page)?, self.file_of(other_frame, other_page)?);
            let _passes = (
                file.extent.begin_move(page.number())?,
                other_file.extent.begin_move(other_page.number())?,
            );
            let (moving, other) = (frame.begin_move(page)?, other_frame.begin_move(other_page)?);
            self.meta(frame.id()).exchange(self.meta(other_frame.id()));
            self.register(other_frame, &file, moving.is_dirty());
            self.register(frame, &other_file, other.is_dirty());
            let entries = [(page, frame.id()), (other_page, other_frame.id())];
            moving.exchange(other, |retag| self.table.exchange(entries, self, retag));
            Some(())
        };
        exchange().is_some()
    }

    /// Gives `to` the records of `from`, and returns what points the table there.
    fn hand_over(
        &self,
        from: Frame<'_>,
        to: Frame<'_>,
        file: &Arc<FileState>,
        page: PageId,
        is_dirty: bool,
    ) -> impl FnOnce(&dyn Fn()) + use<'_> {
        self.meta(from.id()).exchange(self.meta(to.id()));
        self.register(to, file, is_dirty);
        self.unmark_dirty(from);
        self.assign_file(from, None);
        let (from, to) = (from.id(), to.id());
        move |retag| {
            let mut bucket = self.table.lock(page, self);
            bucket.remove(from);
            retag();
            bucket.insert(to);
        }
    }

    /// Lists a frame that the caller owns under `file`, and as dirty or not.
    fn register(&self, frame: Frame<'_>, file: &Arc<FileState>, is_dirty: bool) {
        self.assign_file(frame, Some(file));
        if is_dirty { self.mark_dirty(file, frame.id()) } else { self.unmark_dirty(frame) }
    }
}
