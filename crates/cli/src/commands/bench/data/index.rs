//! A B-tree with an entry for each row of a table, stored level by level from the root.

use numapool::PageFile;

/// A key, and then the page below it or, in a leaf, the row.
const ENTRY: usize = 2 * size_of::<u64>();

#[derive(Clone, Debug)]
pub(crate) struct Index {
    rows: u64,
    fanout: u64,
    /// The first page of each level, and then the end of the file.
    starts: Vec<u64>,
}

impl Index {
    pub(crate) fn new(rows: u64, page_size: usize) -> Self {
        let fanout = (page_size / ENTRY) as u64;
        let above = |&pages: &u64| (pages > 1).then(|| pages.div_ceil(fanout));
        let widths: Vec<_> = std::iter::successors(Some(rows.div_ceil(fanout)), above).collect();
        let mut starts = vec![0];
        widths.iter().rev().for_each(|pages| starts.push(starts[starts.len() - 1] + pages));
        Self { rows, fanout, starts }
    }

    pub(super) fn pages(&self) -> u64 {
        self.starts[self.levels()]
    }

    fn levels(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn fill(&self, page: u64, bytes: &mut [u8]) {
        let level = self.starts.partition_point(|&start| start <= page) - 1;
        let below = self.levels() - 1 - level;
        let first_target = if below == 0 { 0 } else { self.starts[level + 1] };
        let numbers = (page - self.starts[level]) * self.fanout..;
        for (entry, number) in bytes.as_chunks_mut::<ENTRY>().0.iter_mut().zip(numbers) {
            let key = number * self.fanout.pow(below as u32);
            let key = if key < self.rows { key } else { u64::MAX };
            *entry = (u128::from(first_target + number) << 64 | u128::from(key)).to_le_bytes();
        }
    }

    /// Descends to `key` by a binary search of each page. `None` if the pages do not lead to it.
    pub(crate) fn find(&self, file: &PageFile, key: u64) -> numapool::Result<Option<u64>> {
        let parts = |entry: &[u8; ENTRY]| {
            let entry = u128::from_le_bytes(*entry);
            (entry as u64, (entry >> 64) as u64)
        };
        let (mut found, mut target) = (0, 0);
        for _ in 0..self.levels() {
            let page = file.read(target)?;
            let entries = page.as_chunks().0;
            let not_above = entries.partition_point(|entry| parts(entry).0 <= key);
            let Some(entry) = entries[..not_above].last() else { return Ok(None) };
            (found, target) = parts(entry);
        }
        Ok((found == key).then_some(target))
    }
}

#[cfg(test)]
mod tests {
    use numapool::Pool;
    use numapool::store::MemoryStore;

    use super::*;

    #[test]
    fn every_row_is_found_at_every_depth() {
        let pool = Pool::builder().page_size(512).size(1 << 16).background(false).build().unwrap();
        for (rows, levels) in [(1, 1), (32, 1), (33, 2), (1024, 2), (1025, 3)] {
            let (index, file) =
                (Index::new(rows, 512), pool.attach("", MemoryStore::new()).unwrap());
            file.extend(index.pages()).unwrap();
            (0..index.pages()).for_each(|page| index.fill(page, &mut file.write(page).unwrap()));
            assert_eq!(index.levels(), levels);
            assert!((0..rows).all(|key| index.find(&file, key).unwrap() == Some(key)));
            assert_eq!(index.find(&file, rows).unwrap(), None);
        }
    }
}
