//! The few pages that a connection does better to keep in SQLite's own cache.
//!
//! SQLite parses a fetched page anew at each use, and the pins of a tree's root would have every
//! thread write one cache line. When a fetch is declined, SQLite copies the page and keeps it.

const SLOTS: usize = 512;
/// The score from which a page is declined. Each fetch adds one, and a rival's takes one off.
const HOT: u8 = 32;
/// What a copy takes off, so that a page which SQLite does not keep is seldom copied.
const COPY_PENALTY: u8 = 16;

/// A mistake costs only time, so a slot knows its page by a few bits of the offset.
pub(crate) struct HotPages([Slot; SLOTS]);

#[derive(Clone, Copy, Default)]
struct Slot {
    tag: u16,
    score: u8,
}

impl Default for HotPages {
    fn default() -> Self {
        Self([Slot::default(); SLOTS])
    }
}

impl HotPages {
    #[inline]
    fn slot(&mut self, offset: u64) -> (&mut Slot, u16) {
        let hash = (offset >> 9).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (&mut self.0[(hash >> (64 - SLOTS.ilog2())) as usize], (hash >> 32) as u16)
    }

    /// Counts a fetch, and tells whether to decline it.
    #[inline]
    pub(crate) fn note_fetch(&mut self, offset: u64) -> bool {
        let (slot, tag) = self.slot(offset);
        if slot.tag == tag || slot.score == 0 {
            *slot = Slot { tag, score: (slot.score + 1).min(2 * HOT) };
            return slot.score >= HOT;
        }
        slot.score -= 1;
        false
    }

    #[inline]
    pub(crate) fn note_copy(&mut self, offset: u64) {
        let (slot, tag) = self.slot(offset);
        if slot.tag == tag {
            slot.score = slot.score.saturating_sub(COPY_PENALTY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 1,000 look-ups, those whose root and those whose leaf is declined.
    fn declined(is_kept: bool) -> (u64, u64) {
        let (mut hot, mut roots, mut leaves) = (HotPages::default(), 0, 0);
        for leaf in 2..1002 {
            if hot.note_fetch(4096) {
                if roots == 0 || !is_kept {
                    hot.note_copy(4096);
                }
                roots += 1;
            }
            leaves += u64::from(hot.note_fetch(leaf * 4096));
        }
        (roots, leaves)
    }

    #[test]
    fn only_a_root_that_sqlite_keeps_is_left_to_it() {
        assert!(matches!(declined(true), (900.., 0)));
        assert!(matches!(declined(false), (..70, 0)));
    }
}
