//! Dividing a number of frames by weight, within bounds.

/// One taker of frames.
pub(crate) struct Taker {
    pub(crate) weight: usize,
    pub(crate) least: usize,
    pub(crate) most: usize,
}

/// Deals out all of `total`, which the bounds must allow. `adjust` is given each taker's index and
/// fair share, and may ask for another: the later takers make up the difference.
pub(crate) fn deal(
    total: usize,
    takers: &[Taker],
    mut adjust: impl FnMut(usize, usize) -> usize,
) -> Vec<usize> {
    let sum = |of: fn(&Taker) -> usize| takers.iter().map(|taker| of(taker) as u64).sum::<u64>();
    let (mut weight, mut least, mut most) = (sum(|t| t.weight), sum(|t| t.least), sum(|t| t.most));
    let mut left = total as u64;
    let give = |(index, taker): (usize, &Taker)| {
        let fair = (left * taker.weight as u64).div_ceil(weight);
        weight -= taker.weight as u64;
        least -= taker.least as u64;
        most -= taker.most as u64;
        let wanted = adjust(index, fair as usize).clamp(taker.least, taker.most) as u64;
        let given = wanted.clamp(left.saturating_sub(most), left - least);
        left -= given;
        given as usize
    };
    takers.iter().enumerate().map(give).collect()
}
