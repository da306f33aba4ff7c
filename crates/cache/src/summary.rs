//! A bitmap that tells which parts of a larger set are worth searching.

use std::ops::Deref;

use numapool_sync::atomic::{AtomicU64, Ordering::SeqCst};
use numapool_sync::{Mutex, seq_cst_pair};

/// A bit for each part that may have members. Adding a member sets it, and only a scan clears it.
pub(crate) struct Summary<W = Box<[AtomicU64]>> {
    words: W,
    /// A scan clears bits for a moment, which another scan must not see.
    scanning: Mutex<()>,
}

pub(crate) const fn word_and_bit(index: usize) -> (usize, u64) {
    (index / 64, 1 << (index % 64))
}

/// The indexes of the bits that are set in the word at `word_index` of a bitmap.
pub(crate) fn ones(word_index: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(word_index * 64 + bit)
    })
}

impl Summary {
    pub(crate) fn of_parts(parts: usize) -> Self {
        Self::new((0..parts.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }
}

impl<W: Deref<Target = [AtomicU64]>> Summary<W> {
    pub(crate) fn new(words: W) -> Self {
        Self { words, scanning: Mutex::default() }
    }

    /// Call it after a `SeqCst` write has added a member to `part`.
    #[inline]
    pub(crate) fn note(&self, part: usize) {
        let (word, bit) = word_and_bit(part);
        seq_cst_pair();
        if self.words[word].load(SeqCst) & bit == 0 {
            self.words[word].fetch_or(bit, SeqCst);
            seq_cst_pair();
        }
    }

    /// A quick guess, which may be wrong either way.
    pub(crate) fn seems_empty(&self) -> bool {
        self.words.iter().all(|word| word.load(SeqCst) == 0)
    }

    /// The parts that may have members. It is a guess, since a scan clears bits for a moment.
    pub(crate) fn likely_parts(&self) -> impl Iterator<Item = usize> {
        self.words.iter().enumerate().flat_map(|(index, word)| ones(index, word.load(SeqCst)))
    }

    /// Calls `search` for each part that may have members. It answers whether it found any.
    pub(crate) fn scan(&self, mut search: impl FnMut(usize) -> bool) {
        let _alone = self.scanning.lock();
        seq_cst_pair();
        for (index, word) in self.words.iter().enumerate() {
            for part in ones(index, word.load(SeqCst)) {
                if !search(part) {
                    // Either an addition sees the bit gone, or the second search sees the addition.
                    let bit = word_and_bit(part).1;
                    word.fetch_and(!bit, SeqCst);
                    seq_cst_pair();
                    if search(part) {
                        word.fetch_or(bit, SeqCst);
                    }
                }
            }
        }
    }
}
