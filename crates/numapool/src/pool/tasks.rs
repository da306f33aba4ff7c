//! The pool's calls for async tasks, and for engines that do their own I/O.

use std::path::PathBuf;

use super::handle::Pool;
use crate::{Affinity, FillableFile, Result, thread};

impl Pool {
    /// A new file without a store, whose pages you fill. `name` is for errors and statistics.
    pub fn create_fillable(&self, name: impl Into<PathBuf>) -> Result<FillableFile> {
        self.create_fillable_with(name, Affinity::Balanced)
    }

    /// As [`create_fillable`](Self::create_fillable), saying where its pages should go. Such a file
    /// has no size by which to fit on a node, so [`Affinity::Auto`] means balanced.
    pub fn create_fillable_with(
        &self,
        name: impl Into<PathBuf>,
        affinity: Affinity,
    ) -> Result<FillableFile> {
        FillableFile::new(&self.inner, name.into(), affinity)
    }

    /// Awaits a [`checkpoint`](Self::checkpoint), as [`PageFile::checkpoint_async`](crate::PageFile::checkpoint_async) does.
    pub async fn checkpoint_async(&self) -> Result<()> {
        self.offload(Self::checkpoint).await
    }

    /// Awaits a [`close`](Self::close), as [`PageFile::close_async`](crate::PageFile::close_async) does.
    pub async fn close_async(&self) -> Result<()> {
        self.offload(Self::close).await
    }

    async fn offload(&self, call: fn(&Self) -> Result<()>) -> Result<()> {
        let (node, pool) = (thread::worker(&self.inner)?.node(), self.clone());
        self.inner.cache.offload(node, move || call(&pool)).await
    }
}
