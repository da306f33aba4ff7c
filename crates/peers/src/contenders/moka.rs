//! `moka`, with a fast hasher, as its documentation advises for integer keys.

use std::sync::Arc;

use anyhow::Result;
use foldhash::fast::RandomState;
use moka::sync::Cache;

use super::Contender;
use super::source::{Page, Source};
use crate::data::{DataFile, word_at};

pub struct Moka {
    cache: Cache<u64, Page, RandomState>,
    source: Source,
}

impl Moka {
    pub fn new(data: &Arc<DataFile>, capacity: usize) -> Self {
        let builder = Cache::builder().max_capacity(capacity as u64).initial_capacity(capacity);
        Self { cache: builder.build_with_hasher(RandomState::default()), source: Source::new(data) }
    }
}

impl Contender for Moka {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        word_at(&*self.cache.get_with(page, || self.source.load(page)), offset)
    }

    fn loads(&self) -> u64 {
        self.source.loads()
    }

    fn warm(&self, loading: bool) -> Result<()> {
        self.source.warm(loading)
    }
}
