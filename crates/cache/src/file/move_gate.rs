//! Keeping a file's pages in their frames, for work that lists frames and then visits them.

use crossbeam_utils::CachePadded;
use numapool_sync::Spin;
use numapool_sync::atomic::{AtomicU64, Ordering};

const MOVE: u64 = 1;
const PAUSE: u64 = 1 << 32;

/// Counts the moves under way, and the pauses that keep new ones from starting.
#[derive(Default)]
pub(crate) struct MoveGate(CachePadded<AtomicU64>);

/// A move or a pause, which ends when this is dropped.
#[must_use]
pub(crate) struct GatePass<'g>(&'g MoveGate, u64);

impl MoveGate {
    /// For a move, which must then wait only for the locks of the table and of the files' lists.
    pub(super) fn enter(&self) -> Option<GatePass<'_>> {
        let enter = |word| (word < PAUSE).then_some(word + MOVE);
        self.0.fetch_update(Ordering::AcqRel, Ordering::Relaxed, enter).ok()?;
        Some(GatePass(self, MOVE))
    }

    /// Waits for the moves under way. While the pause lasts, a page that has left its frame has
    /// left the pool.
    pub(super) fn pause(&self) -> GatePass<'_> {
        let (mut word, mut spin) = (self.0.fetch_add(PAUSE, Ordering::AcqRel), Spin::new());
        while !word.is_multiple_of(PAUSE) {
            spin.pause();
            word = self.0.load(Ordering::Acquire);
        }
        GatePass(self, PAUSE)
    }
}

impl Drop for GatePass<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Release);
    }
}
