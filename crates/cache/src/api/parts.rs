//! The layers of a cache, put together, and one file's share in them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use numapool_descriptor::ListedPages;
use numapool_ids::FileId;
use numapool_sync::Deadline;

use crate::buffers::Buffers;
use crate::file::FileState;
use crate::maintenance::Maintainer;
use crate::miss::{AccessStrategy, Loader, Request};
use crate::worker::Worker;

/// What every file of a cache works with.
pub(super) struct Layers {
    pub(super) loader: Arc<Loader>,
    pub(super) maintainer: Arc<Maintainer>,
    /// Scans that are reading ahead, and so share the room for it.
    pub(super) scans: AtomicUsize,
}

/// An open file and its cache: all that a guard, a pin or a scan needs.
#[derive(Clone)]
pub(super) struct FileInCache {
    pub(super) layers: Arc<Layers>,
    pub(super) state: Arc<FileState>,
    // Copies of what a hit needs.
    pub(super) buffers: Arc<Buffers>,
    pub(super) listed: ListedPages,
    pub(super) id: FileId,
    pub(super) page_len: usize,
}

impl FileInCache {
    pub(super) fn new(layers: &Arc<Layers>, state: Arc<FileState>) -> Self {
        let (buffers, page_len) = (layers.loader.buffers.clone(), state.storage.page_len());
        let listed = ListedPages::new(buffers.frames.clone(), state.id, page_len);
        Self { layers: layers.clone(), buffers, listed, id: state.id, page_len, state }
    }

    #[inline]
    pub(super) fn loader(&self) -> &Arc<Loader> {
        &self.layers.loader
    }

    #[inline]
    pub(super) fn request<'a>(&'a self, worker: &'a Worker) -> Request<'a, 'static> {
        Request { worker, file: &self.state, strategy: AccessStrategy::normal() }
    }

    /// When a wait for others' guards and pins that begins now gives up.
    pub(super) fn deadline(&self) -> Deadline {
        self.layers.maintainer.deadline()
    }
}
