//! What a thread may spend on keeping victims in idle memory.
//!
//! Each page that it has had to read again earns the time by which that read exceeds a copy. So a
//! scan earns nothing, fast reads earn little, and copies never take longer than second reads did.

use std::time::Duration;

/// About what it takes to copy a page to another node.
const COPY: Duration = Duration::from_micros(2);
/// Leaving a victim where it is takes no copy, but it does turn the clock.
const STAY: Duration = Duration::from_nanos(64);
/// A thread saves up for copies of at most this part of the pool.
const POOL_PART: u64 = 16;

#[derive(Debug, Default)]
pub(crate) struct Credit {
    /// How long the thread's reads have taken lately.
    read_time: Option<Duration>,
    saved: Duration,
}

impl Credit {
    pub(crate) fn note_read(&mut self, took: Duration) {
        let before = self.read_time.unwrap_or(took);
        self.read_time = Some(before - before / 4 + took / 4);
    }

    pub(crate) fn earn(&mut self, pool_frames: u64) {
        let earned = self.read_time.unwrap_or_default().saturating_sub(COPY);
        self.saved =
            self.saved.saturating_add(earned).min(COPY * pool_frames.div_ceil(POOL_PART) as u32);
    }

    /// Whether there is enough to keep one victim, by a copy or in its place.
    #[inline]
    pub(crate) fn covers(&self, copies: bool) -> bool {
        self.saved >= price(copies)
    }

    pub(crate) fn spend(&mut self, copies: bool) {
        self.saved = self.saved.saturating_sub(price(copies));
    }

    pub(crate) fn forfeit(&mut self) {
        self.saved = Duration::ZERO;
    }
}

fn price(copies: bool) -> Duration {
    if copies { COPY } else { STAY }
}
