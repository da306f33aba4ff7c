//! `foyer`'s in-memory cache, with its default shards and replacement.

use foyer_memory::{Cache, CacheBuilder};

use super::source::{Lookup, Page, Source};
use crate::data::word_at;

pub fn new(capacity: usize) -> Cache<u64, Page> {
    CacheBuilder::new(capacity).build()
}

impl Lookup for Cache<u64, Page> {
    #[inline(always)]
    fn word(&self, source: &Source, page: u64, offset: usize) -> u64 {
        // Its own loading call is asynchronous, and would charge it for a runtime.
        let load = || self.insert(page, source.load(page));
        word_at(&**self.get(&page).unwrap_or_else(load).value(), offset)
    }
}
