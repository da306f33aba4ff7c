//! `quick_cache`, with its default hasher, locks and shards.

use std::convert::Infallible;

use quick_cache::sync::Cache;

use super::source::{Lookup, Page, Source};
use crate::data::word_at;

pub fn new(capacity: usize) -> Cache<u64, Page> {
    Cache::new(capacity)
}

impl Lookup for Cache<u64, Page> {
    #[inline(always)]
    fn word(&self, source: &Source, page: u64, offset: usize) -> u64 {
        let load = || Ok::<_, Infallible>(source.load(page));
        let Ok(bytes) = self.get_or_insert_with(&page, load);
        word_at(&*bytes, offset)
    }
}
