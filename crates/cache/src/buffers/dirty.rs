//! Which frames of a partition are dirty, so that a checkpoint need not look at the others.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::Slot;
use numapool_sync::atomic::{AtomicU64, Ordering::SeqCst};
use numapool_sync::{Mutex, seq_cst_pair};

/// A bit for each frame, and above those a bit for each word that may have any set.
///
/// A frame's bit changes only under its latch. It is set before a write guard is handed out, and
/// cleared only when the page has nothing to write.
pub(super) struct DirtySet {
    frames: Placed<[AtomicU64]>,
    summary: Placed<[AtomicU64]>,
    /// A scan clears summary bits for a moment, which another scan must not see.
    scanning: Mutex<()>,
}

const fn word_and_bit(index: usize) -> (usize, u64) {
    (index / 64, 1 << (index % 64))
}

fn ones(word_index: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(word_index * 64 + bit)
    })
}

impl DirtySet {
    pub(super) fn new(frames: usize, arena: &Arena) -> Result<Self, OutOfRoom> {
        let bits = |count: usize| arena.slice(count.div_ceil(64), |_| AtomicU64::new(0));
        Ok(Self {
            frames: bits(frames)?,
            summary: bits(frames.div_ceil(64))?,
            scanning: Mutex::default(),
        })
    }

    #[inline]
    pub(super) fn insert(&self, slot: Slot) {
        let (word, bit) = word_and_bit(slot.index());
        self.frames[word].fetch_or(bit, SeqCst);
        seq_cst_pair();
        let (word, bit) = word_and_bit(word);
        if self.summary[word].load(SeqCst) & bit == 0 {
            self.summary[word].fetch_or(bit, SeqCst);
            seq_cst_pair();
        }
    }

    #[inline]
    pub(super) fn remove(&self, slot: Slot) {
        let (word, bit) = word_and_bit(slot.index());
        self.frames[word].fetch_and(!bit, SeqCst);
    }

    /// A quick guess, which may be wrong either way.
    pub(super) fn seems_empty(&self) -> bool {
        self.summary.iter().all(|word| word.load(SeqCst) == 0)
    }

    /// Shows at least every slot that was in the set throughout the call.
    pub(super) fn for_each(&self, mut show: impl FnMut(Slot)) {
        let _alone = self.scanning.lock();
        seq_cst_pair();
        for (index, summary) in self.summary.iter().enumerate() {
            for word_index in ones(index, summary.load(SeqCst)) {
                let word = self.frames[word_index].load(SeqCst);
                ones(word_index, word).map(Slot::from_index).for_each(&mut show);
                if word == 0 {
                    // Either an insertion sees the bit gone, or the second look sees the insertion.
                    let bit = word_and_bit(word_index).1;
                    summary.fetch_and(!bit, SeqCst);
                    seq_cst_pair();
                    if self.frames[word_index].load(SeqCst) != 0 {
                        summary.fetch_or(bit, SeqCst);
                    }
                }
            }
        }
    }
}
