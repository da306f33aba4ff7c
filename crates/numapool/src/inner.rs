//! What all handles on one pool share, and its end.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use numapool_cache::Cache;
use numapool_fs::{EngineKind, FileEngine};
use numapool_ids::NodeRank;
use numapool_placement::Memory;
use parking_lot::Mutex;

use crate::background::Background;
use crate::events::{self, ErrorCallback};
use crate::place::Place;
use crate::stats::Baseline;
use crate::{Error, ErrorKind, IoEngine, NodeId, Result};

/// Who carries out transfers in flight.
#[derive(Clone)]
pub(crate) enum Transfers {
    Engine(Arc<FileEngine>),
    /// Blocking callers do their own. The engine starts no thread until a task needs one.
    InlineButForTasks(Arc<FileEngine>),
    Inline,
}

pub(crate) struct PoolInner {
    pub(crate) cache: Arc<Cache>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) background: Background,
    pub(crate) baseline: Mutex<Baseline>,
    /// How long to wait for another thread that opens or closes the same file.
    pub(crate) timeout: Duration,
    pub(crate) place: Place,
    process: u32,
    engine: Transfers,
    on_error: Option<ErrorCallback>,
}

impl PoolInner {
    pub(crate) fn new(
        cache: Arc<Cache>,
        memory: Arc<Memory>,
        engine: Transfers,
        background: Background,
        on_error: Option<ErrorCallback>,
        timeout: Duration,
    ) -> Self {
        Self {
            cache,
            memory,
            background,
            place: Place::take(),
            process: std::process::id(),
            baseline: Mutex::default(),
            engine,
            on_error,
            timeout,
        }
    }

    /// Whether this is a forked child's copy. It has neither the frames nor the threads.
    pub(crate) fn is_inherited(&self) -> bool {
        std::process::id() != self.process
    }

    /// For calls that cannot fail: a forked child would crash in the cache's memory.
    pub(crate) fn own_cache(&self) -> Option<&Cache> {
        (!self.is_inherited()).then_some(&self.cache)
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        let message = "the pool belongs to the process that this one was forked from";
        if self.is_inherited() { Err(Error::new(ErrorKind::Closed, message)) } else { Ok(()) }
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.check_process().and_then(|()| self.cache.check_open())
    }

    /// Tells of changes that a dropped handle left unsaved. There may be no later call to fail.
    pub(crate) fn report_unsaved(&self, error: &Error) {
        events::report(self.on_error.as_ref(), error);
        if self.on_error.is_none() {
            let _ = writeln!(io::stderr(), "numapool: a dropped file was not saved: {error}");
        }
    }

    /// The node where the calling thread is at home now.
    pub(crate) fn current_home(&self) -> NodeRank {
        self.memory.current_home()
    }

    pub(crate) fn rank_of(&self, node: NodeId) -> Result<NodeRank> {
        self.memory.ranks().rank_of(node).ok_or_else(|| {
            let nodes = numapool_topology::format_id_list(self.memory.ranks().nodes());
            Error::new(ErrorKind::Config, format!("the pool has no node {node}; it has {nodes}"))
        })
    }

    pub(crate) fn node_at(&self, rank: NodeRank) -> NodeId {
        self.memory.ranks().nodes()[rank.index()]
    }

    pub(crate) fn io_engine(&self) -> IoEngine {
        match &self.engine {
            Transfers::Engine(engine) if engine.kind() == EngineKind::Uring => IoEngine::Uring,
            Transfers::Engine(_) => IoEngine::Threads,
            Transfers::InlineButForTasks(_) | Transfers::Inline => IoEngine::Inline,
        }
    }

    /// Ends the pool's threads, once every file that can be closed is. A transfer that is still in
    /// flight then may hang, so its thread is not waited for.
    pub(crate) fn stop(&self) {
        let may_hang = self.cache.has_transfers();
        self.background.stop(!may_hang);
        if let Transfers::Engine(engine) | Transfers::InlineButForTasks(engine) = &self.engine {
            if may_hang { engine.detach() } else { engine.shutdown() }
        }
    }
}

impl Drop for PoolInner {
    fn drop(&mut self) {
        self.place.leave();
        if self.is_inherited() {
            self.background.disown();
            return std::mem::forget((self.cache.clone(), self.engine.clone()));
        }
        // Only files that could not be saved are left, and that has been reported.
        if let Ok(worker) = self.cache.worker(self.current_home()) {
            self.cache.files().iter().for_each(|file| _ = file.close_unused(&worker));
        }
        self.stop();
    }
}
