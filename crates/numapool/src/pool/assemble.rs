//! From settings to a running pool.

use std::sync::Arc;
use std::time::Duration;

use numapool_arena::Arena;
use numapool_cache::{Cache, Host};
use numapool_fs::EngineChoice;
use numapool_ids::NodeRank;
use numapool_placement::{Memory, Placement, Plan, Request};
use numapool_topology::Topology;

use super::resize::{unplaced, with_max_size};
use crate::background::{Background, Wakeups};
use crate::events::{self, ErrorCallback, event};
use crate::file::OpenFiles;
use crate::inner::{PoolInner, Transfers};
use crate::{Builder, Error, ErrorKind, IoEngine, Pool, Result};

const DEFAULT_SIZE: u64 = 128 << 20;

/// What the cache needs from above.
struct Surroundings {
    memory: Arc<Memory>,
    wakeups: Arc<Wakeups>,
    on_error: Option<ErrorCallback>,
}

impl Host for Surroundings {
    fn arena(&self, node: NodeRank, bytes: usize) -> Arena {
        self.memory.local_arena(node, bytes)
    }

    fn wake_writer(&self, node: NodeRank) {
        self.wakeups.wake_writer(node);
    }

    fn report(&self, error: &Error) {
        events::report(self.on_error.as_ref(), error);
    }
}

impl Builder {
    /// The layout that the pool would get on `machine`, and the huge pages that it would need.
    /// Nothing is mapped.
    pub fn plan(&self, machine: &Topology) -> Result<Plan> {
        self.pacing()?;
        self.request_on(machine)?.plan(machine).map_err(unbuilt)
    }

    /// Builds the pool. Its memory is placed and populated before this returns.
    pub fn build(&self) -> Result<Pool> {
        let pacing = self.pacing()?;
        let machine = Topology::detect().map_err(|cause| {
            Error::new(ErrorKind::Io, "cannot read the machine's topology").caused_by(cause)
        })?;
        let memory = Arc::new(self.request_on(&machine)?.acquire(&machine).map_err(unbuilt)?);
        for notice in &memory.report().notices {
            event!(warn, "{notice}");
        }
        let engine = self.engine(&memory)?;
        let wakeups = Arc::new(Wakeups::new(memory.ranks().nodes().len()));
        let host = Surroundings {
            memory: memory.clone(),
            wakeups: wakeups.clone(),
            on_error: self.on_error.clone(),
        };

        let mut settings = self.cache_settings(memory.layout().page_size()).host(Arc::new(host));
        match &engine {
            Transfers::Engine(engine) => settings = settings.engine(engine.clone()),
            Transfers::InlineButForTasks(engine) => settings = settings.task_engine(engine.clone()),
            Transfers::Inline => {}
        }
        let cache = Cache::new(settings, cache_memory(&memory))?;
        // Interleaved frames are no nearer in one partition than in another.
        if memory.report().placement == Placement::Interleave {
            cache.allocator().set_moves(false);
        }
        cache.set_estimating(self.estimate);
        let background = Background::new(&cache, wakeups, pacing);
        // That thread may itself be waiting for a transfer, and should be the first to give up.
        let timeout = self.wait_timeout.max(Duration::from_secs(1)).saturating_mul(3);
        let inner =
            PoolInner::new(cache, memory, engine, background, self.on_error.clone(), timeout);
        if self.background {
            inner.background.start(
                &inner.cache,
                &inner.memory,
                self.writer,
                self.balance_period,
            )?;
        }
        let inner = Arc::new(inner);
        Ok(Pool { files: OpenFiles::new(&inner), inner })
    }

    fn pacing(&self) -> Result<numapool_pacer::Settings> {
        let invalid = Error::new(ErrorKind::Config, "cannot build the pool");
        if self.balance_period.is_zero() {
            return Err(invalid.caused_by("the balance period must be above zero"));
        }
        numapool_pacer::Settings::new(self.writer_delay, self.writer_multiplier, self.writer_limit)
            .map_err(|cause| invalid.caused_by(cause))
    }

    fn request_on(&self, machine: &Topology) -> Result<Request> {
        use numapool_cache::Memory as Needs;
        let request =
            if self.sized { self.request.clone() } else { self.request.clone().size(DEFAULT_SIZE) };
        let request = self.max_size.into_iter().fold(request, with_max_size);
        // Each partition has a weight for every partition, so their number comes first.
        let partitions = request.plan(machine).map_err(unbuilt)?.layout().partitions().len();
        // Falling back to fewer nodes can raise that number, to at most 6.
        let request =
            request.metadata(Needs::BYTES_PER_FRAME, Needs::bytes_per_partition(partitions.max(6)));
        // The cache sets every byte before it is read.
        Ok(request.zeroed(false).shared_bytes(|layout| Needs::shared_bytes(layout.capacity())))
    }

    fn cache_settings(&self, page_size: usize) -> numapool_cache::Settings {
        let settings = numapool_cache::Settings::new(page_size)
            .allocator(self.allocator)
            .reader_bias(self.reader_bias)
            .wait_timeout(self.wait_timeout)
            .full_timeout(self.full_timeout);
        match self.flush_log.clone() {
            Some(flush) => settings.flush_log(move |position| flush.0(position)),
            None => settings,
        }
    }

    fn engine(&self, memory: &Arc<Memory>) -> Result<Transfers> {
        let choice = match self.io_engine {
            IoEngine::Auto if self.background => EngineChoice::Auto,
            IoEngine::Inline => return Ok(Transfers::Inline),
            IoEngine::Uring => EngineChoice::Uring,
            IoEngine::Auto | IoEngine::Threads => EngineChoice::Threads,
        };
        let (nodes, memory) = (memory.layout().nodes().len(), memory.clone());
        let engine = numapool_fs::FileEngine::new(choice, nodes, move |rank| {
            memory.confine_thread(Some(rank))
        })
        .map_err(|cause| {
            Error::new(ErrorKind::Config, "io_uring is not available").caused_by(cause)
        })?;
        if let Some(cause) = engine.fallback() {
            event!(warn, "using I/O threads in place of io_uring: {cause}");
        }
        Ok(match self.io_engine {
            IoEngine::Auto if !self.background => Transfers::InlineButForTasks(Arc::new(engine)),
            _ => Transfers::Engine(Arc::new(engine)),
        })
    }
}

fn cache_memory(memory: &Memory) -> numapool_cache::Memory {
    let sized =
        |partition: &numapool_placement::Partition| (partition.rank(), partition.capacity() as u32);
    let partitions: Vec<_> = memory.layout().partitions().iter().map(sized).collect();
    numapool_cache::Memory::heap(&partitions, memory.ranks().distances().to_vec())
        .using(memory.layout().partitions().iter().map(|it| it.frames() as u32).collect())
        .in_arenas(|rank| memory.arena(rank).clone(), memory.shared_arena().clone())
        .metadata_in(|rank| memory.metadata_arena(rank).clone())
}

fn unbuilt(cause: numapool_placement::Error) -> Error {
    unplaced("cannot build the pool", cause)
}
