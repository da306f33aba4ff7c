//! Seeded access sequences, made before the clock starts.

use fastrand::Rng;

use crate::data::{PAGE, expected};

/// `page-db` keeps 32 bytes of a page for itself, so nobody reads the last four words.
const WORDS: u32 = (PAGE as u32 - 32) / 8;

/// Eight bytes of a page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    page: u32,
    offset: u32,
}

impl Access {
    pub fn new(page: u64, offset: usize) -> Self {
        Self { page: page.try_into().expect("the data is at most 1 TiB"), offset: offset as u32 }
    }

    #[inline(always)]
    pub fn page(self) -> u64 {
        self.page.into()
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.offset as usize
    }

    /// Panics unless `word` is what belongs here.
    #[inline(always)]
    pub fn check(self, word: u64) {
        if word != expected(self.page(), self.offset()) {
            self.wrong(word);
        }
    }

    #[cold]
    fn wrong(self, word: u64) -> ! {
        panic!("{self:?} read the wrong word, {word:#x}")
    }
}

/// How pages are chosen.
pub enum Pattern {
    Uniform(u64),
    /// The running sum of the ranks' weights, and each rank's page.
    Zipf(Vec<f64>, Vec<u64>),
    OnePage(u64),
}

impl Pattern {
    /// Zipf 0.99, with the popular pages scattered over the file.
    pub fn zipf(pages: u64) -> Self {
        let sums = (1..=pages).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-0.99);
            Some(*sum)
        });
        let mut by_rank: Vec<_> = (0..pages).collect();
        Rng::with_seed(pages).shuffle(&mut by_rank);
        Self::Zipf(sums.collect(), by_rank)
    }

    fn page(&self, rng: &mut Rng) -> u64 {
        match self {
            Self::Uniform(pages) => rng.u64(..pages),
            Self::Zipf(sums, by_rank) => {
                let point = rng.f64() * sums[sums.len() - 1];
                by_rank[sums.partition_point(|&sum| sum < point)]
            }
            Self::OnePage(page) => *page,
        }
    }

    pub fn sequence(&self, seed: u64, length: usize) -> Vec<Access> {
        let mut rng = Rng::with_seed(seed);
        let access = |_| Access::new(self.page(&mut rng), rng.u32(..WORDS) as usize * 8);
        (0..length).map(access).collect()
    }

    /// A different sequence for each thread.
    pub fn sequences(&self, seed: u64, threads: usize, length: usize) -> Vec<Vec<Access>> {
        let mut seeds = Rng::with_seed(seed);
        (0..threads).map(|_| self.sequence(seeds.u64(..), length)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_zipf_page_gets_its_share() {
        let mut counts = [0; 1000];
        for access in Pattern::zipf(1000).sequence(1, 100_000) {
            counts[access.page() as usize] += 1;
        }
        // The weights of 1,000 ranks sum to 7.73.
        assert!((12_400..13_500).contains(counts.iter().max().unwrap()));
    }

    #[test]
    #[should_panic(expected = "wrong word")]
    fn a_word_of_another_page_is_caught() {
        Access::new(3, 16).check(expected(4, 16));
    }
}
