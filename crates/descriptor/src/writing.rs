//! Writing a page out while others go on using it.

use crate::frame::Frame;
use crate::latch::ReadLatch;
use crate::state::*;

/// A copy of a page is on its way to the store. The page stays in its frame, and may be read and
/// changed. Dropped without [`succeed`](Self::succeed), it leaves the page dirty.
#[derive(Debug)]
#[must_use]
pub struct Writing<'f> {
    frame: Frame<'f>,
    /// The `CHANGED` bit that this took over, and gives back unless it succeeds.
    owed: u64,
}

impl<'f> ReadLatch<'f> {
    /// Starts a write-back, if the page is dirty, is not poisoned and is not being written already.
    /// Copy the bytes before giving up this latch.
    pub fn begin_write(&self) -> Option<Writing<'f>> {
        let begin = |state: State| {
            (state.any(DIRTY) && !state.any(WRITING | POISONED))
                .then(|| state.with(WRITING).without(CHANGED))
        };
        let before = self.frame().try_update(begin).ok()?;
        Some(Writing { frame: self.frame(), owed: before.0 & CHANGED })
    }
}

impl<'f> Writing<'f> {
    /// The frame.
    pub fn frame(&self) -> Frame<'f> {
        self.frame
    }

    /// Whether the copy must really be written. If not, just call [`succeed`](Self::succeed). That
    /// happens when a write latch which changed nothing kept the last write-back from marking the
    /// page clean.
    pub fn is_needed(&self) -> bool {
        self.owed != 0
    }

    /// The store has the copy. If the page has not changed since and has no write latch, it turns
    /// clean and `on_clean` runs before any writer can make it dirty again.
    pub fn succeed(mut self, on_clean: impl FnOnce()) {
        self.owed = 0;
        let clean = |state: State| {
            let unchanged = !state.any(CHANGED | EXCLUSIVE) && state.any(VALID);
            state.plus(READERS).filter(|_| unchanged).map(|state| state.without(DIRTY))
        };
        if self.frame.try_update(clean).is_ok() {
            let latch = ReadLatch::counted(self.frame, None);
            on_clean();
            // `WRITING` goes first: a writer that finds the page clean finds no write in flight.
            drop((self, latch));
        }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.frame.update_and_wake(|state| state.without(WRITING).with(self.owed));
    }
}
