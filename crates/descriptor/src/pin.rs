//! Keeping a page in its frame without latching it.

use numapool_ids::PageId;
use numapool_sync::Deadline;

use crate::admission::{LatchError, Step};
use crate::frame::Frame;
use crate::state::*;

/// Keeps a page from being evicted. It gives no access to the bytes.
#[derive(Debug)]
#[must_use]
pub struct Pin<'f>(pub(crate) Frame<'f>);

impl<'f> Frame<'f> {
    /// Pins `page`, waiting only while it is being loaded or removed.
    pub fn pin(
        self,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Pin<'f>, LatchError> {
        let pinned = |state: State| Some(state.plus(PINS)?.read(touch, &self.common.scale));
        let at_once = |state: State| pinned(state).filter(|_| state.any(VALID) && self.has(page));
        if let Ok(before) = self.try_update(at_once) {
            self.list_if_just_biased(before, self.state());
            if before.any(MANY_PINS) {
                self.revoke(0);
            }
            return Some(Pin(self)).filter(|_| self.has(page)).ok_or(LatchError::Gone);
        }
        self.wait_for(page, deadline, |state, _| match pinned(state) {
            _ if !state.any(VALID) => Step::Wait { announce: 0 },
            Some(next) => Step::Take(next),
            None => Step::Refuse(LatchError::TooManyHolders),
        })?;
        Ok(Pin(self))
    }
}

impl<'f> Pin<'f> {
    /// The pinned frame.
    pub fn frame(&self) -> Frame<'f> {
        self.0
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.unpin();
    }
}

impl Frame<'_> {
    /// Gives up a [`Pin`] that was forgotten by an owner that could not keep its borrow.
    ///
    /// A pin gives no access, so a wrong call is a logic error and no worse: it gives up somebody
    /// else's pin, or does nothing if there is none.
    pub fn unpin(self) {
        let unpin = |state: State| {
            // A thread that waits to be the only pinner may have a pin of its own.
            let wake = if state.count(PINS) <= 2 { PARKED } else { 0 };
            state.any(PINS.mask()).then(|| state.minus(PINS).without(wake))
        };
        let _ = self.try_update(unpin);
    }
}
