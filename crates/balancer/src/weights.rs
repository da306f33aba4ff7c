//! One row of weights, as a value.

use std::ops::Deref;

/// Each partition's part of some allocations. The parts sum to [`WHOLE`](Self::WHOLE).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights(pub(crate) Vec<u32>);

impl Weights {
    /// The sum of a row: a weight is in hundredths of a percent.
    pub const WHOLE: u32 = 10_000;

    /// Weights in the ratio of `parts`, or `None` if all are zero.
    pub fn from_parts(parts: &[u32]) -> Option<Self> {
        let shares = parts.iter().map(|&part| f64::from(part));
        parts.iter().any(|&part| part > 0).then(|| Self::apportion(shares))
    }

    /// Rounds the running total and not each share, so that nothing is lost to truncation.
    pub(crate) fn apportion(shares: impl Iterator<Item = f64> + Clone) -> Self {
        let scale = f64::from(Self::WHOLE) / shares.clone().sum::<f64>();
        let (mut total, mut given) = (0.0, 0);
        let weights = shares.map(|share| {
            total += share;
            let bound = (total * scale + 0.5) as u32;
            bound - std::mem::replace(&mut given, bound)
        });
        Self(weights.collect())
    }
}

impl Deref for Weights {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}
