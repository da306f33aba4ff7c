//! Tables of rows whose content follows from their place, so that any read can be checked.
//!
//! Word w of a table is (salt + w) × an odd number. An update adds one to a row's first word and
//! takes one from its second. So a row tells how often it was updated, and a page keeps its sum.

const WORD: usize = size_of::<u64>();
const ROW_WORDS: usize = 16;
pub(crate) const ROW: usize = ROW_WORDS * WORD;
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
/// Beyond the words of any table. It is odd so that it does not vanish from the sum of a page.
const TABLE_GAP: u64 = (1 << 56) + 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Table {
    salt: u64,
    page_words: u64,
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

impl Table {
    /// Tables of different numbers have no page in common.
    pub(crate) fn new(number: usize, page_size: usize) -> Self {
        Self { salt: number as u64 * TABLE_GAP, page_words: (page_size / WORD) as u64 }
    }

    fn word(self, page: u64, index: usize) -> u64 {
        (self.salt + page * self.page_words + index as u64).wrapping_mul(ODD)
    }

    pub(super) fn fill(self, page: u64, bytes: &mut [u8]) {
        for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            *word = self.word(page, index).to_le_bytes();
        }
    }

    /// Reads every byte.
    pub(crate) fn has_right_sum(self, page: u64, bytes: &[u8]) -> bool {
        let count = self.page_words;
        let steps = (count * (count - 1) / 2).wrapping_mul(ODD);
        let expected = self.word(page, 0).wrapping_mul(count).wrapping_add(steps);
        words(bytes).fold(0, u64::wrapping_add) == expected
    }

    /// How often a row of the page was updated. `None` if it is not that row.
    pub(crate) fn updates(self, page: u64, row: usize, bytes: &[u8]) -> Option<u64> {
        let written = (row * ROW_WORDS..).map(|index| self.word(page, index));
        let mut changes =
            words(&bytes[row * ROW..][..ROW]).zip(written).map(|(now, was)| now.wrapping_sub(was));
        let (added, taken) = (changes.next()?, changes.next()?);
        let damage = changes.fold(added.wrapping_add(taken), |bits, change| bits | change);
        (damage == 0).then_some(added)
    }

    pub(crate) fn update(row: usize, bytes: &mut [u8]) {
        for (word, change) in bytes[row * ROW..].as_chunks_mut().0.iter_mut().zip([1, -1]) {
            *word = u64::from_le_bytes(*word).wrapping_add_signed(change).to_le_bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_passes_only_whole_and_in_its_place() {
        let (table, mut page) = (Table::new(0, 512), [0; 512]);
        table.fill(7, &mut page);
        Table::update(1, &mut page);
        assert!(table.has_right_sum(7, &page));
        assert_eq!([0, 1].map(|row| table.updates(7, row, &page)), [Some(0), Some(1)]);
        for (table, number) in [(table, 8), (Table::new(1, 512), 7), (Table::new(4, 512), 7)] {
            assert!(!table.has_right_sum(number, &page));
            assert_eq!(table.updates(number, 0, &page), None);
        }
        for byte in 0..page.len() {
            let mut damaged = page;
            damaged[byte] ^= 1;
            assert!(!table.has_right_sum(7, &damaged));
            assert_eq!(table.updates(7, byte / ROW, &damaged), None);
        }
    }
}
