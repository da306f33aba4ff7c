//! `moka`, with a fast hasher, as its documentation advises for integer keys.

use foldhash::fast::RandomState;
use moka::sync::Cache;

use super::source::{Lookup, Page, Source};
use crate::data::word_at;

pub fn new(capacity: usize) -> Cache<u64, Page, RandomState> {
    let builder = Cache::builder().max_capacity(capacity as u64).initial_capacity(capacity);
    builder.build_with_hasher(RandomState::default())
}

impl Lookup for Cache<u64, Page, RandomState> {
    #[inline(always)]
    fn word(&self, source: &Source, page: u64, offset: usize) -> u64 {
        word_at(&*self.get_with(page, || source.load(page)), offset)
    }
}
