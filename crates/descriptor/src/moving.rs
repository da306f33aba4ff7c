//! Moving a page to another frame, with its usage and its unsaved changes.

use std::mem::ManuallyDrop;

use numapool_ids::PageId;
use numapool_sync::atomic::Ordering;

use crate::frame::Frame;
use crate::latch::WriteLatch;
use crate::lifecycle::Vacant;
use crate::state::*;

/// What goes with a page besides its usage.
const CARRIED: u64 = DIRTY | CHANGED | POISONED;

/// A page that is the caller's alone while it changes frames. Whoever comes for it meanwhile is told
/// that it is [gone](crate::LatchError::Gone), and looks it up again. Dropped, it is open to all
/// again in the frame that it has then.
#[derive(Debug)]
#[must_use]
pub struct Moving<'f> {
    frame: Frame<'f>,
    page: PageId,
    /// The state that the page will have.
    carried: State,
}

impl<'f> Frame<'f> {
    /// Takes `page` for a move, unless somebody holds it or is writing it out. It never waits.
    pub fn begin_move(self, page: PageId) -> Option<Moving<'f>> {
        // The count comes first (rule 5). Another page must not seem gone, even for a moment.
        let is_free = |state: State| state.any(VALID) && !state.is_held();
        self.try_update(|state| state.plus(WAITERS).filter(|_| is_free(state))).ok()?;
        if self.has(page) {
            self.revoke(0);
            let take = |state: State| {
                let is_ours = is_free(state.minus(WAITERS)) && state.is_unlatched();
                is_ours.then_some(State(VACANT | EXCLUSIVE))
            };
            if let Ok(before) = self.try_update(take) {
                return Some(Moving::new(self, page, before));
            }
        }
        let _ = self.try_update(|state| Some(state.minus(WAITERS)));
        None
    }
}

impl<'f> WriteLatch<'f> {
    /// As [`Moving::move_to`], for a page that is too much in demand to be taken without waiting.
    /// The page moves as it was before this latch.
    ///
    /// # Panics
    /// Unless the latch was taken with [`PinPolicy::Nobody`](crate::PinPolicy::Nobody).
    pub fn move_to(self, target: Vacant<'f>, remap: impl FnOnce(&dyn Fn())) -> Option<Vacant<'f>> {
        let state = self.frame().state();
        assert!(!state.any(VALID), "only a page without pins and writes in flight can move");
        let page = self.frame().page().expect("a latched frame has its page");
        let before = if self.found_clean() { state.without(DIRTY) } else { state };
        Moving::new(self.into_frame(), page, before).move_to(target, remap)
    }
}

impl<'f> Moving<'f> {
    /// Takes over `EXCLUSIVE`, which was set on the state `before`.
    fn new(frame: Frame<'f>, page: PageId, before: State) -> Self {
        let scale = &frame.common.scale;
        let carried = State(before.0 & CARRIED | VALID).with_usage(before.usage(scale), scale);
        Self { frame, page, carried }
    }

    /// The frame that has the page now.
    pub fn frame(&self) -> Frame<'f> {
        self.frame
    }

    /// Whether the store may lack a change to the page.
    pub fn is_dirty(&self) -> bool {
        self.carried.any(DIRTY)
    }

    /// Copies the page into `target`, and then lets `remap` point your page table there: call the
    /// closure that it gets while the table is locked. Gives the old frame, unless threads were
    /// waiting in it.
    ///
    /// # Panics
    /// If `target` is for pages of another size.
    pub fn move_to(
        mut self,
        target: Vacant<'f>,
        remap: impl FnOnce(&dyn Fn()),
    ) -> Option<Vacant<'f>> {
        let (from, to, page) = (self.frame, target.frame(), self.page);
        // SAFETY: this and `target` each own the `EXCLUSIVE` of a frame (rule 1), so the two differ.
        unsafe { to.page_bytes_mut().copy_from_slice(from.page_bytes()) };
        remap(&|| to.hot.tag.store(page.to_bits(), Ordering::Release));
        self.frame = ManuallyDrop::new(target).frame();
        drop(self);
        from.vacate()
    }

    /// Makes two pages change places, in one pass over both. `remap` is as for
    /// [`move_to`](Self::move_to).
    ///
    /// # Panics
    /// If the pages differ in size.
    pub fn exchange(mut self, mut other: Self, remap: impl FnOnce(&dyn Fn())) {
        // SAFETY: each owns the `EXCLUSIVE` of its frame (rule 1), so the two differ.
        unsafe { self.frame.page_bytes_mut().swap_with_slice(other.frame.page_bytes_mut()) };
        std::mem::swap(&mut self.frame, &mut other.frame);
        remap(&|| [&self, &other].into_iter().for_each(Self::retag));
    }

    fn retag(&self) {
        self.frame.hot.tag.store(self.page.to_bits(), Ordering::Release);
    }
}

impl Drop for Moving<'_> {
    fn drop(&mut self) {
        // Whatever `remap` did, a frame that opens names the page whose bytes it has.
        self.retag();
        self.frame.update_and_wake(|state| State(state.0 & WAITERS.mask() | self.carried.0));
    }
}
