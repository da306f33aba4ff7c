//! The empty frames of a partition.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::Slot;
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU32, Ordering};

/// The empty frames, of which it hands out the lowest first. At first it holds them all.
///
/// Frames from its [limit](Self::set_limit) on are *retired* once they are empty: it keeps them,
/// but neither counts them nor hands them out.
///
/// Asking an empty list writes nothing. Each change reports the new length to a closure while the
/// list is still locked, so that a summary over many lists sees every list's changes in order.
#[derive(Debug)]
pub struct FreeList {
    /// Written only under the lock.
    len: AtomicU32,
    empty: Mutex<Empty>,
}

#[derive(Debug)]
struct Empty {
    /// A bit for each frame.
    words: Placed<[u64]>,
    frames: u32,
    limit: u32,
    /// No slot below this is empty.
    lowest: u32,
}

impl FreeList {
    /// What each frame takes from the arena, rounded up. The list takes 16 bytes besides.
    pub const BYTES_PER_FRAME: usize = 1;

    /// A list of all `frames` slots.
    pub fn new(frames: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        let words = arena.slice(frames.div_ceil(64) as usize, |word| below(frames, word))?;
        let empty = Empty { words, frames, limit: frames, lowest: 0 };
        Ok(Self { len: AtomicU32::new(frames), empty: Mutex::new(empty) })
    }

    /// The frames on the list that are not retired.
    #[inline]
    pub fn len(&self) -> u32 {
        self.len.load(Ordering::Relaxed)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the lowest frame.
    #[inline]
    pub fn pop(&self, now_holds: impl FnOnce(u32)) -> Option<Slot> {
        self.pop_below(u32::MAX, now_holds)
    }

    /// Takes the lowest frame, if its slot is below `end`.
    #[inline]
    pub fn pop_below(&self, end: u32, now_holds: impl FnOnce(u32)) -> Option<Slot> {
        if self.is_empty() {
            return None;
        }
        let mut empty = self.empty.lock();
        let len = self.len().checked_sub(1)?;
        let word = (empty.lowest as usize / 64..).find(|&word| empty.words[word] != 0)?;
        let slot = word as u32 * 64 + empty.words[word].trailing_zeros();
        empty.lowest = slot;
        if slot >= end {
            return None;
        }
        empty.words[word] &= !(1 << (slot % 64));
        self.len.store(len, Ordering::Relaxed);
        now_holds(len);
        Some(Slot::new(slot))
    }

    /// Puts back a frame. If that retires it, the length does not change and is not reported.
    ///
    /// # Panics
    /// If the list has the frame already.
    pub fn push(&self, slot: Slot, now_holds: impl FnOnce(u32)) {
        let mut empty = self.empty.lock();
        let (word, bit) = (&mut empty.words[slot.index() / 64], 1 << (slot.get() % 64));
        assert!(*word & bit == 0, "a frame was released twice");
        *word |= bit;
        if slot.get() < empty.limit {
            let len = self.len();
            // That spares a full partition the search from its last frame but one.
            empty.lowest = if len == 0 { slot.get() } else { empty.lowest.min(slot.get()) };
            self.len.store(len + 1, Ordering::Relaxed);
            now_holds(len + 1);
        }
    }

    /// Retires the empty frames from `limit` on, and brings back those below it. `changed` is told
    /// the length before and after.
    ///
    /// # Panics
    /// If there are not so many frames.
    pub fn set_limit(&self, limit: u32, changed: impl FnOnce(u32, u32)) {
        let mut empty = self.empty.lock();
        assert!(limit <= empty.frames, "the limit is within the partition");
        let (from, to) = (limit.min(empty.limit), limit.max(empty.limit));
        let words = from as usize / 64..to.div_ceil(64) as usize;
        let between =
            |word| (empty.words[word] & below(to, word) & !below(from, word)).count_ones();
        let (before, count) = (self.len(), words.map(between).sum::<u32>());
        let after = if limit > empty.limit { before + count } else { before - count };
        (empty.limit, empty.lowest) = (limit, empty.lowest.min(from));
        self.len.store(after, Ordering::Relaxed);
        changed(before, after);
    }

    /// The lowest slot from which on every frame is retired, given that those from `known` on are.
    /// Nobody has such a frame or can get it, until the limit is raised.
    pub fn retired_from(&self, known: u32) -> u32 {
        let empty = self.empty.lock();
        let mut words = (empty.limit as usize / 64..known.div_ceil(64) as usize).rev();
        let end_of_use = |word: usize| {
            let used = !empty.words[word] & below(known, word);
            Some(word as u32 * 64 + used.checked_ilog2()? + 1)
        };
        words.find_map(end_of_use).unwrap_or(0).max(empty.limit)
    }
}

/// The bits of `word` that stand for slots below `end`.
fn below(end: u32, word: usize) -> u64 {
    let bits = end.saturating_sub(word as u32 * 64);
    1u64.checked_shl(bits).unwrap_or(0).wrapping_sub(1)
}
