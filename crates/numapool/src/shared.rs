//! What all handles on one pool share, and its end.

use std::sync::Arc;
use std::time::Duration;

use numapool_cache::Cache;
use numapool_ids::NodeRank;
use numapool_placement::Memory;
use parking_lot::Mutex;

use crate::background::Background;
use crate::disk::DiskFiles;
use crate::events::{self, ErrorCallback};
use crate::stats::Baseline;
use crate::{Error, ErrorKind, IoEngine, NodeId, Result};

pub(crate) struct Shared {
    pub(crate) cache: Arc<Cache>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) background: Background,
    pub(crate) disk: DiskFiles,
    pub(crate) baseline: Mutex<Baseline>,
    engine: Option<Arc<numapool_fs::FileEngine>>,
    on_error: Option<ErrorCallback>,
}

impl Shared {
    pub(crate) fn new(
        cache: Arc<Cache>,
        memory: Arc<Memory>,
        engine: Option<Arc<numapool_fs::FileEngine>>,
        background: Background,
        on_error: Option<ErrorCallback>,
    ) -> Self {
        Self {
            cache,
            memory,
            background,
            disk: DiskFiles::default(),
            baseline: Mutex::default(),
            engine,
            on_error,
        }
    }

    /// The node where the calling thread is at home now.
    pub(crate) fn current_home(&self) -> NodeRank {
        let has_choice = self.memory.ranks().nodes().len() > 1;
        let cpu = has_choice.then(numapool_topology::current_cpu).flatten();
        cpu.map_or(NodeRank::new(0), |cpu| self.memory.home_of(cpu))
    }

    pub(crate) fn rank_of(&self, node: NodeId) -> Result<NodeRank> {
        self.memory.ranks().rank_of(node).ok_or_else(|| {
            let nodes: Vec<_> = self.memory.ranks().nodes().iter().map(NodeId::to_string).collect();
            Error::new(
                ErrorKind::Config,
                format!("the pool has no node {node}; it has {}", nodes.join(", ")),
            )
        })
    }

    pub(crate) fn node_at(&self, rank: NodeRank) -> NodeId {
        self.memory.ranks().nodes()[rank.index()]
    }

    pub(crate) fn io_engine(&self) -> IoEngine {
        match self.engine.as_ref().map(|engine| engine.kind()) {
            None => IoEngine::Inline,
            Some(numapool_fs::EngineKind::Uring) => IoEngine::Uring,
            Some(_) => IoEngine::Threads,
        }
    }

    /// Ends the pool's threads, once all that is in flight has landed.
    pub(crate) fn stop(&self) {
        self.background.stop();
        if let Some(engine) = &self.engine {
            engine.shutdown();
        }
    }

    fn flush(&self) -> Result<()> {
        let Ok(checkpoint) = self.cache.begin_checkpoint() else { return Ok(()) };
        // No handle is left, so a guard that is still held was forgotten and will never go.
        checkpoint.wait_timeout(Duration::ZERO).finish(&self.cache.worker(self.current_home())?)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.background.stop();
        if let Err(error) = self.flush() {
            events::report(self.on_error.as_ref(), &error);
        }
        self.stop();
        self.disk.release_all();
    }
}
