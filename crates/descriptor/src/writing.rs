//! Writing a page out while others go on using it.

use crate::frame::Frame;
use crate::latch::ReadLatch;
use crate::state::*;

/// A copy of a page is on its way to the store. The page stays in its frame, and may be read and
/// changed. Dropped without [`succeed`](Self::succeed), it leaves the page dirty.
#[derive(Debug)]
#[must_use]
pub struct Writing<'f>(Frame<'f>);

impl<'f> ReadLatch<'f> {
    /// Takes on writing the page, if it is dirty, not poisoned, and nobody else is. Copy the
    /// bytes before giving up this latch.
    pub fn begin_write(&self) -> Option<Writing<'f>> {
        let begin = |state: State| {
            (state.any(DIRTY) && !state.any(WRITING | POISONED))
                .then(|| state.with(WRITING).without(CHANGED))
        };
        self.frame().try_update(begin).ok().map(|_| Writing(self.frame()))
    }
}

impl<'f> Writing<'f> {
    /// The frame.
    pub fn frame(&self) -> Frame<'f> {
        self.0
    }

    /// The store has the copy. If the page has not changed since, it turns clean and `on_clean`
    /// runs before any writer can make it dirty again.
    pub fn succeed(self, on_clean: impl FnOnce()) {
        // Unchanged means that no writer has come, so none stands in a reader's way.
        let clean = |state: State| {
            let unchanged = !state.any(CHANGED) && state.any(VALID);
            state.plus(READERS).filter(|_| unchanged).map(|state| state.without(DIRTY))
        };
        if self.0.try_update(clean).is_ok() {
            let latch = ReadLatch::counted(self.0, None);
            on_clean();
            // `WRITING` goes first: a writer that finds the page clean finds no write in flight.
            drop((self, latch));
        }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.update_and_wake(|state| state.without(WRITING));
    }
}
