//! Which pages have a full-page image in the log, remembered beyond their eviction.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;
use numapool_sync::Mutex;

use super::lsn::Epoch;

const SHARDS: usize = if cfg!(loom) { 1 } else { 16 };

/// The pages of one file that had a logged change in the current epoch.
///
/// It is empty until the engine first asks, so an engine that logs no images pays nothing.
#[derive(Default)]
pub(crate) struct ImagedPages(OnceLock<Box<[CachePadded<Mutex<Shard>>]>>);

#[derive(Default)]
struct Shard {
    epoch: Option<Epoch>,
    /// A sparse bitmap of page numbers.
    words: HashMap<u64, u64>,
}

fn locate(number: u64) -> (usize, u64, u64) {
    ((number / 64) as usize % SHARDS, number / 64, 1 << (number % 64))
}

impl ImagedPages {
    pub(crate) fn contains(&self, number: u64, epoch: Epoch) -> bool {
        let shards = self.0.get_or_init(|| (0..SHARDS).map(|_| CachePadded::default()).collect());
        let (shard, word, bit) = locate(number);
        let shard = shards[shard].lock();
        shard.epoch == Some(epoch) && shard.words.get(&word).is_some_and(|word| word & bit != 0)
    }

    pub(crate) fn insert(&self, number: u64, epoch: Epoch) {
        let (shard, word, bit) = locate(number);
        let Some(mut shard) = self.0.get().map(|shards| shards[shard].lock()) else { return };
        if shard.epoch < Some(epoch) {
            *shard = Shard { epoch: Some(epoch), words: HashMap::new() };
        }
        if shard.epoch == Some(epoch) {
            *shard.words.entry(word).or_default() |= bit;
        }
    }

    /// These pages no longer are what their images and the later records would make them.
    pub(crate) fn forget(&self, pages: Range<u64>) {
        let below = |word: u64, end: u64| {
            !u64::MAX.unbounded_shl(end.saturating_sub(word * 64).min(64) as u32)
        };
        let clear =
            |word: u64, bits: &mut u64| *bits &= below(word, pages.start) | !below(word, pages.end);
        let words = pages.start / 64..pages.end.div_ceil(64);
        for shard in self.0.get().into_iter().flatten() {
            let kept = &mut shard.lock().words;
            if words.end - words.start < kept.len() as u64 {
                words
                    .clone()
                    .for_each(|word| _ = kept.get_mut(&word).map(|bits| clear(word, bits)));
            } else {
                kept.iter_mut().for_each(|(&word, bits)| clear(word, bits));
            }
        }
    }
}
