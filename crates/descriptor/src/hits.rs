//! A reader's count of hits, and the count at which it stops so that a hit can be sampled.

// Plain std atomics: no protocol rests on them, and only the reader writes them.
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The count's lowest byte is its *credit*: so many more hits will not pass the stop. One load thus
/// serves a hit both to check and to count. The 56 bits above it last for years of hits.
const CREDIT_BITS: u32 = 8;
const MAX_CREDIT: u64 = (1 << CREDIT_BITS) - 1;

#[derive(Debug)]
#[repr(C)]
pub(crate) struct HitCounter {
    word: AtomicU64,
    stop_at: AtomicU64,
}

/// The count at one moment, at which it had credit.
#[derive(Clone, Copy)]
pub(crate) struct Credit(u64);

impl HitCounter {
    pub(crate) fn new() -> Self {
        Self { word: AtomicU64::new(MAX_CREDIT), stop_at: AtomicU64::new(u64::MAX) }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.word.load(Relaxed) >> CREDIT_BITS
    }

    #[inline(always)]
    pub(crate) fn left(&self) -> u64 {
        self.stop_at.load(Relaxed).saturating_sub(self.get())
    }

    #[inline(always)]
    pub(crate) fn has_stopped(&self) -> bool {
        self.credit().is_none() && self.left() == 0
    }

    pub(crate) fn stop_after(&self, hits: u64) {
        self.stop_at.store(self.get().saturating_add(hits), Relaxed);
        self.set(self.get());
    }

    /// `None` only means that the stop must be looked at. [`add`](Self::add) gives new credit.
    #[inline(always)]
    pub(crate) fn credit(&self) -> Option<Credit> {
        let word = self.word.load(Relaxed);
        if word & MAX_CREDIT == 0 {
            std::hint::cold_path();
            return None;
        }
        Some(Credit(word))
    }

    /// Counts one hit. Nothing else may have been counted since `credit` was taken.
    #[inline(always)]
    pub(crate) fn spend(&self, credit: Credit) {
        self.word.store(credit.0.wrapping_add((1 << CREDIT_BITS) - 1), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn add(&self, hits: u64) {
        match self.credit() {
            Some(credit) if hits == 1 => self.spend(credit),
            _ => self.set(self.get().wrapping_add(hits)),
        }
    }

    #[inline(always)]
    fn set(&self, hits: u64) {
        let credit = self.stop_at.load(Relaxed).saturating_sub(hits).min(MAX_CREDIT);
        self.word.store(hits << CREDIT_BITS | credit, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn it_counts_and_stops_as_two_plain_numbers_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let (counter, mut hits, mut stop_at) = (HitCounter::new(), 0, u64::MAX);
        for _ in 0..200_000 {
            if random.u32(..1000) == 0 {
                let gap = random.choice([0, 1, 255, 256, 257, 700, u64::MAX]).unwrap();
                counter.stop_after(gap);
                stop_at = gap.saturating_add(hits);
            } else {
                let more = if random.u32(..500) == 0 { random.u64(..300) } else { 1 };
                counter.add(more);
                hits += more;
            }
            let found = (counter.get(), counter.left(), counter.has_stopped());
            assert_eq!(found, (hits, stop_at.saturating_sub(hits), hits >= stop_at));
        }
    }
}
