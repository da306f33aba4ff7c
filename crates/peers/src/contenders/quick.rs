//! `quick_cache`, with its default hasher, locks and shards.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use quick_cache::sync::Cache;

use super::Contender;
use super::source::{Page, Source};
use crate::data::{DataFile, word_at};

pub struct QuickCache {
    cache: Cache<u64, Page>,
    source: Source,
}

impl QuickCache {
    pub fn new(data: &Arc<DataFile>, capacity: usize) -> Self {
        Self { cache: Cache::new(capacity), source: Source::new(data) }
    }
}

impl Contender for QuickCache {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        let load = || Ok::<_, Infallible>(self.source.load(page));
        let Ok(bytes) = self.cache.get_or_insert_with(&page, load);
        word_at(&*bytes, offset)
    }

    fn loads(&self) -> u64 {
        self.source.loads()
    }

    fn warm(&self, loading: bool) -> Result<()> {
        self.source.warm(loading)
    }
}
