//! The array of buckets, and reading it without a lock.

use std::fmt;

use numapool_arena::{Arena, Circular, OutOfRoom};
use numapool_ids::{FrameId, PageId};

use crate::bucket::{Bucket, Entries, Link, frame_in};

/// Links that change under a reader can lead it in a circle, so it gives up after this many.
const LONGEST_WALK: usize = 16;

/// A map from pages to frames whose ids are below 2³¹ − 1.
pub struct Table {
    heads: Circular<Link>,
}

impl Table {
    /// What a table for so many frames takes from its arena.
    pub const fn bytes_for(frames: usize) -> usize {
        Arena::room_for::<Link>(Self::buckets_for(frames))
    }

    /// From 2.5 to 5 for each frame, so that most buckets are empty and few have a chain.
    const fn buckets_for(frames: usize) -> usize {
        match (frames.saturating_mul(5) / 2).checked_next_power_of_two() {
            Some(buckets) => buckets,
            None => usize::MAX,
        }
    }

    /// An empty table for so many frames.
    pub fn new(frames: usize, arena: &Arena) -> Result<Self, OutOfRoom> {
        let heads = arena.circular(Self::buckets_for(frames), |_| Link::new())?;
        Ok(Self { heads })
    }

    /// The first frame in the bucket of `page`: nearly always the right one, if the page is
    /// there. A bucket that is empty or locked gives an id that no frame has.
    #[inline]
    pub fn guess(&self, page: PageId) -> FrameId {
        self.head(page).raw()
    }

    /// The frame that held `page` a moment ago. It takes the lock only if it finds nothing while the
    /// bucket changes. It can still overlook the page: only [`Bucket::find`] proves that it is absent.
    #[inline]
    pub fn find(&self, page: PageId, entries: &impl Entries) -> Option<FrameId> {
        let head = self.head(page);
        let before = head.acquire();
        let mut frame = frame_in(before)?;
        for _ in 0..LONGEST_WALK {
            if entries.has(frame, page) {
                return Some(frame);
            }
            let Some(next) = entries.link(frame).get() else { break };
            frame = next;
        }
        // The page may be changing frames, and the caller would evict another to load it.
        let is_steady = frame_in(before) == Some(before) && head.raw() == before;
        if is_steady { None } else { self.lock(page, entries).find() }
    }

    /// Asks the CPU to fetch the bucket of `page`.
    #[inline]
    pub fn prefetch(&self, page: PageId) {
        numapool_sync::prefetch(self.head(page));
    }

    /// Locks the bucket of `page`. Others spin for it, so do nothing slow meanwhile.
    #[inline]
    pub fn lock<'t, E: Entries>(&'t self, page: PageId, entries: &'t E) -> Bucket<'t, E> {
        Bucket::lock(self.head(page), page, entries)
    }

    /// Makes two pages change frames. `retag` must make [`Entries::has`] say so, and runs while
    /// both their buckets are locked. So [`Bucket::find`] finds each page before, and each after.
    pub fn exchange<E: Entries>(
        &self,
        mut pair: [(PageId, FrameId); 2],
        entries: &E,
        retag: impl FnOnce(),
    ) {
        // Nothing else holds two locks, and this takes them in order.
        pair.sort_unstable_by_key(|&(page, _)| self.index(page));
        let [(first_page, first_frame), (second_page, second_frame)] = pair;
        let mut first = self.lock(first_page, entries);
        if self.index(first_page) == self.index(second_page) {
            return retag();
        }
        let mut second = self.lock(second_page, entries);
        first.remove(first_frame);
        second.remove(second_frame);
        retag();
        first.insert(second_frame);
        second.insert(first_frame);
    }

    #[inline]
    fn head(&self, page: PageId) -> &Link {
        self.heads.at(self.index(page))
    }

    /// The page's low bits, plus an offset mixed from its file and its high bits.
    #[inline]
    fn index(&self, page: PageId) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let high = page.to_bits() | self.heads.mask() as u64;
        // Fibonacci hashing: the low bits of this are the top bits of the fraction of n × φ.
        let offset = ((u128::from(high) * u128::from(GOLDEN_RATIO)) >> 64) as u64;
        page.to_bits().wrapping_add(offset) as usize & self.heads.mask()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({} buckets)", self.heads.mask() + 1)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::cell::Cell;
    use std::collections::HashMap;

    use numapool_ids::FileId;

    use super::*;

    fn page(file: u64, number: u64) -> PageId {
        PageId::new(FileId::new(file as u32), number).unwrap()
    }

    #[test]
    fn no_regular_pattern_makes_long_chains() {
        for frames in [64, 4096, 1 << 17] {
            let table = Table::new(frames, &Arena::heap()).unwrap();
            let longest_chain = |nth: &dyn Fn(u64) -> PageId| {
                let mut chains = vec![0; table.heads.mask() + 1];
                (0..frames as u64).for_each(|n| chains[table.index(nth(n))] += 1);
                chains.into_iter().max().unwrap()
            };
            assert_eq!(longest_chain(&|n| page(3, n)), 1);
            assert!(longest_chain(&|n| page(n, 0)) <= 8, "{frames} files");
            for stride in 1..=22 {
                let longest = longest_chain(&|n| page(0, n << stride));
                assert!(longest <= 8, "{frames} frames, stride 2^{stride}: {longest}");
            }
        }
    }

    struct Pool(Vec<(Cell<Option<PageId>>, Link)>);

    impl Entries for Pool {
        fn has(&self, frame: FrameId, page: PageId) -> bool {
            self.0[frame.index()].0.get() == Some(page)
        }

        fn link(&self, frame: FrameId) -> &Link {
            &self.0[frame.index()].1
        }
    }

    #[test]
    fn a_crowded_table_agrees_with_a_map() {
        let pool = Pool((0..32).map(|_| (Cell::new(None), Link::new())).collect());
        let table = Table::new(2, &Arena::heap()).unwrap();
        let (mut model, mut random) = (HashMap::new(), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let wanted = page(random.u64(..3), random.u64(..40));
            assert_eq!(table.find(wanted, &pool), model.get(&wanted).copied());
            assert_eq!(table.lock(wanted, &pool).find(), model.get(&wanted).copied());
            if !model.contains_key(&wanted) {
                let frame = FrameId::new(random.u32(..32));
                if let Some(old) = pool.0[frame.index()].0.replace(Some(wanted)) {
                    table.lock(old, &pool).remove(frame);
                    model.remove(&old);
                }
                table.lock(wanted, &pool).insert(frame);
                model.insert(wanted, frame);
            }
            let pair = [wanted, page(random.u64(..3), random.u64(..40))];
            if let [Some(&one), Some(&other)] = pair.map(|page| model.get(&page))
                && one != other
            {
                let retag = || pool.0[one.index()].0.swap(&pool.0[other.index()].0);
                table.exchange([(pair[0], one), (pair[1], other)], &pool, retag);
                model.extend([(pair[0], other), (pair[1], one)]);
            }
        }
    }
}
