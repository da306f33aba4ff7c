//! `foyer`'s in-memory cache, with its default shards and replacement.

use std::sync::Arc;

use anyhow::Result;
use foyer_memory::{Cache, CacheBuilder};

use super::Contender;
use super::source::{Page, Source};
use crate::data::{DataFile, word_at};

pub struct Foyer {
    cache: Cache<u64, Page>,
    source: Source,
}

impl Foyer {
    pub fn new(data: &Arc<DataFile>, capacity: usize) -> Self {
        Self { cache: CacheBuilder::new(capacity).build(), source: Source::new(data) }
    }
}

impl Contender for Foyer {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        // Its own loading call is asynchronous, and would charge it for a runtime.
        let load = || self.cache.insert(page, self.source.load(page));
        word_at(&**self.cache.get(&page).unwrap_or_else(load).value(), offset)
    }

    fn loads(&self) -> u64 {
        self.source.loads()
    }

    fn warm(&self, loading: bool) -> Result<()> {
        self.source.warm(loading)
    }
}
