//! Which pages were evicted lately.

// Plain std atomics: a race loses an entry, which costs a hint and breaks no protocol.
use std::sync::atomic::{AtomicU32, Ordering};

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::PageId;

const WAYS: usize = 4;
const VACANT: u32 = 0;
/// So many adjacent pages lie in adjacent sets, and tend to be forgotten together.
const NEIGHBOURS: u64 = 32;

#[derive(Debug, Default)]
#[repr(align(16))]
struct Set([AtomicU32; WAYS]);

/// A lossy set of evicted pages, each with a short note. It keeps tags and not pages, so once in
/// a long while it recalls a page that it never saw.
///
/// A full set drops an entry at random. Dropping the oldest would let pages that collide, and
/// loops a little longer than the history, erase each other for ever.
///
/// Adjacent pages share their luck. If some came back as known and some as new, a range would stay
/// cached in scraps, and take many short reads to load again.
#[derive(Debug)]
pub struct History {
    sets: Placed<[Set]>,
    note_mask: u32,
}

impl History {
    /// The widest note. The rest of an entry's 32 bits are its tag.
    pub const MAX_NOTE_BITS: u32 = 24;

    /// What a history of `pages` pages takes from its arena, at most.
    pub const fn bytes_for(pages: usize) -> usize {
        Arena::room_for::<Set>(pages / WAYS + 1)
    }

    /// A history of about `pages` pages, with notes of `note_bits` bits.
    ///
    /// # Panics
    /// If `note_bits` exceeds [`MAX_NOTE_BITS`](Self::MAX_NOTE_BITS).
    pub fn new(pages: usize, note_bits: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        assert!(note_bits <= Self::MAX_NOTE_BITS, "a note of {note_bits} bits leaves no tag");
        let sets = arena.slice(pages.div_ceil(WAYS).max(1), |_| Set::default())?;
        Ok(Self { sets, note_mask: (1 << note_bits) - 1 })
    }

    /// Notes that `page` was evicted. `dice` picks the entry that a full set drops. Adjacent
    /// pages share their luck while it stays the same, so change it every few hundred calls.
    #[inline]
    pub fn remember(&self, page: PageId, note: u32, dice: u64) {
        let (set, tag) = self.locate(page);
        let vacant = set.iter().find(|way| way.load(Ordering::Relaxed) == VACANT);
        let luck = mix(dice.rotate_left(32) ^ (page.to_bits() / NEIGHBOURS));
        let way = vacant.unwrap_or(&set[luck as usize % WAYS]);
        way.store(tag | note & self.note_mask, Ordering::Relaxed);
    }

    /// Forgets `page`, and gives its note if it was remembered.
    #[inline]
    pub fn recall(&self, page: PageId) -> Option<u32> {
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
        let (bits, len) = (page.to_bits(), self.sets.len());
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
