//! Which pages were evicted lately.

// Plain std atomics: a race loses an entry, which costs a hint and breaks no protocol.
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::PageId;

const WAYS: usize = 4;
const VACANT: u32 = 0;
/// So many adjacent pages lie in adjacent sets, and tend to be forgotten together.
const NEIGHBOURS: u64 = 32;

#[derive(Debug, Default)]
#[repr(align(16))]
struct Set([AtomicU32; WAYS]);

/// The pages that were evicted recently, each with a few bits of your own, called its note.
///
/// The list is approximate. It may forget a page early, and since it keeps only a hash of each id,
/// it very rarely reports a page that it never saw.
///
/// It is a hash table with four entries to a bucket, and a full bucket drops one at random. If it
/// dropped the oldest, pages that collide, and loops a little longer than the list, would erase
/// each other for ever.
///
/// Adjacent pages tend to be forgotten together. Otherwise only scattered pages of a range would
/// stay cached, and loading the rest would take many short reads.
#[derive(Debug)]
pub struct GhostList {
    sets: Placed<[Set]>,
    /// How many of them are in use.
    len: AtomicUsize,
    note_mask: u32,
}

impl GhostList {
    /// The widest note. The rest of an entry's 32 bits are its tag.
    const MAX_NOTE_BITS: u32 = 24;

    /// What a list of `pages` pages takes from its arena, at most.
    pub const fn bytes_for(pages: usize) -> usize {
        Arena::room_for::<Set>(pages / WAYS + 1)
    }

    /// A list of about `pages` pages, with notes of `note_bits` bits.
    ///
    /// # Panics
    /// If `note_bits` exceeds 24.
    pub fn new(pages: usize, note_bits: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        assert!(note_bits <= Self::MAX_NOTE_BITS, "a note of {note_bits} bits leaves no tag");
        let sets = arena.slice(pages.div_ceil(WAYS).max(1), |_| Set::default())?;
        Ok(Self { len: sets.len().into(), sets, note_mask: (1 << note_bits) - 1 })
    }

    /// Makes it a list of about `pages` pages, or of those that it was made for if they are fewer.
    /// A list that changes its length forgets nearly all that it knew.
    pub fn resize(&self, pages: usize) {
        self.len.store(pages.div_ceil(WAYS).clamp(1, self.sets.len()), Ordering::Relaxed);
    }

    /// Records that `page` was evicted. `seed` picks the entry that a full bucket drops. Adjacent
    /// pages are forgotten together while it stays the same, so change it every few hundred calls.
    #[inline]
    pub fn insert(&self, page: PageId, note: u32, seed: u64) {
        let (set, tag) = self.locate(page);
        let vacant = set.iter().find(|way| way.load(Ordering::Relaxed) == VACANT);
        let choice = mix(seed.rotate_left(32) ^ (page.to_bits() / NEIGHBOURS));
        let way = vacant.unwrap_or(&set[choice as usize % WAYS]);
        way.store(tag | note & self.note_mask, Ordering::Relaxed);
    }

    /// Removes `page` from the list, and gives its note if it was there.
    #[inline]
    pub fn take(&self, page: PageId) -> Option<u32> {
        let (set, tag) = self.locate(page);
        set.iter().find_map(|way| {
            let note = way.load(Ordering::Relaxed) ^ tag;
            (note <= self.note_mask).then(|| {
                way.store(VACANT, Ordering::Relaxed);
                note
            })
        })
    }

    /// Asks the CPU to fetch the place of `page`.
    #[inline]
    pub fn prefetch(&self, page: PageId) {
        numapool_sync::prefetch(self.locate(page).0);
    }

    #[inline]
    fn locate(&self, page: PageId) -> (&[AtomicU32; WAYS], u32) {
        let (bits, len) = (page.to_bits(), self.len.load(Ordering::Relaxed));
        let first = (u128::from(mix(bits / NEIGHBOURS)) * len as u128) >> 64;
        let index = first as usize + (bits % NEIGHBOURS) as usize;
        let tag = (mix(bits) as u32 & !self.note_mask).max(self.note_mask + 1);
        (&self.sets[if index < len { index } else { index % len }].0, tag)
    }
}

/// Two rounds of multiplying and folding, after which strided page numbers look random.
#[inline]
fn mix(word: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let once = word.wrapping_mul(ODD);
    let twice = (once ^ once >> 32).wrapping_mul(ODD);
    twice ^ twice >> 32
}
