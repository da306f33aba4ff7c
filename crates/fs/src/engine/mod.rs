//! Transfers in the background.

mod crew;
mod sync;
#[cfg_attr(not(feature = "io-uring"), path = "no_uring.rs")]
mod uring;
mod workers;

use std::sync::Arc;
use std::{fmt, io, process};

use numapool_ids::NodeRank;
use numapool_store::{Engine, Job, Transfer};

use crew::Crew;
use uring::Rings;
#[cfg(all(loom, feature = "io-uring"))]
pub use uring::refuse_rings_after;
use workers::Workers;

/// Which kind of engine to ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineChoice {
    /// io_uring where the kernel allows it, and otherwise threads.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// Threads.
    Threads,
}

/// How an engine does its transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineKind {
    /// One ring per node, up to 256 transfers deep. Stores without a descriptor still go to threads.
    Uring,
    /// Up to 512 threads per node, with one transfer each.
    Threads,
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Uring => "io_uring",
            Self::Threads => "threads",
        })
    }
}

/// An [`Engine`] with a ring or a group of threads for each node.
///
/// Rings and threads start when they are first needed, and transfers beyond their depth wait in line.
/// If a thread cannot be started, the submitter does the transfer. Dropping the engine [shuts it down](Self::shutdown).
/// A forked child has none of the threads: it may drop the engine, and must not submit to it.
pub struct FileEngine {
    crew: Arc<Crew>,
    workers: Box<[Arc<Workers>]>,
    rings: Option<Rings>,
    refusal: Option<io::Error>,
    process: u32,
}

impl FileEngine {
    /// An engine for `nodes` nodes, at least one. Higher ranks wrap around.
    ///
    /// Each of its threads first calls `on_start` with its node, which is the place to pin it.
    /// It fails only if [`EngineChoice::Uring`] cannot be had.
    pub fn new(
        choice: EngineChoice,
        nodes: usize,
        on_start: impl Fn(NodeRank) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let crew = Arc::new(Crew::new(Box::new(on_start)));
        let workers: Box<[_]> = (0..nodes.max(1))
            .map(|rank| Arc::new(Workers::new(NodeRank::from_index(rank), Arc::clone(&crew))))
            .collect();
        let (rings, refusal) = match choice {
            EngineChoice::Threads => (None, None),
            EngineChoice::Uring => {
                Rings::try_out()?;
                (Some(Rings::new(&workers)?), None)
            }
            EngineChoice::Auto => match Rings::new(&workers) {
                Ok(rings) => (Some(rings), None),
                Err(refusal) => (None, Some(refusal)),
            },
        };
        Ok(Self { crew, workers, rings, refusal, process: process::id() })
    }

    /// What it got. This turns to threads if a node's ring cannot be set up on first use, or is refused later.
    pub fn kind(&self) -> EngineKind {
        match (&self.rings, self.fallback()) {
            (Some(_), None) => EngineKind::Uring,
            _ => EngineKind::Threads,
        }
    }

    /// Why it uses threads although io_uring was wanted.
    pub fn fallback(&self) -> Option<&io::Error> {
        self.refusal.as_ref().or_else(|| self.rings.as_ref()?.failure())
    }

    /// Waits for every submitted transfer to finish, and ends the threads. Later transfers run on their submitter's thread.
    ///
    /// On one of the engine's own threads it does not wait, but the transfers still finish.
    pub fn shutdown(&self) {
        if self.close() {
            self.crew.join();
        }
    }

    /// As [`shutdown`](Self::shutdown), but neither this call nor a later one waits for the threads.
    /// Use it when a transfer may never finish.
    pub fn detach(&self) {
        if self.close() {
            self.crew.detach();
        }
    }

    /// False in a forked child, where there is no thread to join and a lock may be held for good.
    fn close(&self) -> bool {
        let is_ours = process::id() == self.process;
        if is_ours {
            self.rings.iter().for_each(Rings::close);
            self.workers.iter().for_each(|workers| workers.close());
        }
        is_ours
    }
}

impl Engine for FileEngine {
    fn submit(&self, node: NodeRank, transfer: Box<dyn Transfer>) {
        let node = node.index() % self.workers.len();
        match &self.rings {
            Some(rings) => rings.submit(node, transfer),
            None => self.workers[node].submit(transfer),
        }
    }

    fn spawn(&self, node: NodeRank, job: Job) {
        self.workers[node.index() % self.workers.len()].run(job);
    }
}

impl Drop for FileEngine {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for FileEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileEngine")
            .field("kind", &self.kind())
            .field("nodes", &self.workers.len())
            .field("fallback", &self.fallback())
            .finish()
    }
}
