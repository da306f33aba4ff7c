//! The pages that a client asks for.

use fastrand::Rng;

use crate::scenario::Pattern;

/// An endless sequence of page numbers below a count.
pub(crate) enum Pages {
    Uniform(u64),
    Loop { count: u64, next: u64 },
    Zipf(Box<Zipf>),
}

impl Pages {
    pub(crate) fn new(pattern: Pattern, count: u64) -> Self {
        match pattern {
            Pattern::Uniform => Self::Uniform(count),
            Pattern::Loop => Self::Loop { count, next: 0 },
            Pattern::Zipf => Self::Zipf(Zipf::new(count).into()),
        }
    }

    #[inline]
    pub(crate) fn next(&mut self, rng: &mut Rng) -> u64 {
        match self {
            Self::Uniform(count) => rng.u64(..*count),
            Self::Loop { count, next } => {
                let following = if *next + 1 < *count { *next + 1 } else { 0 };
                std::mem::replace(next, following)
            }
            Self::Zipf(zipf) => zipf.rank(rng) - 1,
        }
    }
}

/// Ranks with probability in proportion to rank^-0.9, by rejection-inversion: draw from the
/// continuous curve, whose integral is a tenth root, round, and reject the curve's small excess.
pub(crate) struct Zipf {
    count: u64,
    low: f64,
    high: f64,
    /// For the first ranks, the least draw that is kept. Later the excess is below one in 10^5.
    floors: [f64; 128],
}

impl Zipf {
    fn new(count: u64) -> Self {
        let integral = |rank: f64| rank.powf(0.1);
        let floor = |rank: f64| integral(rank + 0.5) - 0.1 * rank.powf(-0.9);
        let floors = std::array::from_fn(|index| floor(index as f64 + 1.0));
        Self { count, low: floor(1.0), high: integral(count as f64 + 0.5), floors }
    }

    fn rank(&self, rng: &mut Rng) -> u64 {
        loop {
            let draw = self.low + rng.f64() * (self.high - self.low);
            let rank = ((draw.powi(10) + 0.5) as u64).clamp(1, self.count);
            if self.floors.get(rank as usize - 1).is_none_or(|&floor| draw >= floor) {
                return rank;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_ranks_come_as_often_as_they_should() {
        const DRAWS: u32 = 400_000;
        let (mut pages, mut rng) = (Pages::new(Pattern::Zipf, 200), Rng::with_seed(1));
        let mut seen = [0.0; 200];
        (0..DRAWS).for_each(|_| seen[pages.next(&mut rng) as usize] += 1.0);
        let weights = (1..=200).map(|rank| f64::from(rank).powf(-0.9));
        let total: f64 = weights.clone().sum();
        for (seen, weight) in seen.into_iter().zip(weights) {
            let expected = f64::from(DRAWS) * weight / total;
            assert!((seen - expected).abs() < 4.0 * expected.sqrt(), "{seen} for {expected}");
        }
    }

    #[test]
    fn a_loop_goes_round_in_order() {
        let mut pages = Pages::new(Pattern::Loop, 3);
        assert_eq!([(); 5].map(|()| pages.next(&mut Rng::new())), [0, 1, 2, 0, 1]);
    }
}
