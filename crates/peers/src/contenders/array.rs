//! The floor: every page in one array of huge pages, with no table and no latch.

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};

use super::Contender;
use crate::data::{PAGE, word_at};

const HUGE_PAGE: usize = 2 << 20;

pub struct Array {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl Array {
    pub fn filled(pages: u64, fill: impl Fn(u64, &mut [u8])) -> Result<Self> {
        let len = pages as usize * PAGE;
        let map = MmapMut::map_anon(len + HUGE_PAGE)?;
        map.advise(Advice::HugePage).context("the array needs transparent huge pages")?;
        let mut array = Self { start: map.as_ptr().align_offset(HUGE_PAGE), map, len };
        (0..).zip(array.bytes_mut().chunks_mut(PAGE)).for_each(|(page, bytes)| fill(page, bytes));
        Ok(array)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.len]
    }
}

impl Contender for Array {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        word_at(&self.map, self.start + page as usize * PAGE + offset)
    }
}
