//! Which parts of a range of addresses have memory behind them.

use std::ops::Range;

/// Ranges of offsets, ascending, that neither touch nor are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Parts(Vec<Range<usize>>);

impl Parts {
    pub(crate) fn new(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().cloned()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.iter().map(|part| part.len()).sum()
    }

    pub(crate) fn with(&self, other: &Self) -> Self {
        Self::new(self.iter().chain(other.iter()))
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for mut part in self.iter() {
            for cut in other.iter().take_while(|cut| cut.start < part.end) {
                left.push(part.start..cut.start);
                part.start = part.start.max(cut.end);
            }
            left.push(part);
        }
        Self::new(left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_agree_with_a_set_of_bits() {
        let runs = |bits: u8| Parts::new((0..8).filter(|n| bits >> n & 1 == 1).map(|n| n..n + 1));
        for (a, b) in (0..=u8::MAX).flat_map(|a| (0..=u8::MAX).map(move |b| (a, b))) {
            assert_eq!(runs(a).with(&runs(b)), runs(a | b));
            assert_eq!(runs(a).without(&runs(b)), runs(a & !b));
        }
        assert_eq!(runs(0b1011_0111).0, [0..3, 4..6, 7..8]);
    }
}
