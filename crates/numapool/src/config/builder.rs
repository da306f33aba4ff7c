//! The settings, one method each.

use std::sync::Arc;
use std::time::Duration;

use numapool_placement::Request;

use super::IoEngine;
use crate::events::{Callback, ErrorCallback};
use crate::{BoxError, Error, HugePages, NodeId, Placement, Policy, Replacement};

type LogFlush = Callback<dyn Fn(u64) -> Result<(), BoxError> + Send + Sync>;

/// The settings of a pool that is yet to be built. [`build`](Self::build) checks them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) request: Request,
    /// Whether a size was given, for the pool or for its nodes.
    pub(crate) sized: bool,
    pub(crate) max_size: Option<u64>,
    pub(crate) estimate: bool,
    pub(crate) allocator: numapool_allocator::Settings,
    pub(crate) balance_period: Duration,
    pub(crate) reader_bias: bool,
    pub(crate) background: bool,
    pub(crate) writer: bool,
    pub(crate) writer_delay: Duration,
    pub(crate) writer_multiplier: f64,
    pub(crate) writer_limit: u64,
    pub(crate) io_engine: IoEngine,
    pub(crate) wait_timeout: Duration,
    pub(crate) full_timeout: Duration,
    pub(crate) flush_log: Option<LogFlush>,
    pub(crate) on_error: Option<ErrorCallback>,
}

impl Default for Builder {
    fn default() -> Self {
        let pacer = numapool_pacer::Settings::default();
        Self {
            request: Request::new(),
            sized: false,
            max_size: None,
            estimate: false,
            allocator: numapool_allocator::Settings::default(),
            balance_period: Duration::from_millis(200),
            reader_bias: true,
            background: true,
            writer: true,
            writer_delay: pacer.delay(),
            writer_multiplier: pacer.multiplier(),
            writer_limit: pacer.writes_per_second(),
            io_engine: IoEngine::Auto,
            wait_timeout: Duration::from_secs(10),
            full_timeout: Duration::from_millis(100),
            flush_log: None,
            on_error: None,
        }
    }
}

impl Builder {
    /// The bytes of page frames: at least 16 pages. Default: 128 MiB.
    pub fn size(self, bytes: u64) -> Self {
        Self { request: self.request.size(bytes), sized: true, ..self }
    }

    /// The same as [`size`](Self::size), under the name that files and flags use.
    pub fn pool_size(self, bytes: u64) -> Self {
        self.size(bytes)
    }

    /// The most bytes of page frames that the pool can be [resized](crate::Pool::resize) to. Frames
    /// that it lacks cost only their metadata. Default: the size at the start.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// Whether the pool starts out [estimating](crate::Pool::set_estimate) its miss ratio at other
    /// sizes. Default: no.
    pub fn estimate(self, on: bool) -> Self {
        Self { estimate: on, ..self }
    }

    /// The bytes in a page: a power of two from 512 to 2 MiB. Default: 8 KiB.
    pub fn page_size(self, bytes: usize) -> Self {
        Self { request: self.request.page_size(bytes), ..self }
    }

    /// The partitions in the whole pool. Default: ⌈4/N⌉ on each of N nodes.
    pub fn partitions(self, count: usize) -> Self {
        Self { request: self.request.partitions(count), ..self }
    }

    /// Spreads the pool evenly over these nodes. Default: all that have CPUs and memory, within
    /// the cpuset and any inherited `--membind`.
    pub fn nodes(self, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self { request: self.request.nodes(nodes), ..self }
    }

    /// Names the nodes and the bytes of frames on each. The pool's size is their sum.
    /// If [`size`](Self::size) or [`nodes`](Self::nodes) is set too, it must agree.
    pub fn node_sizes(self, sizes: impl IntoIterator<Item = (NodeId, u64)>) -> Self {
        Self { request: self.request.node_sizes(sizes), sized: true, ..self }
    }

    /// The kind of operating-system pages. Default: the best to be had.
    pub fn huge_pages(self, huge_pages: HugePages) -> Self {
        Self { request: self.request.huge_pages(huge_pages), ..self }
    }

    /// How memory is put on nodes, and whether falling back is allowed. Default: `auto`.
    pub fn placement(self, placement: Placement) -> Self {
        Self { request: self.request.placement(placement), ..self }
    }

    /// Whether a core dump holds the frames, and so the plain contents of every file. Default: no.
    pub fn core_dump(self, included: bool) -> Self {
        Self { request: self.request.core_dump(included), ..self }
    }

    /// The rule by which nodes use each other's memory. Default: `adaptive`.
    pub fn balance(self, policy: Policy) -> Self {
        Self { allocator: self.allocator.policy(policy), ..self }
    }

    /// Whether, under `adaptive`, pages move to the nodes that use them and victims to idle memory.
    /// Default: yes.
    pub fn moves(self, on: bool) -> Self {
        Self { allocator: self.allocator.moves(on), ..self }
    }

    /// The time between balancing rounds. Default: 200 ms.
    pub fn balance_period(self, balance_period: Duration) -> Self {
        Self { balance_period, ..self }
    }

    /// Whether balancing rounds change the weights. Default: yes.
    pub fn recalculation(self, on: bool) -> Self {
        Self { allocator: self.allocator.recalculation(on), ..self }
    }

    /// Whether a miss may look beyond the partition that the weights chose. Default: yes.
    pub fn search(self, on: bool) -> Self {
        Self { allocator: self.allocator.search(on), ..self }
    }

    /// The rule by which pages are evicted. Default: `probation`.
    pub fn replacement(self, replacement: Replacement) -> Self {
        Self { allocator: self.allocator.replacement(replacement), ..self }
    }

    /// The most ticks of a clock hand that a thread claims at once. Default: 64.
    pub fn tick_batch(self, ticks: u32) -> Self {
        Self { allocator: self.allocator.tick_batch(ticks), ..self }
    }

    /// Whether readers of a hot, read-mostly page write nothing shared. Default: yes.
    pub fn reader_bias(self, reader_bias: bool) -> Self {
        Self { reader_bias, ..self }
    }

    /// Whether the pool has threads of its own once it is built. Default: yes.
    ///
    /// Without them, call [`Pool::step_writer`](crate::Pool::step_writer) and
    /// [`Pool::step_balancer`](crate::Pool::step_balancer) by your own clock.
    pub fn background(self, background: bool) -> Self {
        Self { background, ..self }
    }

    /// Whether a thread on each node writes pages before they are evicted. Default: yes.
    pub fn writer(self, writer: bool) -> Self {
        Self { writer, ..self }
    }

    /// The writer's sleep between rounds, unless it is woken early. Default: 200 ms.
    pub fn writer_delay(self, writer_delay: Duration) -> Self {
        Self { writer_delay, ..self }
    }

    /// How many delays' worth of allocations the writer keeps clean. Default: 2.
    pub fn writer_multiplier(self, writer_multiplier: f64) -> Self {
        Self { writer_multiplier, ..self }
    }

    /// The most pages that each node's writer writes in a second. Default: 250,000.
    pub fn writer_limit(self, writer_limit: u64) -> Self {
        Self { writer_limit, ..self }
    }

    /// What carries out reads and writes in flight. Default: `auto`, which is `inline` in a pool
    /// without [`background`](Self::background) threads.
    pub fn io_engine(self, io_engine: IoEngine) -> Self {
        Self { io_engine, ..self }
    }

    /// How long a checkpoint, a truncation, a close, a shrink or a write alone waits for others' guards and
    /// pins. It is also how long any call waits for another thread's transfer, which gets at least
    /// a second. Default: 10 s.
    pub fn wait_timeout(self, timeout: Duration) -> Self {
        Self { wait_timeout: timeout, ..self }
    }

    /// How long a miss waits for somebody to let go when every frame is pinned. Default: 100 ms.
    pub fn full_timeout(self, timeout: Duration) -> Self {
        Self { full_timeout: timeout, ..self }
    }

    /// What makes your write-ahead log durable up to and including a position.
    ///
    /// It is called before a page with that [position](crate::WriteGuard::set_log_position) is
    /// written, on any thread, and possibly while one of yours waits for it and holds guards. So it
    /// must not wait for a page, nor for a lock that is held around calls on the pool. A file can
    /// have [a log of its own](crate::FileOptions::log) instead.
    ///
    /// Several threads may call it at once, in any order, so a position may be durable already.
    /// It is called for each file, and positions may start again after a checkpoint.
    pub fn flush_log(
        self,
        flush: impl Fn(u64) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { flush_log: Some(Callback(Arc::new(flush))), ..self }
    }

    /// Hears of failures that have no caller to return to: in the writer, in an eviction that
    /// went on to another page, and when a file's last handle is dropped. Without this callback,
    /// the last kind is written to standard error.
    ///
    /// It may run in the middle of a load, on a thread that holds guards. So it must not wait for
    /// a page, as reading, checkpointing and closing do: leave those to another thread.
    pub fn on_error(self, callback: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_error: Some(Callback(Arc::new(callback))), ..self }
    }
}
