//! Which frames are dirty, so that a checkpoint need not look at the others.

use std::ops::Range;

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::{PartitionId, Slot};
use numapool_sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::summary::{Summary, ones, word_and_bit};

/// A file's summary has at most so many bits, unless there are more partitions.
const MAX_BLOCKS: usize = 4096;

/// A bit for each frame of a partition, and a summary of its words.
///
/// A frame's bit changes only under its latch. It is set before a write guard is handed out, and
/// cleared only when the page has nothing to write.
pub(super) struct DirtySet {
    frames: Placed<[AtomicU64]>,
    summary: Summary<Placed<[AtomicU64]>>,
}

impl DirtySet {
    pub(super) fn new(frames: usize, arena: &Arena) -> Result<Self, OutOfRoom> {
        let bits = |count: usize| arena.slice(count.div_ceil(64), |_| AtomicU64::new(0));
        Ok(Self { frames: bits(frames)?, summary: Summary::new(bits(frames.div_ceil(64))?) })
    }

    #[inline]
    pub(super) fn insert(&self, slot: Slot) {
        let (word, bit) = word_and_bit(slot.index());
        self.frames[word].fetch_or(bit, SeqCst);
        self.summary.note(word);
    }

    #[inline]
    pub(super) fn remove(&self, slot: Slot) {
        let (word, bit) = word_and_bit(slot.index());
        self.frames[word].fetch_and(!bit, SeqCst);
    }

    pub(super) fn contains(&self, slot: Slot) -> bool {
        let (word, bit) = word_and_bit(slot.index());
        self.frames[word].load(SeqCst) & bit != 0
    }

    pub(super) fn count_in(&self, words: Range<usize>) -> usize {
        let words = self.frames.iter().take(words.end).skip(words.start);
        words.map(|word| word.load(SeqCst).count_ones() as usize).sum()
    }

    /// A quick guess, which may be wrong either way.
    pub(super) fn seems_empty(&self) -> bool {
        self.summary.seems_empty()
    }

    /// Shows at least every slot that was in the set throughout the call.
    pub(super) fn for_each(&self, mut show: impl FnMut(Slot)) {
        self.summary.scan(|word| self.in_words(word..word + 1).map(&mut show).count() > 0);
    }

    pub(super) fn in_words(&self, words: Range<usize>) -> impl Iterator<Item = Slot> {
        let words = words.start..words.end.min(self.frames.len());
        words.flat_map(|index| ones(index, self.frames[index].load(SeqCst))).map(Slot::from_index)
    }
}

/// The pool's frames, cut into equal blocks. Each file keeps a summary of the blocks where it has
/// dirty pages, so that its checkpoint need not search the others.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// A block has two to the power of this many words of a dirty set.
    shift: u32,
    per_partition: usize,
    pub(super) count: usize,
}

impl Blocks {
    pub(super) fn new(partitions: usize, most_frames: usize) -> Self {
        let words = most_frames.div_ceil(64).max(1);
        let block = words.div_ceil((MAX_BLOCKS / partitions.max(1)).max(1)).next_power_of_two();
        let per_partition = words.div_ceil(block);
        Self { shift: block.ilog2(), per_partition, count: per_partition * partitions }
    }

    #[inline]
    pub(super) fn of(self, partition: PartitionId, slot: Slot) -> usize {
        partition.index() * self.per_partition + ((slot.index() / 64) >> self.shift)
    }

    pub(super) fn words(self, block: usize) -> (PartitionId, Range<usize>) {
        let within = block % self.per_partition;
        let words = within << self.shift..(within + 1) << self.shift;
        (PartitionId::from_index(block / self.per_partition), words)
    }
}
